include: "workflow/Snakefile"


# Snakemake drops the default target of an included file, so it is named again here.
rule evaluate:
    default_target: True
    input:
        rules.all.input,
    localrule: True
