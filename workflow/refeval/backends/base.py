"""What a backend is. Its fields are its config keys, and an instance is one entry of `models`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from refeval.backends.family_checks import (
    ASKING_FIELDS,
    check_frame_fields,
    check_pixel_limits,
    fields_in,
    refuse,
)
from refeval.benchmarks.entry import TASK_LIST
from refeval.benchmarks.split import Split
from refeval.core import journal_keys
from refeval.core.ablations import Ablation
from refeval.core.config_keys import NOT_A_KEY, ConfigError, about, key, values_of
from refeval.core.limits import IMAGE_PIXELS
from refeval.core.locations import ANSWERS
from refeval.core.names import slug
from refeval.core.protocols import PROTOCOLS
from refeval.core.tasks import GROUNDING_TASKS, TASKS
from refeval.families import DEFAULT_FAMILY, PIXEL_LIMITS, Family, family_over, resizes_as_qwen, within_limits

if TYPE_CHECKING:
    from refeval.backends.job import InferenceJob, OnAnswer
    from refeval.core.records import Answer, Request, Sample

FILL_BOXES = "box"  # the segmenter that needs no model


def absolute_folders(**keys: str | None) -> dict[str, Any]:
    """Of these config keys, those that name a folder, each with its absolute path."""
    return {
        name: str(Path(value).absolute()) for name, value in keys.items() if value and Path(value).is_dir()
    }


class Checkpoint(NamedTuple):
    """A local model's weights: a hub name or a folder."""

    model: str
    revision: str | None
    adapter: str | None = None  # loaded on top of the model

    @property
    def name(self) -> str:
        """What its identity is recorded under. Many adapters may share one model."""
        return self.adapter or self.model

    @property
    def local_folders(self) -> list[Path]:
        return [Path(name) for name in (self.model, self.adapter) if name and Path(name).is_dir()]

    @property
    def wildcard(self) -> str:
        revision = f"@{self.revision}" if self.revision else ""
        return slug(self.model + revision + (f" with {self.adapter}" if self.adapter else ""))


class Resources(NamedTuple):
    """What an inference job asks of a cluster."""

    mem_mb: int = 2000
    minutes: int = 720  # at most; a job with few requests asks for less
    threads: int = 1
    gpus: int = 0
    mem_is_stated: bool = False  # by the user, so it is not worked out from the weights
    seconds_a_request: float = 10  # a generous guess, from which the time is worked out


@dataclass(frozen=True, kw_only=True)
class Description:
    """What a server says about a model."""

    weights: str | None = None  # such as their folder or digest. Another text means other weights.
    names: tuple[str, ...] = ()  # its other names and folders, which may tell its family
    context: int | None = None


@dataclass(frozen=True, kw_only=True)
class Identity:
    """What the stage `identify` has found out about a model. The entry's own keys come before it."""

    family: str | None = None
    family_source: str | None = None  # in words that follow "from"
    # Limits that the model's side applies. They change how an answer is read, and never what is sent.
    min_pixels: int | None = None
    max_pixels: int | None = None
    limits_source: str | None = None
    revision: str | None = None  # None for the first weights that answered under the entry's `model`
    context: int | None = None  # in tokens, for a prompt and its answer together


