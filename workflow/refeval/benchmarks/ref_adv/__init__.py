"""Ref-Adv-s: hard expressions among distractors. It is the public part of Ref-Adv."""

from dataclasses import replace
from pathlib import Path

from refeval.benchmarks.base import (
    ANY_FAMILY,
    DEFAULT_PARTITION,
    Benchmark,
    Counts,
    PaperColumn,
    PredictionFormat,
    TaskSetup,
    group_columns,
)
from refeval.benchmarks.layouts import parquet_layout
from refeval.core.lazy import Lazy
from refeval.download.sources import FromHub
from refeval.families import Prompt
from refeval.parsing.official import OfficialParser

_PROMPT = Prompt(
    '<image>\nLocate every object that matches the description "{expression}" in the image. '
    "Report bbox coordinates in JSON format.",
    image_first=False,
)
_FOLLOW_UP = (
    "Your previous answer did not end with a valid JSON bbox output.\n"
    "Now output ONLY one complete JSON code block.\nUse this exact schema:\n"
    '```json\n{"bboxes": [[x1, y1, x2, y2]]}\n```\nDo not output any extra text.'
)
_PARSER = OfficialParser(
    parse=Lazy(f"{__name__}.evaluation:parse_json"),
    adjust=Lazy(f"{__name__}.evaluation:sort_and_clip"),
    follow_up=_FOLLOW_UP,
)
_EVALSCOPE_PARSER = replace(
    _PARSER,
    parse=Lazy(f"{__name__}.evaluation:parse_as_evalscope"),
    follow_up=_FOLLOW_UP.replace("\n", "\\n"),  # it sends a backslash and an n for each line break
)
_PAPER_COLUMNS = (
    *(PaperColumn(metric, metric=metric) for metric in ("ACC@0.5", "ACC@0.75", "ACC@0.9")),
    *group_columns(
        {"distractors:2-3": "2-3", "distractors:4-6": "4-6", "distractors:>=7": "7+"}, over="Distractors"
    ),
)

REF_ADV_S = Benchmark(
    name="ref-adv-s",
    title="Ref-Adv-s",
    citation="Ref-Adv, arXiv 2602.23898.",
    tasks={
        "bbox_rec": TaskSetup(
            scorer="precise-boxes",
            official_prompts={ANY_FAMILY: _PROMPT},
            official_parser=_PARSER,
            tool_prompts={"evalscope": _PROMPT},
            tool_parsers={"evalscope": _EVALSCOPE_PARSER},
        ),
        "point": TaskSetup(),
    },
    partitions={DEFAULT_PARTITION: {"test": Counts(1142)}},
    downloads={
        DEFAULT_PARTITION: FromHub(
            "dddraxxx/ref-adv-s", "e7a53e352b5885b8228fc6afa8645ab78e76d5f1", ("data/train-*.parquet",)
        )
    },
    layouts=(parquet_layout("ref-adv-s", Lazy(f"{__name__}.evaluation:read_ref_adv"), "train-*.parquet"),),
    prediction_format=PredictionFormat(
        column="pred_box_xyxy_first",
        id_column="row_idx",
        image_column="file_name",
        expression_column="normal_caption",
        truth_column="gt_bbox_xyxy",
        read=Lazy(f"{__name__}.evaluation:read_row"),
        write=Lazy(f"{__name__}.evaluation:write_row"),
    ),
    published=Path(__file__).with_name("published.toml"),
    paper_columns=_PAPER_COLUMNS,
)
