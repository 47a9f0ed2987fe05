"""Kept runs: every finished run, in a versioned format that outlives results/. docs/runs.md describes it."""
