rule prepare_splits:
    input:
        METADATA_MARKER,
        unpack(benchmark_download),
    output:
        prepared=directory(PREPARED),
    log:
        f"{RESULTS}/logs/prepare/{{suite}}.log",
    conda:
        "../../envs/base.yaml"
    resources:
        mem_mb=4000,
        runtime=minutes_a_split(30),
    params:
        cache_marker=CACHE_MARKER,
        splits=split_settings,
        names=lambda wildcards: triggers.source_files(plan.splits_of(wildcards)),
        files=changed_files(PREPARED),
        code=split_code,
    script:
        "../scripts/prepare_splits.py"
