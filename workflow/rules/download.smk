# These are local rules: on a cluster they run on the login node, and compute nodes need no network.


rule download_benchmark:
    localrule: True
    output:
        download="resources/downloads/{benchmark}/{split}.json",
    log:
        "results/logs/download/{benchmark}/{split}.log",
    conda:
        "../../envs/base.yaml"
    params:
        benchmark=lambda wildcards: plan.split(wildcards).benchmark,
        partition=lambda wildcards: plan.split(wildcards).partition,
        cache=plan.config.cache,
        code=triggers.code_digest("download"),
    resources:
        mem_mb=1000,
        runtime=720,
    script:
        "../scripts/download_benchmark.py"


rule download_pictures:
    localrule: True
    input:
        samples=f"resources/prepared/{SPLIT}/samples.jsonl",
    output:
        listing=f"resources/prepared/{SPLIT}/pictures.json",
    log:
        f"results/logs/download/{SPLIT}.log",
    conda:
        "../../envs/base.yaml"
    resources:
        mem_mb=1000,
        runtime=720,
    script:
        "../scripts/download_pictures.py"


rule download_weights:
    localrule: True
    output:
        weights="resources/weights/{checkpoint}.json",
    log:
        "results/logs/weights/{checkpoint}.log",
    conda:
        "../../envs/base.yaml"
    params:
        files=lambda wildcards: triggers.checkpoint_state(plan.weights[wildcards.checkpoint].model),
    resources:
        mem_mb=1000,
        runtime=720,
    script:
        "../scripts/download_weights.py"