@dataclass(frozen=True, kw_only=True)
class Backend:
    """The keys of every model. A subclass of this class itself gets its answers without any request."""

    backend: ClassVar[str]  # its name in a config
    writes_text: ClassVar[bool] = False  # so a family says what its coordinates mean
    writes_pixels: ClassVar[bool] = False  # for certain, so no other coordinate format is tried
    is_baseline: ClassVar[bool] = False  # its low score is no cause for a warning
    is_sent_images: ClassVar[bool] = False
    gives_shapes_as_sent: ClassVar[bool] = False  # its boxes, points and masks are of the image that it got
    default_min_score: ClassVar[float | None] = None

    name: str = key("The label in results.", minLength=1)
    model: str = key(
        "The served name (openai); a hub name or folder (transformers, detector, or with `serve`); "
        "`module:function` (python); `whole-image`, the default, or `absent` (baseline).",
        "",
        format="path",
        minLength=1,
    )
    family: str | Mapping[str, Any] | None = key(
        "Prompt and coordinates: a name, or a mapping of `base` and the fields to override. By default "
        "found from `model`, its server, its files or a probe.",
        None,
        see="families.md",
    )
    read_as: str | Mapping[str, Any] | None = key(
        "Reads coordinates as this family does and keeps the prompt, so no request is repeated.", None
    )
    revision: str | None = key(
        "A hub revision, or any word that tells checkpoints apart. Under a new one, all requests are new. "
        "Two entries that ask the same of different URLs need one.",
        None,
    )
    tasks: Sequence[str] = key(
        "Limits the model to these tasks. By default, all that it can do.", (), **TASK_LIST
    )
    min_score: float | None = key(
        "Where any number of targets may be right, boxes under this confidence are dropped. By default 0.7 "
        "on gRefCOCO, else 0.1 for a detector.",
        None,
        minimum=0,
        maximum=1,
    )
    segmenter: str | None = key(
        "Turns boxes or points into masks. A SAM or SAM 2 hub name or folder, or `box` to fill boxes in.",
        None,
        see="models.md#masks-from-boxes-or-points",
        format="path",
        minLength=1,
    )
    device: str = key(
        "Where a local model or the segmenter runs: `cpu`, `mps`, `cuda` or `cuda:1`. `auto` takes CUDA, "
        "else MPS, else the CPU.",
        "auto",
        affects="delivery",
        pattern="^(auto|cpu|mps|cuda(:[0-9]+)?)$",
        examples=["auto", "cpu", "mps", "cuda", "cuda:1"],
    )
    series: str | None = key(
        "The training run that the model is a checkpoint of, and its line in the report's history chart. It "
        "needs `version` or `date`.",
        None,
        see="report.md#history",
        affects="report",
    )
    version: str | None = key("Its place in the series, such as a training step.", None, affects="report")
    date: str | None = key(
        "Its place in the series, as YYYY-MM-DD.",
        None,
        affects="report",
        format="date",
        examples=["2026-03-31"],
    )
    published: str | None = key(
        "The row of the published scores to set beside it. Matched by name where left out.",
        None,
        affects="report",
    )

    variants: Mapping[str, Any] = key(
        "Models of their own, named `name:variant`, each with keys that override the entry's. Only they run.",
        {},
        see="runs.md#variants-and-repeats",
        additionalProperties={"type": ["object", "null"]},
    )

    found: Identity = field(default=Identity(), metadata=NOT_A_KEY)

    def values(self) -> dict[str, Any]:
        """The entry as a config would state it, defaults included."""
        return {"name": self.name, "backend": self.backend, **values_of(self)}

    def check(self) -> None:
        """Raise ConfigError for a mistake that the schema cannot see. A subclass calls this one too."""
        if self.series and not (self.version or self.date):
            raise ConfigError(["series"], "needs a `version` or a `date` beside it.")
        with about("family"):
            check_frame_fields(self.family, self.prompt_family, is_sent_images=self.is_sent_images)
            if not self.writes_text:
                refuse(self.family, ASKING_FIELDS, "the model is not sent a family's prompt")
        with about("read_as"):
            check_frame_fields(self.read_as, self.coordinate_family, is_sent_images=False)
            refuse(self.read_as, ASKING_FIELDS, "only `family` says how to ask")
        for task in sorted(set(self.tasks).difference(self.possible_tasks)):
            remedy = "Name a `segmenter`." if task == "mask" else "Remove it."
            raise ConfigError(["tasks"], f"backend {self.backend} cannot do {task}. {remedy}")

    def check_under(self, protocol: str) -> None:
        """Raise ConfigError for a key that this protocol would pass over."""

    def absolute_paths(self) -> dict[str, Any]:
        """The keys that name local files, spelled for a run in another folder."""
        return absolute_folders(segmenter=self.segmenter)

    @property
    def possible_tasks(self) -> tuple[str, ...]:
        return tuple(TASKS)

    def takes(self, task: str) -> bool:
        return task in (self.tasks or self.possible_tasks)

    def assignments(self, splits: Sequence[Split]) -> list[tuple[Split, Path | None]]:
        """The splits that the model runs on, each with the predictions file that answers it, if any."""
        return [(split, None) for split in splits if self.takes(split.task) and not split.is_imported_only]

    def direct_answer(self, sample: "Sample", task: str) -> "Answer":
        """The answer of a backend that has neither requests nor files."""
        raise NotImplementedError(f"backend {self.backend} gives no answer without a request")

    @property
    def guessed_family(self) -> str | None:
        return None

    @property
    def pixel_limits(self) -> dict[str, Any]:
        """`min_pixels` and `max_pixels` as the model's processor is given them. They decide the frame."""
        return {}

    @property
    def stated_limits(self) -> dict[str, int]:
        """`min_pixels` and `max_pixels` as the entry states them for the image that is sent."""
        return {}

    @cached_property
    def _named_family(self) -> Family:
        return family_over(self.guessed_family or DEFAULT_FAMILY, self.family, **self.pixel_limits)

    @cached_property
    def prompt_family(self) -> Family:
        family, limits = self._named_family, self.stated_limits
        # Below the family's lowest size, the model's side enlarges the image again.
        is_kept = limits.get("max_pixels", family.max_pixels) >= limits.get("min_pixels", family.min_pixels)
        return within_limits(family, limits) if limits and is_kept and resizes_as_qwen(family) else family

    @cached_property
    def coordinate_family(self) -> Family:
        """The family whose coordinate format the answers are read in."""
        family = self.prompt_family
        if self.read_as:
            return family_over(family.name, self.read_as, **self.pixel_limits)
        found = {name: value for name in PIXEL_LIMITS if (value := getattr(self.found, name))}
        return within_limits(family, found) if found and resizes_as_qwen(family) else family

    def resizing_family(self, task: str, protocol: str) -> Family | None:
        """The family whose pixel limits are applied to an image before it is sent."""
        return None

    def segments(self, task: str) -> bool:
        return task == "mask" and bool(self.segmenter)

    def own_settings(self, protocol: str) -> dict[str, Any]:
        """The backend's own keys that can change an answer. A new one must be empty by default."""
        return {}

    def answer_settings(self, protocol: str) -> dict[str, Any]:
        return journal_keys.model_settings(
            self.backend, self.model, self.revision, self.own_settings(protocol)
        )

    def method(self, protocol: str) -> str:
        """What was done, as the start of a sentence in the methods paragraph."""
        revision = f", revision {self.revision}" if self.revision else ""
        return f"{self.name} ({self.model or self.backend}{revision}) was run"


