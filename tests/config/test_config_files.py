"""A config as people type and save it: read as meant, or refused with its file, line and a hint."""

import json
from pathlib import Path

import pytest

from refeval.config.loading import load_config
from refeval.core.errors import UserError
from support.own_files import CUP, saved
from support.project import Project
from support.saved_as import ANY_TEXT

CONFIG = """\
# Première évaluation
models:
  - name: café
    backend: openai
    model: served
    api_url: http://localhost:8000/v1
    concurrency: 16
benchmarks:
  - name: demo
    tasks: [bbox_rec]
seed: 3
"""
SERVED = {"name": "café", "backend": "openai", "model": "served", "api_url": "http://localhost:8000/v1"}
VALUES = {
    "models": [SERVED | {"concurrency": 16}],
    "benchmarks": [{"name": "demo", "tasks": ["bbox_rec"]}],
    "seed": 3,
}
SECRET = "sk-Live1234567890abcdef"
LINE_7 = "concurrency: 16"


def loaded(content, **overrides):
    return load_config([saved("my.yaml", content)], overrides)


def refusal(content, **overrides):
    with pytest.raises(UserError) as caught:
        loaded(content, **overrides)
    return str(caught.value)


@pytest.mark.parametrize("form", ANY_TEXT)
def test_however_it_is_saved(form):
    assert loaded(ANY_TEXT[form](CONFIG)) == VALUES


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        ("    ", "\t\t"),
        ("  ", "\u00a0\u00a0"),
        (": ", ":\u00a0"),
        ("16", '"16"'),
        ("16", "16.0"),
        ("models:", "Models:"),
        ("backend: openai", "Backend: OpenAI"),
        ("[bbox_rec]", "bbox_rec"),
        ("seed: 3", "seed: 3\nprotocol:"),
        (CONFIG, json.dumps(VALUES, indent="\t")),
    ],
)
def test_however_it_is_typed(clean, typed):
    assert loaded(CONFIG.replace(clean, typed)) == VALUES


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("revision: 0123", "0123"),
        ("version: 1.10", "1.10"),
        ("revision: no", "no"),
        ("revision: true", "true"),
        ("version: 12:30", "12:30"),
        ("system_prompt: Yes", "Yes"),
        ("retries: 010", 10),
        ("requests_per_minute: 1_000", 1000),
        ("allow_cut_off: On", True),
        ("extra_body: {a: {version: 1, b: 0.50}}", {"a": {"version": 1, "b": 0.5}}),
        ("variants: {on: {<<: {revision: 1.10}}}", {"on": {"revision": "1.10"}}),
        ("timeout: 1e3", 1000),
        ('system_prompt: "\\ud83d\\ude00"', "😀"),
        *(
            (f"date: {day}", "2026-03-04")
            for day in ("2026-03-04", "2026/3/4", "4 Mar 2026", "March 4, 2026")
        ),
    ],
)
def test_yaml_does_not_change_what_was_meant(line, value):
    assert loaded(CONFIG.replace(LINE_7, line))["models"][0][line.partition(":")[0]] == value


def test_a_split_named_by_a_number_and_a_path_from_home(monkeypatch):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    saved("007.jsonl", [CUP])
    (entry,) = loaded(CONFIG.replace("name: demo", "name: custom\n    source: ~/\n    splits: [007]"))[
        "benchmarks"
    ]
    assert (Path(entry["source"]), entry["splits"]) == (Path.cwd(), ["007"])


