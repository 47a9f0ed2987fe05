"""Experiment trackers, each through its own client. `reporting/tracking.py` says what they are sent."""
