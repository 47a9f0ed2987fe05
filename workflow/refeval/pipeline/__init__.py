"""The stages, and the two ways of running them: in this process, and as Snakemake's jobs.

Nothing here imports Snakemake.
"""
