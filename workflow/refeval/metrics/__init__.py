"""Scoring predictions: one module a metric family, and the statistics that they share."""