@pytest.mark.parametrize(
    ("clean", "typed", "message"),
    [
        ("models:", "model:", "line 2: model: unknown key. Did you mean 'models'?"),
        ("backend:", "bakend:", "line 4: models[0].bakend: unknown key. Did you mean 'backend'?"),
        ("openai", "open-ai", "line 4: models[0].backend: 'open-ai' is not known. Did you mean 'openai'?"),
        ("    backend: openai\n", "", "line 3: models[0]: needs `backend`."),
        ("http://", "", "line 6: models[0].api_url: must be a URL such as"),
        ("16", "many", "line 7: models[0].concurrency: must be a whole number, not 'many'."),
        ("16", "0", "line 7: models[0].concurrency: must be 1 or more, not 0."),
        (
            LINE_7,
            "temperature: 1",
            "line 7: models[0].temperature: unknown key. It belongs under `generation`",
        ),
        (LINE_7, "limit: 10", "line 7: models[0].limit: unknown key. It belongs at the top level."),
        (
            LINE_7,
            "generation: {max_token: 9}",
            "line 7: models[0].generation.max_token: unknown key. Did you",
        ),
        (LINE_7, "generation: {top_p: .nan}", "line 7: not valid YAML: a number must be finite"),
        (
            LINE_7,
            "extra_body: {mm_processor_kwargs: 1}",
            "line 7: models[0].extra_body.mm_processor_kwargs: m",
        ),
        (LINE_7, "extra_body: {a: !!set {b}}", "line 7: not valid YAML: only texts, numbers, lists and map"),
        (LINE_7, "family: qwen25-vl", "line 7: models[0].family: "),
        (LINE_7, "prompt: Find it", "line 7: models[0].prompt: must hold {expression}"),
        (LINE_7, "prompt: {expression} is where?", "line 7: not valid YAML"),
        (LINE_7, "processor: {a: 1}", "line 7: models[0].processor: has no meaning for backend openai"),
        (LINE_7, "device: gpu", "line 7: models[0].device: 'gpu' is not valid. Write it like auto or cpu"),
        (
            LINE_7,
            "date: 04/03/2026",
            "line 7: models[0].date: '04/03/2026' is not valid. Write it like 2026-",
        ),
        (LINE_7, "date: 2026-13-01", "line 7: models[0].date: '2026-13-01' is not valid."),
        (LINE_7, "model: other", "line 7: not valid YAML: this key is given twice"),
        (LINE_7, "Model: other", "line 7: models[0].Model: unknown key. 'model' is there already."),
        (LINE_7, 'revision: "a\\0"', "line 7: not valid YAML: a backslash here spells no character"),
        (LINE_7, "revision: a\x1b", "line 7: it holds a control character"),
        ("demo", "refcocco", "line 9: benchmarks[0].name: 'refcocco' is not known. Did you mean 'refcoco'?"),
        ("tasks:", "task:", "line 10: benchmarks[0].task: unknown key. Did you mean 'tasks'?"),
        ("demo", "custom", "line 9: benchmarks[0]: a custom benchmark needs `source`"),
        (
            "[bbox_rec]",
            "[bbox-rec]",
            "line 10: benchmarks[0].tasks[0]: 'bbox-rec' is not known. Did you mean",
        ),
        ("[bbox_rec]", "[]", "line 10: benchmarks[0].tasks: must not be empty."),
        (
            "tasks: [bbox_rec]",
            "splits: [tset]",
            "line 10: benchmarks[0].splits: demo has no split 'tset'. Did",
        ),
        ("seed: 3", "limit: 2.5", "line 11: limit: must be a whole number, or a fraction under 1."),
        ("seed: 3", "seed: 3\nSeed: 4", "line 12: not valid YAML: this key is given twice"),
    ],
)
def test_a_mistake_is_named_with_its_line_and_a_hint(clean, typed, message):
    assert refusal(CONFIG.replace(clean, typed)).startswith(f"my.yaml, {message}")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "a config has keys at its top level"),
        ("seed: 1", "needs `models`."),
        (CONFIG.replace(LINE_7, "tasks: [point]"), "no model can do any of the benchmarks' tasks"),
    ],
)
def test_a_mistake_without_a_line_names_the_file(content, message):
    assert refusal(content).startswith(f"my.yaml: {message}")


def test_later_files_and_overrides_replace_whole_keys():
    first = saved("first.yaml", CONFIG + "limit: 5\nshards: 2")
    second = saved("second.yaml", "models: [{name: floor, backend: baseline}]\nlimit: null")
    floor = [{"name": "floor", "backend": "baseline"}]
    assert load_config([first, second], {"shards": "4"}) == VALUES | {"models": floor, "shards": 4}
    with pytest.raises(UserError, match=r"^first\.yaml, line 1: protocol: "):
        load_config([saved("first.yaml", "protocol: oficial\n" + CONFIG), second], {})
    assert refusal(CONFIG, seed="x") == "--config: seed: must be a whole number, not 'x'."


def test_two_servers_with_one_name_need_a_revision():
    def config(**keys):
        other = SERVED | {"name": "tuned", "api_url": "http://localhost:8001/v1", **keys}
        return json.dumps(VALUES | {"models": [SERVED, other]})

    assert "'café' and 'tuned' ask the same of different URLs" in refusal(config())
    assert refusal(config(concurrency=2)).endswith("Give each its own `revision`.")
    assert [model["name"] for model in loaded(config(revision="step-2"))["models"]] == ["café", "tuned"]


