"""Unicode loads as it is. Any other encoding is stated or refused, and never garbled."""

import json

import pytest

import refeval
from refeval.backends.predictions import Predictions
from refeval.benchmarks.split import Split, benchmark_entry
from refeval.config.loading import load_config
from refeval.core.errors import UserError
from refeval.files.text import read_text
from refeval.store.training_lists import TrainingList
from support.own_files import CUP, as_lines, as_table, prepared, saved, scored

POLISH = CUP | {"id": "żółty", "expression": "żółty kubek"}
ANSWER = {"id": "żółty", "x1": 20, "y1": 10, "x2": 60, "y2": 30}
CODE_PAGES = [
    ("żółty kubek", "cp1250"),
    ("l’été au café", "cp1252"),
    ("чашка слева", "cp1251"),
    ("左边的杯子", "gbk"),
    ("左のカップ", "shift_jis"),
    ("왼쪽 컵", "cp949"),
]


@pytest.mark.parametrize("save", [as_table, lambda rows: "\n" + as_lines(rows)])
@pytest.mark.parametrize(("text", "encoding"), CODE_PAGES)
def test_a_code_page_is_refused_with_both_remedies_and_read_once_stated(text, encoding, save):
    content = save([CUP, CUP | {"expression": text}]).encode(encoding)
    with pytest.raises(UserError, match=r"^mine, line 3: not UTF-8 .* CSV UTF-8.*`encoding.*cp1252"):
        prepared(content)
    assert prepared(content, encoding=encoding).samples[1].expression == text


def test_a_coco_file_takes_the_encoding():
    coco = {
        "images": [{"id": 1, "file_name": "a.png"}],
        "annotations": [{"id": 1, "image_id": 1, "bbox": [20, 10, 40, 40], "caption": "żółty"}],
    }
    content = json.dumps(coco, ensure_ascii=False).encode("cp1250")
    with pytest.raises(UserError, match=f"^mine, byte {content.index(0xBF) + 1}: not UTF-8"):
        prepared(content)
    assert prepared(content, encoding="cp1250").samples[0].expression == "żółty"


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("title", ["Żółte kubki", "杯子", "一个杯子", "Été"])
def test_utf16_without_a_mark_is_read_or_refused_whatever_its_first_character(title, encoding):
    text = f"{title}\n{as_table([POLISH])}"
    content = text.encode(encoding)
    if title == "Été":
        assert read_text(saved("list", content)) == text
        assert prepared(content).samples[0].expression == "żółty kubek"
    else:
        with pytest.raises(UserError, match=r"`encoding.*cp1252"):
            read_text(saved("list", content))
        with pytest.raises(UserError, match=r"`encoding.*cp1252"):
            prepared(content)
    assert prepared(content, encoding=encoding).samples[0].expression == "żółty kubek"


@pytest.mark.parametrize("other", ["cp1250", "utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
def test_one_encoding_serves_where_only_the_source_or_the_predictions_need_it(other):
    for of_source, of_predictions in (("cp1250", other), (other, "cp1250")):
        files = as_table([POLISH]).encode(of_source), as_table([ANSWER]).encode(of_predictions)
        result = scored(*files, encoding="cp1250")
        assert (result.metrics["IoU"], result.counts["ok"]) == (0.5, 1)


def test_a_file_that_is_valid_both_ways_says_how_it_was_read(caplog):
    content = as_table([CUP | {"expression": "PÓŁ"}]).encode("iso8859-2")
    prepared(content, encoding="iso8859-2")
    assert caplog.messages == ["mine is valid UTF-8, so it is read as that, not as iso8859-2."]


def test_a_nul_in_an_answer_is_no_sign_of_utf16():
    assert scored([CUP], as_table([{"id": 0, "answer": "a\0b [0.1, 0.1, 0.3, 0.3]"}])).metrics["IoU"] == 0.5


def test_each_file_of_predictions_has_its_own_encoding():
    one, other = saved("one.csv", ""), saved("other.csv", "")
    files = [
        {"benchmark": "a", "path": "./one.csv", "encoding": "cp1250"},
        {"benchmark": "b", "path": "other.csv"},
    ]
    model = Predictions(name="mine", files=files)
    assert (model.encoding_of(one), model.encoding_of(other)) == ("cp1250", None)
    with pytest.raises(UserError, match=r"files\[0\].encoding: 'polish' is not a known encoding"):
        Predictions(name="mine", files=[files[0] | {"encoding": "polish"}]).check()


def test_a_training_list_in_a_code_page_is_refused_since_it_could_hide_an_overlap():
    with pytest.raises(UserError, match="list, byte 7: not UTF-8"):
        TrainingList.read(saved("list", "a.png\nżółty.png\n".encode("cp1250")))


def test_an_evaluator_reads_a_file_of_predictions_in_its_encoding():
    evaluator = refeval.Evaluator("custom", source=saved("mine", [POLISH]), encoding="cp1250")
    evaluator.update_all(saved("given.csv", as_table([ANSWER]).encode("cp1250")))
    assert evaluator.compute().metrics["IoU"] == 0.5


@pytest.mark.parametrize("name", ["polish", "base64", "undefined"])
def test_an_unknown_encoding_is_named(name):
    with pytest.raises(UserError, match=f"'{name}' is not a known encoding"):
        scored([POLISH], [ANSWER], encoding=name)
    with pytest.raises(UserError, match=f"encoding: '{name}' is not a known encoding"):
        refeval.Evaluator("demo", encoding=name)


def test_a_config_in_a_code_page_is_refused():
    with pytest.raises(UserError, match=r"my.yaml, line 1: not UTF-8"):
        load_config([saved("my.yaml", "models: [{name: żółty, backend: baseline}]".encode("cp1250"))], {})


def test_an_unset_encoding_is_not_among_the_settings():
    split = Split(benchmark_entry("demo"), "test", "bbox_rec", "default")
    assert split.settings()["entry"] == {"name": "demo"}
