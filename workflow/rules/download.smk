# These are local rules: on a cluster they run on the login node, and compute nodes need no network.


rule download_benchmark:
    input:
        METADATA_MARKER,
    output:
        downloads=f"{RESOURCES}/downloads/{{suite}}.json",
    log:
        f"{RESULTS}/logs/download/{{suite}}.log",
    localrule: True
    conda:
        "../../envs/base.yaml"
    resources:
        mem_mb=1000,
        runtime=720,
    params:
        cache_marker=CACHE_MARKER,
        splits=download_settings,
        sources=download_sources,
    script:
        "../scripts/download_benchmark.py"


rule download_images:
    input:
        prepared=PREPARED,
    output:
        listing=f"{RESOURCES}/downloads/images/{{suite}}.json",
    log:
        f"{RESULTS}/logs/download/images/{{suite}}.log",
    localrule: True
    conda:
        "../../envs/base.yaml"
    resources:
        mem_mb=1000,
        runtime=720,
    params:
        splits=splits_with_images_to_fetch,
    script:
        "../scripts/download_images.py"


rule download_weights:
    input:
        METADATA_MARKER,
    output:
        weights=f"{RESOURCES}/weights/{{checkpoint}}.json",
    log:
        f"{RESULTS}/logs/weights/{{checkpoint}}.log",
    localrule: True
    conda:
        "../../envs/base.yaml"
    resources:
        mem_mb=1000,
        runtime=720,
    params:
        cache_marker=CACHE_MARKER,
        checkpoint=lambda wildcards: list(plan.weights[wildcards.checkpoint]),
        cache=lambda wildcards: plan.config.cache,
        files=lambda wildcards: triggers.checkpoint_state(plan.weights[wildcards.checkpoint]),
    script:
        "../scripts/download_weights.py"
