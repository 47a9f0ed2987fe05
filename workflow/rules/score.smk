# A job parses, scores and keeps a model's runs on one suite. Each family of metrics has its rule and its script.


rule score_boxes:
    input:
        lambda wildcards: fetched_images(plan.runs_of(wildcards)),
        unpack(answer_files),
        unpack(segmenter_masks),
    output:
        receipt=RECEIPT,
    log:
        f"{RESULTS}/logs/score/{RUNS}.log",
    wildcard_constraints:
        task="bbox_rec",
    conda:
        "../../envs/base.yaml"
    resources:
        mem_mb=4000,
        runtime=minutes_a_split(30),
    params:
        metrics="boxes",
        runs=run_settings,
        other_shards=other_shards,
        # The kept runs hold these, and the history and the trackers read them there.
        labels=lambda wildcards: values_of(plan.runs_of(wildcards)[0].model, "report"),
        files=changed_files(RECEIPT),
        code=run_code,
    script:
        "../scripts/score_{params.metrics}.py"


use rule score_boxes as score_points with:
    wildcard_constraints:
        task="point",
    params:
        metrics="points",


use rule score_boxes as score_masks with:
    wildcard_constraints:
        task="mask",
    params:
        metrics="masks",


use rule score_boxes as score_detections with:
    wildcard_constraints:
        task="detect",
    params:
        metrics="detections",


use rule score_boxes as score_counts with:
    wildcard_constraints:
        task="count",
    params:
        metrics="counts",


use rule score_boxes as score_captions with:
    wildcard_constraints:
        task="bbox|seg",
    conda:
        "../../envs/captions.yaml"
    resources:
        mem_mb=4000,
        runtime=minutes_a_split(60),
        java_processes=1,
    params:
        metrics="captions",
