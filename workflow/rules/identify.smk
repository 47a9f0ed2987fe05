# Only for a model whose entry and name give no family, since its prompts depend on that.
# All else that is found out about a model, an inference job finds before its first request.


rule identify_server:
    input:
        unpack(lambda wildcards: weights_file(WANTING_FAMILY[wildcards.model].weights)),
    output:
        family=FAMILY,
    log:
        f"{RESULTS}/logs/identify/{{model}}.log",
    wildcard_constraints:
        model=wanting_family(local=False),
    conda:
        "../../envs/base.yaml"
    resources:
        mem_mb=2000,
        runtime=60,
    params:
        run=lambda wildcards: WANTING_FAMILY[wildcards.model].settings(),
        code=run_code,
    script:
        "../scripts/identify_model.py"


use rule identify_server as identify_local_model with:
    wildcard_constraints:
        model=wanting_family(local=True),
    conda:
        "../../envs/local.yaml"
    threads: lambda wildcards: WANTING_FAMILY[wildcards.model].model.resources.threads
    resources:
        mem_mb=lambda wildcards: WANTING_FAMILY[wildcards.model].model.resources.mem_mb,
        runtime=60,
        gpu=lambda wildcards: WANTING_FAMILY[wildcards.model].model.resources.gpus,
        local_models=1,


invocation.place_like(rules.identify_server.rule, "ask_server")
invocation.place_like(rules.identify_local_model.rule, "ask_local_model")
