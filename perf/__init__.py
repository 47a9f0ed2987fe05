"""Measurements of speed and memory. Run `python -m perf`; docs/performance.md has the figures."""
