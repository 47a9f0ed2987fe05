"""A user's config: its files, its schema, its typed values, and the runs that it stands for.

The Snakefile imports this package, so it uses only what Snakemake installs.
"""
