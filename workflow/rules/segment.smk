rule segment_predictions:
    input:
        answers=evidence_files,
        images=lambda wildcards: fetched_images(plan.runs_of(wildcards)),
    output:
        masks=directory(MASKS),
    log:
        f"{RESULTS}/logs/segment/{RUNS}.log",
    conda:
        "../../envs/local.yaml"
    threads: 6
    resources:
        mem_mb=16000,
        runtime=segmenter_minutes,
        local_models=1,
        gpu=segmenter_gpus,
    params:
        runs=run_settings,
        evidence=reading_evidence,
        files=changed_files(MASKS),
        code=run_code,
    script:
        "../scripts/segment_predictions.py"
