"""The methods paragraph, to paste into a paper. It says only what the kept runs record."""

import contextlib
import json
import re
import textwrap
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence

from refeval.backends.base import FILL_BOXES
from refeval.benchmarks import BENCHMARKS
from refeval.benchmarks.split import Split
from refeval.core.ablations import ABLATIONS
from refeval.core.anonymity import is_location, short_checkpoint
from refeval.core.errors import UserError, one_line
from refeval.core.notes import FITTED_IMAGES
from refeval.core.protocols import MOST_TOKENS, PROTOCOLS
from refeval.core.signature import Signature
from refeval.core.tasks import CAPTION_TASKS, TASKS
from refeval.families.formats import in_words, resizing_in_words
from refeval.metrics.statistics import (
    FEWEST_IMAGES,
    HALVES_METHOD,
    INTERVAL_METHOD,
    SEEDS_METHOD,
    TEST_METHOD,
)
from refeval.reports.averages import averaged_runs
from refeval.reports.formatting import for_latex, metric_title
from refeval.scoring.predictions import refused_options
from refeval.scoring.scored_model import ScoredModel
from refeval.store.runs import KeptRun
from refeval.store.sharing import anonymous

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
_MOST_LISTED = 3  # models, where it is shorter to name the others
_LONGEST_QUOTE = 600
_LONGEST_WORD = 24
_TYPOGRAPHY = {
    "\N{LEFT DOUBLE QUOTATION MARK}": "{``}",
    "\N{RIGHT DOUBLE QUOTATION MARK}": r"\textquotedblright{}",
    "\N{LEFT SINGLE QUOTATION MARK}": "{`}",
    "\N{RIGHT SINGLE QUOTATION MARK}": "'",
    "\N{HORIZONTAL ELLIPSIS}": r"\dots{}",
    "\N{EN DASH}": r"\textendash{}",
    "\N{EM DASH}": r"\textemdash{}",
    "\N{MULTIPLICATION SIGN}": r"$\times$",
    '"': r"\texttt{\char34}",
    "`": r"\`{}",
}
_ACCENTS = {"\u0300": "`", "\u0301": "'", "\u0302": "^", "\u0303": "~", "\u0308": '"', "\u030c": "v"}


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
    return f"{_split_name(run)} ({TASKS[result.data.task].title}, by {metric_title(result.headline)}; {size})"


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
    if FITTED_IMAGES in result.doubts:
        yield "Images that the server refused as too large were sent as JPEG, and shrunk if need be"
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


def _where(found: Sequence[KeptRun], among: Sequence[KeptRun], statement: str) -> list[str]:
    """The words that pick these runs out of their models' runs."""
    others = [run for run in among if run not in found]
    tasks = dict.fromkeys(TASKS[run.result.data.task].title for run in found)
    if not any(TASKS[run.result.data.task].title in tasks for run in others):
        is_said = not others or all(f"for {task} " in statement for task in tasks)
        return [] if is_said else [f"with {_listed(tasks)}"]
    shared = set(map(_split_name, others))
    names = (
        name + (f" with {TASKS[run.result.data.task].title}" if name in shared else "")
        for run, name in zip(found, map(_split_name, found), strict=True)
    )
    return [f"on {_listed(names)}"]


def _scope(found: Sequence[KeptRun], runs: Sequence[KeptRun], statement: str) -> str:
    models, splits = dict.fromkeys(r.result.model for r in found), {run.split_name for run in found}
    among = [run for run in runs if run.result.model in models]
    if any(run.split_name in splits and run not in found for run in among):  # not all on the same splits
        by_model = ([run for run in found if run.result.model == model] for model in models)
        return _listed(_scope(own, runs, statement) for own in by_model)
    others = {run.result.model: None for run in runs if run.result.model not in models}
    is_most = len(models) > max(len(others), _MOST_LISTED)
    who = [f"for all models but {_listed(others)}" if is_most else f"for {_listed(models)}"] if others else []
    return " ".join([*who, *_where(found, among, statement)])


def _for_whom(runs: Sequence[KeptRun], statements: Callable[[KeptRun], Iterable[str]]) -> Iterator[str]:
    """Each statement once, with the models and splits that it holds for, unless it holds for all."""
    holders: dict[str, list[KeptRun]] = {}
    for run in runs:
        for statement in statements(run):
            holders.setdefault(statement, []).append(run)
    for statement, found in holders.items():
        sentence = statement
        if scope := _scope(found, runs, statement):
            start = statement[0] if statement[:2].isupper() and statement[1] != " " else statement[0].lower()
            sentence = f"{scope}, {start}{statement[1:]}"
        yield sentence[0].upper() + sentence[1:].removesuffix(".") + "."


