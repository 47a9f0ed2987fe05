"""The methods paragraph, to paste into a paper. It says only what the kept runs record."""

import contextlib
import json
from collections.abc import Callable, Iterable, Iterator, Sequence

from refeval.backends.base import FILL_BOXES
from refeval.benchmarks import BENCHMARKS
from refeval.benchmarks.split import Split
from refeval.core.ablations import ABLATIONS
from refeval.core.anonymity import is_location, short_checkpoint
from refeval.core.errors import UserError
from refeval.core.protocols import MOST_TOKENS, PROTOCOLS
from refeval.core.signature import Signature
from refeval.core.tasks import CAPTION_TASKS, TASKS
from refeval.families.formats import in_words, resizing_in_words
from refeval.metrics.statistics import HALVES_METHOD, INTERVAL_METHOD, TEST_METHOD
from refeval.scoring.predictions import refused_options
from refeval.scoring.scored_model import ScoredModel
from refeval.store.runs import KeptRun

# Said elsewhere in the paragraph, or meaningless to a reader.
_UNSAID_SETTINGS = (
    "backend",
    "model",
    "revision",
    "found_revision",
    "generation",
    "system_prompt",
    "code",
    "weights",
)
_SETTING_TITLES = {
    "extra_body": "the request fields",
    "processor": "the processor settings",
    "dtype": "the precision",
}
_SCORING_PACKAGES = {
    "mask": "pycocotools",
    "detect": "pycocotools",
    **dict.fromkeys(CAPTION_TASKS, "pycocoevalcap"),
}
_LONGEST_QUOTE = 600


def _listed(items: Iterable[str]) -> str:
    *others, last = dict.fromkeys(items)
    return f"{', '.join(others)} and {last}" if others else last


def _quoted(text: str) -> str:
    words = " ".join(text.split())
    return f"“{words}”" if len(words) <= _LONGEST_QUOTE else f"“{words[:_LONGEST_QUOTE]}…” (shortened here)"


def _split_name(run: KeptRun) -> str:
    data = run.result.data
    is_public = data.label == data.benchmark and data.benchmark in BENCHMARKS
    partition = "" if data.partition == "default" else f" ({data.partition})"
    return f"{BENCHMARKS[data.benchmark].title if is_public else data.label} {data.split}{partition}"


def _split_phrase(run: KeptRun) -> str:
    result = run.result
    count, full = result.counts["samples"], result.data.full_size
    size = f"{count:,} of its {full:,} samples" if result.partial and full else f"{count:,} samples"
    if result.partial and not full:
        size += ", a part of the split"
    return f"{_split_name(run)} ({TASKS[result.data.task].title}, by {result.headline}; {size})"


def _opening(runs: Sequence[KeptRun]) -> str:
    tools = [f"refeval {Signature.parse(run.result.signature).version}" for run in runs]
    for run in runs:
        if (package := _SCORING_PACKAGES.get(run.result.data.task)) in run.record.packages:
            tools.append(f"{package} {run.record.packages[str(package)]}")
    return f"We evaluated with {_listed(tools)} on {_listed(map(_split_phrase, runs))}."


def _how_it_ran(run: KeptRun) -> str:
    model = run.record.model
    name = str(run.entry.get("model", ""))
    sentence = model.method.replace(f"({name}", f"({short_checkpoint(name, run.project)}", 1)
    for option, count in refused_options(run.result).items():
        if option in (generation := model.answer_settings.get("generation", {})):
            stated, own = f"{option} {generation[option]}", f"the server's own {option}"
            is_all = count >= run.result.counts["ok"] * run.result.repeats
            sentence = sentence.replace(stated, own if is_all else f"{stated} ({own} for some answers)")
    settings = [
        f"{_SETTING_TITLES.get(key, key)} {json.dumps(value, ensure_ascii=False)}"
        for key, value in model.answer_settings.items()
        if key not in _UNSAID_SETTINGS and model.sends_requests
    ]
    if system_prompt := model.answer_settings.get("system_prompt"):
        settings.append(f"the system prompt {_quoted(system_prompt)}")
    if settings:
        sentence += f"{', and' if ' with ' in sentence else ''} with {_listed(settings)}"
    if (weights := model.weights.get(name)) and not is_location(name):
        sentence += f"; its weights were those of {weights[:12]}"
    if served := [
        short_checkpoint(served, run.project) for served in run.result.served_models if served != name
    ]:
        sentence += f"; the server named it {_listed(served)}"
    return sentence + "."


