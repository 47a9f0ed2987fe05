"""Fetching benchmarks, pictures and weights into the cache."""
