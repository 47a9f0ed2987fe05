# ScreenSpot's main table: SeeClick's row. Never run at full size.
# No backend runs this model: write its clicks, in pixels, to this path. Fetch the data by hand into data/screenspot.
models:
  - name: SeeClick
    backend: predictions
    files:
      - {benchmark: screenspot, split: test, task: point, path: data/seeclick/screenspot.test.point.jsonl}

benchmarks:
  - name: screenspot
    tasks: [point]

protocol: official
