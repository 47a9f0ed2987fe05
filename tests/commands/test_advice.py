"""Advice comes in the terms that the user has used, and works when it is pasted back."""

import json
import re
import shlex

import pytest
import yaml

import refeval
from refeval.cli import main
from refeval.cli.arguments import build_parser
from refeval.cli.flag_advice import as_flags_of
from refeval.core.advice import as_keyword, worded
from refeval.core.locations import REPORT_STAMP
from support.chat_server import completion, error
from support.sources import write
from support.toy import exact_reply, sloppy_reply

pytestmark = pytest.mark.filterwarnings("ignore::refeval.core.notes.ScoreWarning")


@pytest.fixture
def run(capsys):
    """Gives the exit status, and all that was printed."""

    def run(*arguments):
        return main(list(map(str, arguments))), "".join(capsys.readouterr())

    return run


@pytest.fixture
def evaluate(run, server, toy):
    served = ("--model", "m", "--api-url", server.url, "--family", "generic-unit")
    return lambda *flags, source=toy["source"]: run(
        "eval", *served, "--datasets", "custom", "--source", source, *flags
    )


def pasted(printed, start):
    """The first advice that starts so, as a shell reads it."""
    return shlex.split(re.search(f"`({start} [^`]+)`", printed)[1])


def thinking(asked):
    is_off = asked.body.get("chat_template_kwargs") == {"enable_thinking": False}
    if is_off or asked.body["max_tokens"] > 2000:
        return sloppy_reply(asked)
    return completion(None, "length", reasoning_content="Hm")


@pytest.mark.parametrize(("flag", "kept"), [("--max-tokens", ()), ("--extra-body", ("--max-tokens", 10))])
def test_either_remedy_for_cut_off_answers(evaluate, server, flag, kept):
    server.reply = thinking
    _, printed = evaluate("--max-tokens", 10)
    assert "cut-off" in printed
    status, printed = evaluate(*kept, *pasted(printed, flag))
    assert (status, "cut-off" in printed) == (0, False)


def test_the_remedy_for_failed_requests(evaluate, server):
    server.reply = lambda asked: error(400) if "red" in asked.prompt else sloppy_reply(asked)
    status, printed = evaluate()
    assert (status, printed.count("requests failed")) == (1, 1)
    assert evaluate(*pasted(printed, "--allow-failed"))[0] == 0


def test_the_price_that_a_cost_limit_needs(evaluate):
    _, printed = evaluate("--max-cost", 5)
    assert printed.startswith("Error: --max-cost: needs `--price`")
    assert evaluate("--max-cost", 5, *pasted(printed, "--price"))[0] == 0


def test_the_name_of_a_column(evaluate, project):
    rows = [json.loads(line) for line in (project / "toy/test.jsonl").read_text().splitlines()]
    write(project / "toy/odd.jsonl", [{"it's": row.pop("expression")} | row for row in rows])
    _, printed = evaluate(source="toy/odd.jsonl")
    flag, mapping = pasted(printed, "--columns")
    assert evaluate(flag, mapping.replace("ITS_NAME", "it's"), source="toy/odd.jsonl")[0] == 0


def test_a_column_that_has_a_settings_name_is_no_flag(evaluate, project):
    write(
        project / "toy/odd.jsonl", [{"image": "image-0.png", "question": {"a": 1}, "boxes": [[1, 1, 5, 5]]}]
    )
    _, printed = evaluate("--columns", "{expression: question}", source="toy/odd.jsonl")
    assert "line 1: 'question' must be text" in printed


def swapped(asked):
    x1, y1, x2, y2 = json.loads(exact_reply(asked))
    return json.dumps([y1, x1, y2, x2])


def test_a_reading_as_a_flag_a_keyword_and_a_key(evaluate, run, server, toy, project):
    server.reply = swapped
    _, printed = evaluate("--read-as", "generic-unit")
    assert "doubtful-reading" in printed
    assert "`--read-as " in run("table")[1]
    write(project / "results" / REPORT_STAMP, {})  # as after a run of a config
    assert "`read_as: " in run("table")[1]
    assert re.search(r"^m +100\.0", evaluate(*pasted(printed, "--read-as"))[1], re.MULTILINE)

    given = {"api_url": server.url, "datasets": [toy], "family": "generic-unit"}
    with pytest.warns(refeval.ScoreWarning) as caught:
        refeval.evaluate("m", **given, read_as="generic-unit")
    keyword = re.search("`(read_as=.*?)`", " ".join(str(each.message) for each in caught))[1]
    assert refeval.evaluate("m", **given, **eval(f"dict({keyword})")).metrics["ACC@0.5"] == 1


def test_a_mistake_in_python_names_the_keyword(toy):
    with pytest.raises(
        refeval.UserError, match=r"^max_cost: needs .*`price=\{'input': 0.2, 'output': 0.6\}`"
    ):
        refeval.evaluate("m", "http://127.0.0.1:1/v1", [toy], max_cost=5)


@pytest.mark.parametrize(
    ("setting", "flags"),
    [
        ("normalized: false", "--no-normalized"),
        ("allow_cut_off: true", "--allow-cut-off"),
        ("redo: [cut-off]", "--redo cut-off"),
        ("splits: [007]", "--splits 007"),
        ("revision: 1.10", "--revision 1.10"),
        ('question: "Where\'s $HOME: {expression}"', """--question 'Where'"'"'s $HOME: {expression}'"""),
        ("serve: {args: --max-model-len 20000}", "--set 'serve.args=--max-model-len 20000'"),
        ("read_as: {base: gemini, order: xy}", "--read-as '{base: gemini, order: xy}'"),
    ],
)
def test_a_setting_as_flags_that_parse(setting, flags):
    parser = build_parser().commands["eval"]
    assert worded(f"Set `{setting}`.", as_flags_of(parser)) == f"Set `{flags}`."
    parser.parse_args(["--model", "m", "--datasets", "demo", *shlex.split(flags)])
    assert eval(f"dict({worded(f'`{setting}`', as_keyword)[1:-1]})") == yaml.safe_load(setting)


@pytest.mark.parametrize("text", ["`boxes`", "`refeval table`", "`family: [`", "a ` b"])
def test_other_text_is_left_as_it_is(text):
    assert worded(text, as_keyword) == text
    assert worded(text, as_flags_of(build_parser().commands["eval"])) == text
