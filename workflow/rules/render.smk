rule render_requests:
    input:
        lambda wildcards: fetched_images(plan.runs_of(wildcards)),
        prepared=PREPARED,
        families=lambda wildcards: family_files(plan.runs_of(wildcards)),
    output:
        requests=directory(REQUESTS),
    log:
        f"{RESULTS}/logs/render/{{suite}}/{{requests}}.log",
    conda:
        "../../envs/base.yaml"
    resources:
        mem_mb=2000,
        runtime=minutes_a_split(60),
    params:
        splits=split_settings,
        images=changed_files(REQUESTS),
        code=run_code,
    script:
        "../scripts/render_requests.py"
