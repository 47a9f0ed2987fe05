# Jobs are coarse, since starting one takes longer than most of the work. Their wildcards:
#   suite     a benchmark with all of its splits. Those that papers average, such as RefCOCO/+/g, are one.
#   requests  a digest of what decides the prompts and images, which a model's checkpoints share
#   model     an entry of `models`, or one of its variants
#   task      which also picks the family of metrics
#   group, part and shard: see infer.smk

import os
import re
import sys

from refeval.core.config_keys import values_of
from refeval.core.errors import UserError
from refeval.core.locations import REPORT_STAMP, STYLED_SUMMARY
from refeval.core.tasks import GROUNDING_TASKS
from refeval.files.watch import changes, losses, watch_list_of
from refeval.pipeline import cluster, command, triggers
from refeval.pipeline.messages import Messages
from refeval.pipeline.startup import Invocation, before_jobs, check_server, start
from refeval.config.runs import plugins_of, split_plugins

invocation = Invocation(workflow)
try:
    # Bound anew and not changed in place, since a module's config is a part of its parent's.
    config, plan, notes = start(invocation, config)
except UserError as error:
    sys.exit(f"Error: {error}")
METADATA_MARKER = triggers.metadata_marker()
CACHE_MARKER = triggers.cache_marker(plan.config.cache)

RESULTS, RESOURCES = plan.config.results, plan.config.prepared
RUNS = "{model}/{suite}/{task}"
PREPARED = f"{RESOURCES}/splits/{{suite}}"
REQUESTS = f"{RESULTS}/jobs/requests/{{suite}}/{{requests}}"
FAMILY = f"{RESULTS}/jobs/families/{{model}}.json"
SHARD_DONE = f"{RESULTS}/jobs/answers/{{group}}/{{part}}/shard-{{shard}}.json"
MASKS = f"{RESULTS}/jobs/masks/{RUNS}"
RECEIPT = f"{RESULTS}/jobs/kept/{RUNS}.json"


wildcard_constraints:
    suite="[^/]+",
    requests="[^/]+",
    model="[^/]+",
    task="[^/]+",
    group="[^/]+",
    part="[^/]+",
    shard="[0-9]+",
    checkpoint="[^/]+",


def path_for(pattern, run):
    return str(pattern).format_map(run.wildcards)


def for_runs(pattern, runs=plan.runs):
    return list(dict.fromkeys(path_for(pattern, run) for run in runs))


def split_settings(wildcards):
    return [split.settings() for split in plan.splits_of(wildcards)]


def run_settings(wildcards):
    return [run.settings() for run in plan.runs_of(wildcards)]


def split_code(wildcards):
    return triggers.code(plugin for split in plan.splits_of(wildcards) for plugin in split_plugins(split))


def run_code(wildcards):
    return triggers.code(plugin for run in plan.runs_of(wildcards) for plugin in plugins_of(run))


def changed_files(output):
    """A param that changes when a user's file that the job has read does."""
    return lambda wildcards: changes(watch_list_of(output.format_map(wildcards)))


def lost_answers(wildcards):
    return losses(watch_list_of(SHARD_DONE.format_map(wildcards)))


def download_settings(wildcards):
    """One for each split, whatever its tasks."""
    splits = {(s.entry.shown_name, s.name): s for s in plan.splits_of(wildcards) if s.is_downloaded}
    return [split.download_settings() for split in splits.values()]


def download_sources(wildcards):
    return sorted({repr(split.download_source) for split in plan.splits_of(wildcards) if split.is_downloaded})


def benchmark_download(wildcards):
    if not download_sources(wildcards):
        return {}
    return {"downloads": rules.download_benchmark.output.downloads.format_map(wildcards)}


def splits_with_images_to_fetch(wildcards):
    splits = {run.split.file_name: run.split for run in plan.runs_of(wildcards) if run.fetches_images}
    return [splits[name].settings() for name in sorted(splits)]


def fetched_images(runs):
    return for_runs(rules.download_images.output.listing, [run for run in runs if run.fetches_images])


def weights_file(checkpoint, name="weights"):
    if not checkpoint:
        return {}
    return {name: rules.download_weights.output.weights.format(checkpoint=checkpoint.wildcard)}


def all_weights():
    return [weights_file(checkpoint)["weights"] for checkpoint in plan.weights.values()]


def one_of(names):
    """A wildcard constraint that admits only these."""
    return "|".join(map(re.escape, sorted(set(names)))) or "(?!)"


def groups_of(*, local):
    return one_of(group.wildcards["group"] for group in plan.groups if group.model.is_local == local)


WANTING_FAMILY = plan.first_runs_wanting_family()


def wanting_family(*, local):
    return one_of(name for name, run in WANTING_FAMILY.items() if run.model.is_local == local)


