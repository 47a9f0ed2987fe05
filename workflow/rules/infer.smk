# Answers are journalled under answers/, outside these outputs, so running a job again repeats no request.
# A server's `group` is its entry, and a `part` is a suite. A local model's group has all of its variants, and a part
# is all that was new to one command, so that the model loads once.


rule ask_server:
    input:
        unpack(inference_inputs),
    output:
        done=SHARD_DONE,
    log:
        f"{RESULTS}/logs/infer/{{group}}/{{part}}/shard-{{shard}}.log",
    wildcard_constraints:
        group=groups_of(local=False),
    conda:
        "../../envs/base.yaml"
    threads: lambda wildcards: plan.group(wildcards).model.resources.threads
    resources:
        **server_limits(),
        mem_mb=inference_memory,
        runtime=inference_minutes,
        gpu=inference_gpus,
    params:
        settings=lambda wildcards: plan.group(wildcards).settings(),
        allow_failed=plan.config.allow_failed,
        redo=lambda wildcards: triggers.redo_token(plan.group(wildcards).models),
        journal=lost_answers,
    script:
        "../scripts/infer_answers.py"


use rule ask_server as ask_local_model with:
    wildcard_constraints:
        group=groups_of(local=True),
    conda:
        "../../envs/local.yaml"
    resources:
        mem_mb=inference_memory,
        runtime=inference_minutes,
        gpu=inference_gpus,
        nodes=1,  # or Slurm may spread the GPUs over several
        local_models=1,
