"""Several requests about one sample: under `official`, Ref-Adv asks again where it can read no box."""

import json
import re
import zipfile

import pytest

import refeval
from refeval.store.query import find_runs
from refeval.store.under_way import runs_under_way
from support import made_sources
from support.chat_server import error

ROWS = 9
PRICE = {"input": 9000, "output": 10000}  # 1 for each answer of the test server


def row_of(asked):
    return int(re.search(r"thing (\d+)", asked.prompt)[1])


def is_second(asked):
    return len(asked.body["messages"]) > 1


def reply(asked):
    """Of every three rows, one is right at once, one when it is asked again, and one never."""
    row = row_of(asked)
    if row % 3 == 0 or (row % 3 == 1 and is_second(asked)):
        return f'```json\n{{"bboxes": [{made_sources.box_of(row)}]}}\n```'
    return f"I see thing {row}."


@pytest.fixture
def benchmark(project, server, monkeypatch):
    monkeypatch.chdir(project.folder)
    server.reply = reply
    return {"name": "ref-adv-s", "source": str(made_sources.ref_adv(project / "source", ROWS))}


@pytest.fixture
def evaluate(server, benchmark):
    def run(**keys):
        keys = {"protocol": "official", "family": "generic-pixel", "spot_check": 0, **keys}
        return refeval.evaluate("served", server.url, [benchmark], **keys)

    return run


def test_an_unread_answer_is_followed_by_the_authors_second_turn_once(evaluate, server):
    result = evaluate(price=PRICE)
    assert (result.metrics["ACC@0.5"], result.counts["unparsed"]) == (pytest.approx(2 / 3), 3)
    first = {row_of(asked): asked.body["messages"] for asked in server.asked if not is_second(asked)}
    second = {row_of(asked): asked.body["messages"] for asked in server.asked if is_second(asked)}
    assert (len(server.asked), sorted(second)) == (15, [1, 2, 4, 5, 7, 8])
    for row, (question, answer, again) in second.items():
        assert [question, answer] == [*first[row], {"role": "assistant", "content": f"I see thing {row}."}]
        assert again["role"] == "user"
        assert again["content"].startswith(
            "Your previous answer did not end with a valid JSON bbox output.\nNow"
        )

    (run,) = result.runs
    assert "|strategy:ask-again|" in run.signature
    assert (run.usage.cost, run.usage.prompt_tokens) == (pytest.approx(15), 1500)
    assert not any("second request" in warning for warning in result.warnings)
    assert evaluate(price=PRICE).metrics == result.metrics
    assert len(server.asked) == 15


def test_evalscope_has_the_authors_prompt_and_second_turn_too(evaluate, server):
    pixels = {"ref_adv_s": {"extra_params": {"pred_box_format": "abs_xyxy"}}}
    result = evaluate(protocol="evalscope", family=None, dataset_args=pixels)
    assert (result.metrics["ACC@0.5"], len(server.asked)) == (pytest.approx(2 / 3), 15)
    second = next(asked for asked in server.asked if is_second(asked) and row_of(asked) == 1)
    question, _, again = second.body["messages"]
    assert question["content"][0]["text"] == (
        '<image>\nLocate every object that matches the description "thing 1" in the image. '
        "Report bbox coordinates in JSON format."
    )
    assert second.image_bytes == made_sources.photo()
    assert r"bbox output.\nNow" in str(again["content"])


def test_evalscope_reads_thousandths_under_its_first_key(benchmark):
    sides = (made_sources.WIDTH, made_sources.HEIGHT) * 2
    box = [1000 * value / side for value, side in zip(made_sources.box_of(0), sides, strict=True)]
    answers = {0: json.dumps({"seen": [0, 0, 1, 1], "bbox_2d": box})}
    result = refeval.score(
        "ref-adv-s", answers, source=benchmark["source"], protocol="evalscope", only_predicted=True
    )
    assert result.metrics["IoU"] == pytest.approx(1)


def test_standard_asks_once(evaluate, server):
    assert "strategy" not in evaluate(protocol="standard").signature
    assert len(server.asked) == ROWS


def test_the_kept_run_holds_each_round(evaluate):
    evaluate()
    cases = list(find_runs()[0].cases())
    assert [len(case.earlier) for case in cases] == [0, 1, 1] * 3
    (earlier,) = cases[1].earlier
    assert (earlier.answer.text, earlier.request.follow_ups) == ("I see thing 1.", ())
    assert (cases[1].request.follow_ups[0].answer, cases[1].prediction.status) == ("I see thing 1.", "ok")


def test_the_budget_and_the_estimate_count_later_rounds(evaluate, server):
    estimate = evaluate(dry_run=True).to_dict()
    assert (estimate["requests"], estimate["further_requests"]) == (ROWS, ROWS)
    with pytest.raises(refeval.UserError, match="stopped at `max_cost=11`"):
        evaluate(price=PRICE, max_cost=11)
    assert len(server.asked) == 11
    # A sample's second request goes before the next sample's first.
    estimate = evaluate(price=PRICE, dry_run=True).to_dict()
    assert estimate == {"requests": 2, "reused": 11, "cost": pytest.approx(2), "further_requests": 2}
    assert [(run.state, run.answered, run.total) for run in runs_under_way()] == [("stopped", 7, ROWS)]
    assert evaluate(price=PRICE, max_cost=15).metrics["ACC@0.5"] == pytest.approx(2 / 3)
    assert (len(server.asked), runs_under_way()) == (15, [])


def test_a_failed_request_is_not_followed_up_and_a_failed_follow_up_counts_as_failed(evaluate, server):
    server.reply = lambda asked: error(400) if row_of(asked) == 2 or is_second(asked) else reply(asked)
    assert evaluate(allow_failed=6).counts["failed"] == 6
    assert len(server.asked) == ROWS + 5


def test_a_bundle_verifies_the_rounds_and_refuses_one_more(evaluate, project):
    evaluate()
    refeval.bundle("runs.zip")
    assert project.refeval("verify", "runs.zip").returncode == 0

    with zipfile.ZipFile("runs.zip") as whole, zipfile.ZipFile("edited.zip", "w") as edited:
        for name in whole.namelist():
            content = whole.read(name)
            if name.startswith("answers/"):
                rows = [json.loads(line) for line in content.splitlines()]
                rows[1]["earlier"] *= 2
                content = "\n".join(map(json.dumps, rows))
            edited.writestr(name, content)
    assert (
        "was not asked as often as its protocol asks"
        in project.refeval("verify", "edited.zip", fails=True).output
    )


def test_answers_from_elsewhere_say_that_no_second_request_was_sent(benchmark):
    keys = {"source": benchmark["source"], "protocol": "official", "family": "generic-pixel"}
    right = [json.dumps(made_sources.box_of(row)) for row in range(ROWS)]
    assert not any("second request" in text for text in refeval.score("ref-adv-s", right, **keys).warnings)
    result = refeval.score("ref-adv-s", ["no idea", *right[1:]], **keys)
    assert any("second request" in text for text in result.warnings)
    assert "strategy" not in result.signature


@pytest.mark.slow
def test_snakemakes_shards_go_through_the_same_rounds(project, server, benchmark):
    project.configure(
        [server.entry(family="generic-pixel")], [benchmark], protocol="official", shards=2
    ).snakemake()
    assert (project.scores()["ACC@0.5"], len(server.asked)) == (pytest.approx(2 / 3), 15)
