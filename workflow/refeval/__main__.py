from refeval.cli import main

raise SystemExit(main())