@dataclass(frozen=True, kw_only=True)
class RequestBackend(Backend):
    """A model that is given an image and a prompt. Its answers are journalled."""

    # Entries that differ only in these can be answered by one loaded model, or under one server's limits.
    request_keys: ClassVar[tuple[str, ...]] = (
        "prompt",
        "ablation",
        "zoom",
        "strategy",
        *PIXEL_LIMITS,
        "repeats",
        "price",
    )
    is_sent_images: ClassVar[bool] = True
    gives_shapes_as_sent: ClassVar[bool] = True
    takes_follow_ups: ClassVar[bool] = False  # it sends a request's `follow_ups` as further turns
    takes_more_room: ClassVar[bool] = False  # it heeds a request's `max_tokens`

    prompt: str | Mapping[str, str] | None = key(
        "Replaces the family's prompt. One text with `{expression}` for the grounding tasks, or a mapping "
        "from task to text.",
        None,
        additionalProperties=False,
        properties={task: {"type": "string"} for task in TASKS},
    )
    max_pixels: int | None = key(
        "An image of more pixels is shrunk to this many before it is sent.",
        None,
        see="families.md#the-images-size",
        minimum=1,
        maximum=10**10,
    )
    min_pixels: int | None = key(
        "An image of fewer pixels is enlarged to this many before it is sent.",
        None,
        minimum=1,
        maximum=IMAGE_PIXELS,
    )

    ablation: Ablation | None = key(
        "Shuffles the expression's words, leaves it out, or sends a grey image. The samples stay the same.",
        None,
        see="recipes.md#see-whether-it-reads-the-expression",
    )
    zoom: float | Mapping[str, Any] | None = key(
        "Asks again on a crop around the answer. The crop's share of each side, such as 0.5, or a mapping of "
        "`ratio` or `size`, `border`, `enlarge`, `depth` and `min_side`.",
        None,
        see="runs.md#zoom-in",
        exclusiveMinimum=0,
        exclusiveMaximum=1,
    )
    strategy: str | Mapping[str, Any] | None = key(
        "A plugin's way of asking more than once: its name, or a mapping of `name` and its keys.",
        None,
        see="extending.md",
    )
    repeats: int = key("Independent draws of each answer. Scores are their mean.", 1, minimum=1, maximum=100)
    redo: Sequence[str] = key(
        "Stored answers of these kinds are requested again, each time that the config runs.",
        (),
        see="runs.md#thinking-models",
        affects="report",
        uniqueItems=True,
        items={"type": "string", "enum": ["empty", "cut-off"]},
    )
    spot_check: int = key(
        "The most stored requests that a command asks again, to see that the weights are still the same. "
        "0 trusts the stored answers, under any name or URL.",
        16,
        see="runs.md#other-weights-under-the-same-name",
        affects="report",
        ignored_elsewhere=True,
        minimum=0,
        maximum=256,
    )
    price: Mapping[str, float] = key(
        "What a million tokens cost, in any currency: `{input: 0.2, output: 0.6}`.",
        {},
        additionalProperties=False,
        required=["input", "output"],
        properties={side: {"type": "number", "minimum": 0} for side in ("input", "output")},
    )
    max_cost: float | None = key(
        "Stops the run before the stored answers of the entry and all its variants cost more than this. It "
        "needs `price`.",
        None,
        see="runs.md#before-paying",
        affects="report",
        minimum=0,
    )

    def answer(self, job: "InferenceJob", requests: Sequence["Request"], on_answer: "OnAnswer") -> None:
        """Call `on_answer` once for each request, as soon as there is an `Answer` with the request's key.

        A failure is an answer with an `error`. This is called only if the journal lacks an answer, so
        load the model, and import its libraries, here. A job may call it often: see `job.shared`.
        """
        raise NotImplementedError

    def check(self) -> None:
        super().check()
        if self.zoom is not None and self.strategy:
            raise ConfigError(["strategy"], "`zoom` is a strategy too. Keep one, or give each a variant.")
        if self.max_cost is not None and not self.price:
            raise ConfigError(
                ["max_cost"], "needs `price` beside it, as in `price: {input: 0.2, output: 0.6}`."
            )
        for task in GROUNDING_TASKS:
            if "{expression}" not in (self.own_prompt(task) or "{expression}"):
                raise ConfigError(["prompt"], "must hold {expression}, where the expression goes.")
        check_pixel_limits(self.family, self._named_family, self.stated_limits)

    def check_under(self, protocol: str) -> None:
        if PROTOCOLS[protocol].follows_tool and self.writes_text:
            reason = f"{protocol} has its own prompt and parser, which `prompt` and `read_as` change"
            with about("family"):
                refuse(self.family, set(fields_in(self.family)).difference(PIXEL_LIMITS), reason)

    @property
    def stated_limits(self) -> dict[str, int]:
        family = self._named_family
        # For a function that writes its own prompt, a resized frame says what it does to the image itself.
        only_reads = family.frame == "resized" and not self.writes_text
        in_family = {name: getattr(family, name) for name in fields_in(self.family) if name in PIXEL_LIMITS}
        own = {name: value for name in PIXEL_LIMITS if (value := getattr(self, name))}
        return own if only_reads else in_family | own

    def resizing_family(self, task: str, protocol: str) -> Family | None:
        return within_limits(self.prompt_family, self.stated_limits) if self.stated_limits else None

    @property
    def chosen_strategy(self) -> tuple[str, dict[str, Any]] | None:
        """The strategy's name, and its keys as they are stated."""
        if self.zoom is not None:
            return "zoom", dict(self.zoom) if isinstance(self.zoom, Mapping) else {"ratio": self.zoom}
        if isinstance(self.strategy, Mapping):
            return str(self.strategy.get("name")), {k: v for k, v in self.strategy.items() if k != "name"}
        return (self.strategy, {}) if self.strategy else None

    def cost(self, prompt_tokens: float, completion_tokens: float) -> float | None:
        if not self.price:
            return None
        return (prompt_tokens * self.price["input"] + completion_tokens * self.price["output"]) / 1e6

    def engine(self) -> dict[str, Any]:
        """Keys that are equal for entries which can share a loaded model, or a server's connection."""
        apart = (*self.request_keys, "name", "family", "read_as", "tasks", "min_score", "segmenter")
        values = {"backend": self.backend, **values_of(self, "results", "delivery")}
        return {name: value for name, value in values.items() if name not in apart}

    @property
    def stops_when_cut_off(self) -> bool:
        """Whether a run ends early if nearly all of its first answers are cut off or empty."""
        return False

    @property
    def states_token_limit(self) -> bool:
        """Whether the limit on an answer's length is the user's own, and so is kept."""
        return False

    @property
    def gets_more_room(self) -> bool:
        return self.takes_more_room and not self.states_token_limit

    def sampling_options(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """What is sent beside a journal's settings, so that their temperature really samples."""
        return {}

    def own_prompt(self, task: str) -> str | None:
        if isinstance(self.prompt, str):
            return self.prompt if task in GROUNDING_TASKS else None
        return (self.prompt or {}).get(task)

    def requested_task(self, task: str) -> str:
        """A segmenter makes the mask, so the model before it is asked for boxes or points."""
        if not self.segments(task):
            return task
        return "bbox_rec" if self.prompt_family.gives_boxes else "point"

    def asks_full_resolution(self, protocol: str) -> bool:
        """Whether its provider must be asked not to shrink images."""
        return False

    def request_context(self, request: "Request") -> object:
        """All of a request, beyond its prompt and image, that the model is given. It enters the key."""
        return request.task

    def code_settings(self) -> dict[str, Any]:
        """Journal settings that are read from files, and so are not known from the entry alone."""
        return {}

    def weights_settings(self) -> dict[str, Any]:
        """The journal's settings that say which model answers, and not how."""
        return journal_keys.model_settings(self.backend, self.model, self.revision, self.code_settings())

    @property
    def record_path(self) -> Path:
        """In a project, the file of what has been found out about the model."""
        return ANSWERS / "models" / f"{journal_keys.folder_name(self.weights_settings())}.json"

    @property
    def label(self) -> tuple[str, str | None, str | None]:
        """The name, version and address under which it answers. None of them is in the journal's key."""
        return self.name, self.version or self.date, self.address

    def describe(self) -> Description:
        """Ask what the model says about itself. Raise UserError if it is off."""
        return Description()

    def weights_files_state(self) -> str | None:
        """For a model that is slow to start: a text that changes with the files that it may load."""
        return None

    @property
    def is_hosted(self) -> bool:
        """Whether it is a service, whose answers are too noisy to tell its weights by."""
        return False

    @property
    def lacks_family(self) -> bool:
        """Whether it needs one that neither its entry nor its name gives."""
        return False

    @property
    def is_local(self) -> bool:
        """Whether the model runs on the job's own machine, under the rule `ask_local_model`."""
        return True

    @property
    def checkpoint(self) -> Checkpoint | None:
        """Weights to fetch beforehand. Their identity enters the journal's key."""
        return None

    @property
    def server_arguments(self) -> Sequence[str]:
        """The command line of a server that the job starts."""
        return ()

    @property
    def impatient(self) -> Self:
        """The entry with one retry at most and no wait for an outage, for a request that is optional."""
        return self

    @property
    def address(self) -> str | None:
        """Where a remote model answers. It is no part of the journal's key."""
        return None

    @property
    def resources(self) -> Resources:
        return Resources(mem_mb=32000, threads=6, gpus=int(self.device.startswith(("cuda", "auto"))))

    def most_shards(self, sharing: Sequence[Self]) -> int | None:
        """`sharing` holds the entries whose requests go through the same jobs, this one included."""
        return None

    def for_shard(self, sharing: Sequence[Self], shard: int, shards: int) -> Self:
        """The entry with this shard's share of any limits."""
        return self
