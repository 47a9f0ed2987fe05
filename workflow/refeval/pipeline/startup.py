"""From Snakemake's config to the plan. This is the one module that reads Snakemake's internals."""

import atexit
import contextlib
import os
import signal
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import psutil

from refeval.config.entries import Config
from refeval.config.plan import Plan, store_batches, stored_batches
from refeval.config.runs import Run
from refeval.core.errors import UserError
from refeval.core.locations import LIBRARY, REPOSITORY
from refeval.pipeline import command, triggers
from refeval.pipeline.cluster import check_servers_are_reachable
from refeval.pipeline.lifeline import end_with_starter, lifeline
from refeval.pipeline.logs import logging_to

T = TypeVar("T")

# Set by the main process for its jobs and a cluster's nodes, which must leave out the same tasks.
_NO_JAVA = "REFEVAL_NO_JAVA"


class Invocation:
    """How Snakemake was started. tests/workflow/test_invocation.py covers all that this reads."""

    def __init__(self, workflow: Any) -> None:
        """`workflow` is the Snakefile's global of that name."""
        self._workflow = workflow
        given = workflow.config_settings
        self.config_files = list(map(Path, given.configfiles))
        self.config_flags: Mapping[str, Any] = given.config
        self.replaces_base_config: bool = given.replace_workflow_config
        self.is_module: bool = not workflow.modifier.is_main_snakefile()
        self.is_main_process: bool = workflow.is_main_process  # and not a cluster's node
        output = workflow.output_settings
        self.is_dry_run: bool = output.dryrun
        self.is_verbose: bool = output.verbose or output.printshellcmds or output.debug_dag
        methods = workflow.deployment_settings.deployment_method
        self.uses_conda = any(method.name == "CONDA" for method in methods)

    def place_like(self, rule: Any, other: str) -> None:
        """Give a rule the resources that the user has set for another, such as a partition with GPUs."""
        stated = self._workflow.resource_settings._parsed_overwrite_resources
        for name in (other, rule.name):
            rule.resources.update(stated.get(name, {}))

    def limit_resource(self, name: str, amount: int) -> None:
        self._workflow.register_resource(name, amount)

    @property
    def submits_jobs(self) -> bool:
        """Once the run has started."""
        return bool(self._workflow.non_local_exec)

    def will_run(self, *rules: str) -> bool:
        return any(job.rule.name in rules for job in self._workflow.dag.needrun_jobs())

    def unmade_outputs(self) -> set[str]:
        """Of the jobs that were due and have not finished. An earlier command's may still lie there."""
        return {str(path) for job in self._workflow.dag.needrun_jobs() for path in job.output}

    def wants(self, rule: str) -> bool:
        """Whether the targets need this rule, up to date or not."""
        return any(job.rule.name == rule for job in self._workflow.dag.jobs)

    @property
    def had_nothing_to_do(self) -> bool:
        """Once the run has ended. Snakemake calls no hook in that case."""
        workflow = self._workflow
        is_real_run = self.is_main_process and workflow.executor_plugin and not workflow.dryrun
        return bool(is_real_run) and workflow.dag is not None and len(workflow.dag) == 0


def _share_checkout_with_jobs() -> None:
    """In a checkout, jobs use the library beside the Snakefile, whatever is installed."""
    if LIBRARY.is_relative_to(REPOSITORY):
        folders = [str(LIBRARY.parent), *filter(None, os.getenv("PYTHONPATH", "").split(os.pathsep))]
        os.environ["PYTHONPATH"] = os.pathsep.join(dict.fromkeys(folders))


def _held_until_exit(context: contextlib.AbstractContextManager[T]) -> T:
    held = contextlib.ExitStack()
    atexit.register(held.close)
    return held.enter_context(context)


def _clear_stale_locks(plan: Plan) -> None:
    """Remove the locks that a killed Snakemake left on this plan's files. Another workflow's stay."""
    config = plan.config
    names = (f"{config.results}/{name}" for name in ("jobs", "runs", "report.html"))
    ours = [*map(Path, names), Path(config.prepared, "splits"), Path(config.prepared, "prepared")]
    with contextlib.suppress(OSError):
        if command.is_in_use(plan.results):
            return
        for lock in Path(".snakemake/locks").glob("*.lock"):
            files = map(Path, lock.read_text(errors="replace").splitlines())
            if any(file.is_relative_to(place) for file in files for place in ours):
                lock.unlink()


