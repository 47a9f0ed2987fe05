"""Measure how well vision-language models ground referring expressions."""
