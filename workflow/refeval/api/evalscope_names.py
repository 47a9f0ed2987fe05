"""EvalScope's JSON arguments, as our config keys."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from refeval.core.errors import check_choice, within

_DATASET_KEYS = {"local_path": "source", "dataset_id": "source", "subset_list": "splits"}
_BOX_FORMATS = {"abs_xyxy": "generic-pixel", "norm_1000_xyxy": "qwen3-vl", "norm_1_xyxy": "generic-unit"}
_NOT_FOR_THE_MODEL = ("timeout", "retries", "extra_body")


def words(values: Sequence[str]) -> list[str]:
    """`val testA`, `val,testA` and `["val", "testA"]` are one list."""
    return [word for value in values for word in re.findall(r"""[^\s,\[\]"']+""", value)]


def benchmark_name(name: str) -> str:
    """EvalScope writes `screenspot_pro` and `ref_adv_s`."""
    from refeval.benchmarks import BENCHMARKS  # every command imports this module

    ours = name.replace("_", "-")
    return ours if ours in BENCHMARKS and name not in BENCHMARKS else name


def apply_dataset_args(entries: Sequence[dict[str, Any]], arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Put the arguments into their benchmarks' entries, and give those that are keys of the model."""
    by_name = {str(entry.get("name")): entry for entry in entries}
    model_keys: dict[str, Any] = {}
    with within("--dataset-args"):
        for written, given in arguments.items():
            name = benchmark_name(written)
            check_choice("data set", name, by_name)
            for key, value in given.items() if isinstance(given, dict) else [(str(given), None)]:
                check_choice("key", key, (*_DATASET_KEYS, "extra_params", "system_prompt"))
                if key == "extra_params":
                    for extra, mode in value.items() if isinstance(value, dict) else [(str(value), None)]:
                        check_choice("extra_params", extra, ["eval_mode", "pred_box_format"])
                        if extra == "eval_mode":
                            by_name[name]["tasks"] = [mode]
                        else:
                            check_choice(extra, str(mode), _BOX_FORMATS)
                            model_keys["read_as"] = _BOX_FORMATS[str(mode)]
                elif key == "system_prompt":
                    model_keys[key] = value
                else:
                    by_name[name][_DATASET_KEYS[key]] = value
    return model_keys


def generation_keys(generation: Mapping[str, Any]) -> dict[str, Any]:
    """EvalScope's generation config also holds what are keys of the entry here."""
    dropped = (*_NOT_FOR_THE_MODEL, "retry_interval", "stream")
    keys = {key: generation[key] for key in _NOT_FOR_THE_MODEL if key in generation}
    return keys | {"generation": {key: value for key, value in generation.items() if key not in dropped}}
