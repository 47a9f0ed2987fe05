"""Each rule's work, from input files to output files, and what the Snakefile needs to declare them.

Nothing here imports Snakemake. A job imports its own stage only, so that it starts quickly.
"""
