"""CLEVR-Ref+ and its two diagnostics."""