def _sampling(run: KeptRun) -> Iterator[str]:
    whole, limit = run.record.result, run.record.split["limit"]
    if limit and whole.partial and (limit < 1 or whole.data.samples >= limit):
        if PROTOCOLS[whole.protocol].follows_tool:
            yield f"The samples were not drawn at random, but taken from the start, as {whole.protocol} does"
        else:
            yield f"The samples were drawn at random, with seed {run.seed}"
    if whole.counts["samples"] < whole.data.samples:
        yield "Only the samples that have a prediction were scored"
    signature = Signature.parse(run.result.signature)
    if signature.word:
        words = " or ".join(map(_quoted, signature.word.split(",")))
        yield f"Only the expressions with the word {words} were scored"
    if signature.exclude:
        yield "The samples on a list of exclusions were left out, and the counts above are without them"


def _scoring(run: KeptRun) -> Iterator[str]:
    yield PROTOCOLS[run.result.protocol].method


def _intervals(run: KeptRun) -> Iterator[str]:
    if all(score.ci_low is None for score in run.result.scores):
        is_small = run.result.data.images < FEWEST_IMAGES
        yield "There are too few images for an interval" if is_small else "The scores have no interval"
    elif not run.record.packages:  # taken in from the results of a release that kept no runs
        yield f"Intervals are widened percentile bootstrap intervals over images (seed {run.seed})"
    else:
        yield f"{INTERVAL_METHOD} (seed {run.seed})"
        if run.result.data.task == "detect":
            yield HALVES_METHOD


def _averages(runs: Sequence[KeptRun]) -> Iterator[str]:
    for averaged in averaged_runs(runs):
        splits = _listed(map(_split_name, averaged.runs))
        yield f"The average (Avg.) of {averaged.name} is the unweighted mean of the scores on {splits}."


def _means(runs: Sequence[KeptRun]) -> Iterator[str]:
    for run in runs:
        if names := [member.result.model for member in anonymous(run.members)]:
            yield f"The scores of {run.result.model} are the mean and standard deviation of {_listed(names)}."


def methods_paragraph(runs: Sequence[KeptRun]) -> str:
    if not runs:
        return ""
    members = anonymous([member for run in runs for member in run.members])
    single = list({str(run): run for run in (*runs, *members) if not run.members}.values())
    sentences = [_opening(single), *_for_whom(single, _sampling), *dict.fromkeys(map(_how_it_ran, single))]
    for statements in (_prompting, _reading, _scoring):
        sentences += _for_whom(single, statements)
    sentences += dict.fromkeys((*_averages(runs), *_means(runs)))
    sentences += _for_whom(runs, _intervals)
    if len({run.split_name for run in runs}) < len(runs):
        sentences.append(TEST_METHOD)
    if members:
        sentences.append(SEEDS_METHOD)
    return " ".join(sentences)


def _latex_character(character: str) -> str:
    if character in _TYPOGRAPHY:
        return _TYPOGRAPHY[character]
    if character.isascii():
        return for_latex(character)
    letter, *accents = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(accents) == 1 and accents[0] in _ACCENTS:
        return rf"\{_ACCENTS[accents[0]]}{{{letter}}}"
    return f"{{[}}U+{ord(character):04X}]"  # pdflatex would stop at it


def _latex_word(word: str) -> str:
    """A long one, such as a checkpoint's name, may be broken anywhere."""
    pieces = [word] if len(word) < _LONGEST_WORD else textwrap.wrap(word, _LONGEST_WORD // 4)
    escaped = ("".join(map(_latex_character, piece)) for piece in pieces)
    return re.sub(r"([-'])(?=\1)", r"\1{}", r"\allowbreak{}".join(escaped))


def methods_latex(paragraph: str) -> str:
    """In ASCII, for any class and engine, and set loosely enough for a narrow column."""
    words = " ".join(map(_latex_word, one_line(paragraph).split()))
    lines = textwrap.fill(words, 100, break_long_words=False, break_on_hyphens=False)
    return f"{{\\sloppy\\emergencystretch=\\linewidth\n{lines}\\par}}\n"