def _prompting(run: KeptRun) -> Iterator[str]:
    if not run.result.template:
        return
    yield f"The prompt for {TASKS[run.result.data.task].title} was {_quoted(run.result.template)}"
    if (found := run.record.model.found).get("family"):
        yield f"The model was asked as {found['family']} is, which was chosen from {found['family_source']}"
    (case,) = run.cases_at([0]) if run.has_samples else (None,)
    if (
        case
        and case.request
        and (texts := list(filter(None, (case.request.system, case.request.leading_text))))
    ):
        yield f"The prompt followed {_listed(map(_quoted, texts))}"
    if refused := refused_options(run.result):
        yield f"The server refused {_listed(refused)}, and used its own default"


def _reading(run: KeptRun) -> Iterator[str]:
    result, signature = run.result, Signature.parse(run.result.signature)
    model = ScoredModel.from_fields(run.record.scored_as) if run.record.scored_as else None
    if signature.ablation:
        yield ABLATIONS[signature.ablation].format(seed=signature.seed)
    if model and model.sent_as and (resizing := resizing_in_words(model.sent_as)):
        yield f"Images were first fitted to {resizing}"
    if model and model.seen_as:
        yield model.seen_as[0].upper() + model.seen_as[1:]
    if model and result.family not in ("none", result.protocol):
        chosen = ", a format that was inferred by comparing all of the answers with the truth"
        yield f"Coordinates were read as {in_words(model.family)}{chosen if model.first_guess else ''}"
    if cut := signature.min_score:
        yield f"Boxes with a confidence under {cut} were dropped"
    if segmenter := signature.segmenter:
        made_by = f"made from the predicted boxes or points by {short_checkpoint(segmenter, run.project)}"
        yield f"Masks were {'the predicted boxes, filled in' if segmenter == FILL_BOXES else made_by}"
    if result.repeats > 1:
        yield f"Each request was made {result.repeats} times, and scores are the mean of those draws"
    if model and model.strategy:
        with contextlib.suppress(UserError):  # its plugin is gone
            split = Split.from_settings(run.record.split)
            yield model.strategy_for(split, multi_target=result.data.multi_target).method()
    if result.more_room:
        yield f"Answers that the token limit cut off were given up to {MOST_TOKENS:,} tokens"
    if result.redone:
        yield "Requests whose answer was empty or cut off were made again, and the later answer was scored"


def _for_whom(runs: Sequence[KeptRun], statements: Callable[[KeptRun], Iterable[str]]) -> Iterator[str]:
    """Each statement once, with the models and splits that it holds for, unless it holds for all."""
    holders: dict[str, list[KeptRun]] = {}
    for run in runs:
        for statement in statements(run):
            holders.setdefault(statement, []).append(run)
    for statement, found in holders.items():
        models = {run.result.model for run in found}
        tasks = {run.result.data.task for run in found}
        scope = []
        if any(run.result.model not in models for run in runs):
            scope.append(f"for {_listed(run.result.model for run in found)}")
        others = [run for run in runs if run.result.model in models and run not in found]
        if any(run.result.data.task in tasks for run in others):
            scope.append(f"on {_listed(map(_split_name, found))}")
        sentence = f"{' '.join(scope)}, {statement[0].lower()}{statement[1:]}" if scope else statement
        yield sentence[0].upper() + sentence[1:].removesuffix(".") + "."


def _scoring(run: KeptRun) -> Iterator[str]:
    yield PROTOCOLS[run.result.protocol].method


def _intervals(run: KeptRun) -> Iterator[str]:
    if all(score.ci_low is None for score in run.result.scores):
        yield "There are too few images for an interval"
    elif not run.record.packages:  # taken in from the results of a release that kept no runs
        yield f"Intervals are widened percentile bootstrap intervals over images (seed {run.seed})"
    else:
        yield f"{INTERVAL_METHOD} (seed {run.seed})"
        if run.result.data.task == "detect":
            yield HALVES_METHOD


def methods_paragraph(runs: Sequence[KeptRun]) -> str:
    if not runs:
        return ""
    sentences = [_opening(runs), *dict.fromkeys(map(_how_it_ran, runs))]
    for statements in (_prompting, _reading, _scoring, _intervals):
        sentences += _for_whom(runs, statements)
    if len({run.result.model for run in runs}) > 1:
        sentences.append(TEST_METHOD)
    return " ".join(sentences)
