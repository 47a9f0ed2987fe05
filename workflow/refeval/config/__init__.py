"""From a user's config to the list of things to do.

The Snakefile imports this package, so it uses nothing that Snakemake does not itself install.
"""