def family_files(runs):
    return for_runs(FAMILY, [run for run in runs if run.wildcards["model"] in WANTING_FAMILY])


def forget_other_weights():
    for runs in (plan.runs_of({"model": name}) for name in for_runs("{model}")):
        if not (model := runs[0].requested_model):
            continue
        shards = own_shards(runs)
        is_idle = not model.is_local and model.spot_check and any(map(os.path.exists, shards))
        if is_idle and os.getenv(triggers.ALWAYS_CHECK):
            notes.extend(check_server(plan, runs))
        receipts = {path_for(RECEIPT, run): own_shards([run]) for run in runs}
        triggers.forget_other_weights(model, receipts, path_for(FAMILY, runs[0]))


def inference_inputs(wildcards):
    runs = plan.group(wildcards).runs
    return {
        "prepared": [path_for(PREPARED, run) for run in runs],
        "requests": [path_for(REQUESTS, run) for run in runs],
        "families": family_files(runs),
        **weights_file(runs[0].weights),
    }


def shard_files(group):
    return [SHARD_DONE.format(**group.wildcards, shard=shard) for shard in range(group.shards)]


def own_shards(runs):
    groups = [plan.group_of(run) for run in runs if run.sends_requests]
    return list(dict.fromkeys(path for group in groups for path in shard_files(group)))


def other_shards(wildcards):
    """Those of the model's other benchmarks, where `allow_failed` holds over them all."""
    if not plan.config.allow_failed:
        return []
    own = own_shards(plan.runs_of(wildcards))
    return [path for path in own_shards(plan.runs_of({"model": wildcards.model})) if path not in own]


def answer_files(wildcards):
    """None of these may be ancient(): Snakemake then overlooks this job's own changes whenever that one runs."""
    runs = plan.runs_of(wildcards)
    files = {"prepared": path_for(PREPARED, runs[0])}
    if runs[0].sends_requests:
        files |= {"requests": path_for(REQUESTS, runs[0]), "shards": own_shards(runs)}
    files |= weights_file(runs[0].weights)
    return files | weights_file(runs[0].segmenter_weights, "segmenter_weights")


def reading_evidence(wildcards):
    """Masks are made in the reading that all of the model's boxes and points show."""
    runs = [run for run in plan.runs_of({"model": wildcards.model}) if run.split.task in GROUNDING_TASKS]
    return [{"run": run.settings(), "files": answer_files(run.wildcards)} for run in runs]


def evidence_files(wildcards):
    paths = []
    for each in reading_evidence(wildcards):
        for named in each["files"].values():
            paths += named if isinstance(named, list) else [named]
    return list(dict.fromkeys(paths))


def segmenter_masks(wildcards):
    run = plan.runs_of(wildcards)[0]
    return {"masks": path_for(MASKS, run)} if run.is_segmented else {}


def server_limits():
    """A resource for each server with several jobs. They take turns, so that its limits hold over them all."""
    limits = {}
    by_server = {}
    for group in plan.groups:
        if not group.model.is_local:
            by_server.setdefault(group.sharing[0].name, []).append(group)
    for number, (name, groups) in enumerate(by_server.items()):
        if len(groups) > 1:
            invocation.limit_resource(f"server_{number}", groups[0].shards)
            limits[f"server_{number}"] = uses_server(name)
    return limits


def uses_server(name):
    return lambda wildcards: int(plan.group(wildcards).sharing[0].name == name)


def inference_memory(wildcards):
    group = plan.group(wildcards)
    resources = group.model.resources
    weights = None if resources.mem_is_stated else weights_file(group.runs[0].weights).get("weights")
    return cluster.memory_for(weights, resources.mem_mb)


def sample_files(runs):
    return [f"{path_for(PREPARED, run)}/{run.split.file_name}/samples.jsonl" for run in runs]


def inference_minutes(wildcards, input, attempt):
    """`input` makes Snakemake wait until the samples can be counted."""
    group = plan.group(wildcards)
    return cluster.inference_minutes(group, sample_files(group.runs), attempt)


def inference_gpus(wildcards):
    return plan.group(wildcards).model.resources.gpus


def segmenter_gpus(wildcards):
    run = plan.runs_of(wildcards)[0]
    return int(bool(run.segmenter_weights) and run.model.device != "cpu")


def segmenter_minutes(wildcards, input, attempt):
    runs = plan.runs_of(wildcards)
    return cluster.minutes_for(cluster.count_lines(sample_files(runs)), 10 * runs[0].repeats, 720, attempt)


def minutes_a_split(minutes):
    return lambda wildcards: min(720, minutes * len(plan.splits_of(wildcards)))


def begin():
    try:
        before_jobs(invocation, plan)
    except UserError as error:
        sys.exit(f"Error: {error}")
    messages.start()
