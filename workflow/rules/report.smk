rule write_report:
    input:
        receipts=for_runs(rules.score_boxes.output.receipt),
    output:
        page=report(f"{RESULTS}/report.html", category="Scores"),
        scores=report(f"{RESULTS}/scores.csv", category="Scores"),
        results=f"{RESULTS}/results.json",
        provenance=f"{RESULTS}/provenance.json",
        summary=f"{RESULTS}/summary.txt",
        styled_summary=f"{RESULTS}/{STYLED_SUMMARY}",
        markdown=f"{RESULTS}/exports/table.md",
        latex=f"{RESULTS}/exports/table.tex",
        methods=f"{RESULTS}/exports/methods.tex",
        history=f"{RESULTS}/exports/history.csv",
        parquet=f"{RESULTS}/exports/samples.parquet",
        spreadsheet=f"{RESULTS}/exports/samples.csv",
        images=f"{RESULTS}/exports/images.csv",
        predictions=directory(f"{RESULTS}/exports/predictions"),
        # `refeval eval` removes it as it writes its own results over these.
        stamp=f"{RESULTS}/{REPORT_STAMP}",
    log:
        f"{RESULTS}/logs/report.log",
    conda:
        "../../envs/base.yaml"
    resources:
        mem_mb=4000,
        runtime=60,
    params:
        settings=lambda wildcards: config,
        notes=lambda wildcards: plan.notes,
        code=triggers.code(),
    script:
        "../scripts/write_report.py"


rule log_scores:
    input:
        receipts=for_runs(rules.score_boxes.output.receipt),
    output:
        outcome=f"{RESULTS}/trackers.json",
    log:
        f"{RESULTS}/logs/trackers.log",
    localrule: True
    conda:
        "../../envs/base.yaml"
    resources:
        mem_mb=2000,
        runtime=15,
    params:
        trackers=list(plan.config.log_to),
        # The clients are extras of the installation that runs Snakemake, and in no rule's environment.
        python=sys.executable,
        destination=triggers.tracker_destinations(),
    script:
        "../scripts/log_scores.py"