@pytest.mark.parametrize(
    "line",
    [
        "api_key: {}",
        "OPENAI_API_KEY: {}",
        "api_key_env: {}",
        "api_key_env: [{}]",
        "headers: {{Authorization: Bearer {}}}",
        "extra_body: {{api_key: {}}}",
        "extra_body: {{extra_headers: {{Authorization: Bearer {}}}}}",
        "generation: {{api-key: {}}}",
        "generation: [api_key: {}]",
        "prompt: {{api_key:{}}}",
        'api_key: "{}',
        "api_key: !!int {}",
        "api_url: http://localhost/v1?key={}",
        "api_url: http://me:{}@localhost/v1",
    ],
)
def test_a_key_is_refused_and_not_echoed(line):
    clean = f"api_url: {SERVED['api_url']}" if line.startswith("api_url") else LINE_7
    said = refusal(CONFIG.replace(clean, line.format(SECRET)))
    assert said.startswith("my.yaml")
    assert SECRET[3:12] not in said


def test_snakemake_shows_a_mistake_as_one_line():
    path = saved("my.yaml", CONFIG.replace(LINE_7, f"api_key: {SECRET}"))
    said = Project(Path.cwd()).snakemake("-n", "--configfile", path, fails=True).output
    assert (
        "Error: my.yaml, line 7: models[0].api_key: unknown key. Put the key in an environment"
        in said.replace(f"{Path.cwd()}/", "")
    )
    assert "Traceback" not in said
    assert SECRET not in said


@pytest.mark.parametrize(
    ("command", "form", "name"),
    [
        (["refeval", "run", "--configfile", "my.yaml"], "utf-16", "my.yaml"),
        (["refeval", "run", "--configfile", "my.yaml"], "bom", "my.yaml"),
        (["snakemake", "--configfile", "my.yaml"], "bom", "my.yaml"),
        (["snakemake"], "utf-16", "config/config.yaml"),
    ],
)
@pytest.mark.slow
def test_the_workflow_reads_a_config_from_windows(command, form, name):
    Path("config").mkdir()
    config = CONFIG.replace("name: demo", f"name: custom\n    source: {saved('café.jsonl', [CUP])}")
    saved(name, ANY_TEXT[form](config.replace("\n", "\r\n")))
    assert "suite=custom" in getattr(Project(Path.cwd()), command[0])(*command[1:], "-n").output


@pytest.mark.parametrize(
    "line", ["generation: {n: 4}", "extra_body: {n: 2}", "generation: {num_return_sequences: 3}"]
)
def test_several_answers_a_request_are_refused(line):
    assert "would be paid for, and only the first kept" in refusal(CONFIG.replace(LINE_7, line))


@pytest.mark.parametrize("option", ["n", "min_new_tokens", "min_tokens", "max_num_tokens"])
def test_a_real_option_is_no_typo(option):
    assert loaded(CONFIG.replace(LINE_7, f"generation: {{{option}: 1}}"))["models"][0]["generation"] == {
        option: 1
    }


def test_another_backends_tuning_keys_and_defaults_are_still_taken():
    floor = {"name": "floor", "backend": "baseline"}
    extras = {"concurrency": 4, "timeout": 9, "dtype": "float16", "batch_size": 2, "extra_body": {}}
    benchmarks = [{"name": "demo", "box_format": "xyxy"}]
    values = loaded(json.dumps({"models": [floor | extras], "benchmarks": benchmarks}))
    assert values == {"models": [floor], "benchmarks": [{"name": "demo"}]}


def test_a_scorer_must_exist_and_fit_a_task():
    with_scorer = CONFIG.replace("[bbox_rec]", "[bbox_rec]\n    scorer: SCORER")
    assert "line 11: benchmarks[0].scorer: 'box-set' is not known. Did you mean 'box-sets'?" in refusal(
        with_scorer.replace("SCORER", "box-set")
    )
    assert "masks scores only mask" in refusal(with_scorer.replace("SCORER", "masks"))


def test_a_device_map_may_be_a_mapping():
    local = {"name": "a", "backend": "transformers", "model": "a/b", "device_map": {"visual": 0, "lm": "cpu"}}
    assert loaded(json.dumps(VALUES | {"models": [local]}))["models"] == [local]


def test_values_stay_plain_and_in_their_order():
    """They enter journal keys and the ids of kept runs."""
    line = "generation: {stop: [a], top_p: 1.0, temperature: '0.50', top_k: null}\n    timeout: 9.0"
    (model,) = loaded(CONFIG.replace(LINE_7, line))["models"]
    assert repr(model["generation"]) == "{'stop': ['a'], 'top_p': 1, 'temperature': 0.5, 'top_k': None}"
    assert repr(model["timeout"]) == "9"