def _take_charge(invocation: Invocation, plan: Plan) -> None:
    """What the main process does before Snakemake looks at any file."""
    command.check_is_ours(plan.results)
    triggers.begin_command()
    end_with_starter(signal.SIGTERM)
    if invocation.is_dry_run:
        os.environ.pop(triggers.ALWAYS_CHECK, None)
        return
    if invocation.is_module:  # `before_jobs` is not called, and the locks are the parent workflow's
        command.mark_as_ours(plan.results)
    else:
        _clear_stale_locks(plan)


def start(invocation: Invocation, config: Mapping[str, Any]) -> tuple[dict[str, Any], Plan, list[str]]:
    """The checked config in its documented shape, its plan, and a note on any key that is inherited."""
    # Jobs import this module too, and need no validator.
    from refeval.config.loading import load_plan
    from refeval.config.schema import top_level_schema
    from refeval.config.sources import ConfigSources, base_config

    notes = []
    if invocation.is_module:
        # The parent may hand over its whole config, with keys of its own.
        ours = {key: value for key, value in config.items() if key in top_level_schema()["properties"]}
        sources = ConfigSources([], ours, "the module's config")
    else:
        # The files are read again, since a mistake is to be shown with its line.
        files = invocation.config_files
        base = [] if invocation.replaces_base_config else [base_config()]
        sources = ConfigSources([*base, *files], invocation.config_flags if files else config)
        notes = sources.inherited(base[0]) if base and files else []
    values, plan = load_plan(
        sources, claims_versions=invocation.is_main_process and not invocation.is_dry_run
    )
    # Jobs get the models as they run: each variant as an entry, and each version with its `revision`.
    values["models"] = plan.config.values()["models"]

    if invocation.is_main_process:
        _take_charge(invocation, plan)
        os.environ[_NO_JAVA] = "1" if not invocation.uses_conda and command.lacks_java(plan) else ""
    if os.getenv(_NO_JAVA):
        command.leave_out_captions(plan)
    plan.follow_batches(stored_batches(plan.config.results, only_answered=invocation.is_main_process))
    _share_checkout_with_jobs()
    os.environ.update(_held_until_exit(lifeline()))
    return values, plan, notes


def check_server(plan: Plan, runs: Sequence[Run]) -> list[str]:
    """For `refeval run`, so that jobs are due if a server has other weights now. `runs` are one model's.

    It gives what it has found, to be said with the other models' lines.
    """
    from refeval.pipeline import stages  # its launcher has all of the library's dependencies

    logs = plan.results / "logs"
    run = max(runs, key=lambda run: run.wants_family)
    log_file, found = logs / "identify" / f"{run.wildcards['model']}.log", list[str]()
    # The job that is then due says what is wrong, and the other models go on.
    with logging_to(log_file, held=found), contextlib.suppress(UserError):
        stages.identify(run, None, triggers.command_id(), plan.config.models, logs / "infer")
    return found


def _stop_jobs(*_: object) -> NoReturn:
    """On SIGTERM, Snakemake would let its jobs finish, and go on paying."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # the folder is still to be unlocked
    for job in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            job.terminate()
    raise KeyboardInterrupt  # Snakemake then cancels a cluster's jobs


def before_jobs(invocation: Invocation, plan: Plan) -> None:
    """Snakemake has locked the folder, and has jobs to run."""
    if invocation.submits_jobs and invocation.will_run("ask_server"):
        check_servers_are_reachable(plan)
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, _stop_jobs)
    try:
        _held_until_exit(command.holding(plan.results))
    except BlockingIOError:
        raise UserError(
            f"Another command is writing to {plan.results}/. Wait for it, or give this one its own folder "
            "with `--config results=FOLDER`."
        ) from None
    except OSError:
        pass  # a file system without locks
    store_batches(plan.config.results, plan.groups)
    command.keep_earlier_results(plan.project)


def plan_from(config: Mapping[str, Any]) -> Plan:
    """The plan again, for the job that needs all of it."""
    plan = Plan(Config.from_mapping(config))
    if os.getenv(_NO_JAVA):
        command.leave_out_captions(plan)
    return plan
