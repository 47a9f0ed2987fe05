"""Where the workflow's own files are, in a checkout or in an installed wheel."""

from pathlib import Path

LIBRARY = Path(__file__).resolve().parent.parent
REPOSITORY = LIBRARY.parent.parent if (LIBRARY.parent / "Snakefile").is_file() else LIBRARY / "_repo"
DEMO_CONFIG = REPOSITORY / "config" / "config.yaml"

# These start at the working folder.
DEFAULT_CONFIG = Path("config/config.yaml")
ANSWERS = Path("answers")
HISTORY = ANSWERS / "history"
KEPT_RUNS = Path("kept-runs")
DEFAULT_RESULTS = "results"

# These start at a results folder.
REPORT_STAMP = "jobs/report.json"  # it is there while the report is the one that Snakemake wrote
STYLED_SUMMARY = "jobs/summary.ansi"  # summary.txt, with bold and dim
