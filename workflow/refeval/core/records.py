"""The records that pass between stages. Geometry is in pixels of the sample's image."""

from collections.abc import Callable
from typing import Literal, TypeVar, get_args

from msgspec import Struct, field

from refeval.core.geometry import Box, Point, Polygon, Size, Window

Status = Literal["ok", "abstained", "unparsed", "failed", "missing"]
STATUSES: tuple[Status, ...] = get_args(Status)
Part = TypeVar("Part")


class Rle(Struct, frozen=True, gc=False):
    """A compressed COCO run-length mask. `size` is height, then width."""

    size: tuple[int, int]
    counts: str


class Sample(Struct, kw_only=True, omit_defaults=True, gc=False):
    """One expression or region of an image, with its truth."""

    id: str
    image: str  # the image's name; the bootstrap resamples by it
    path: str | None = None
    url: str | None = None  # where to fetch the image when `path` is not there yet
    size: Size | None = None  # None where only the image can tell
    stretch: bool = False  # the image is to be resized to `size`
    upright: bool = False  # the truth refers to the image as its EXIF tag turns it
    expression: str = ""
    instruction: str | None = None  # the authors' whole wording of the row, for their own prompt
    object_id: str | None = None  # shared by the expressions of one object
    references: tuple[str, ...] = ()  # what a caption is compared with
    boxes: tuple[Box, ...] = ()
    mask: Rle | None = None  # all targets together
    target_masks: tuple[Rle, ...] = ()  # one a target
    outline: tuple[Polygon, ...] = ()
    ignore: Rle | None = None  # pixels that count for nothing; the target has none of them
    grey_mask: bytes | None = None  # the mask's image file, where a point earns its pixel's shade
    count: int | None = None  # the right count, or that of the points that a right answer has
    category: str | None = None  # its class or data set, for a mean over those
    absent: bool = False  # the expression matches nothing
    candidates: tuple[Box, ...] = ()
    inputs: tuple[str, ...] = ()  # for a step of a program: the ids of the steps that feed it
    groups: tuple[str, ...] = ()
    coco_ids: tuple[str, str] | None = None  # of its image and category in a COCO file, for COCO results
    # For detection, where a sample is an image.
    classes: tuple[str, ...] = ()  # all of its data set's, whichever the image shows
    class_ids: tuple[str, ...] = ()  # one a class, for COCO results
    labels: tuple[str, ...] = ()  # each box's class
    areas: tuple[float, ...] = ()  # of each box's object, which COCO's sizes go by
    crowds: tuple[tuple[str, Box], ...] = ()  # where a box of that class is neither right nor wrong
    annotation_zero: int | None = None  # the place of the box whose annotation has the id 0


class Conversion(Struct, frozen=True, gc=False):
    """How the image of a request is to be made from a stored one."""

    source: str
    source_key: str
    turn: bool
    encoding: str
    size: Size | None = None  # of the sample's image, for a window to be cut from it


class FollowUp(Struct, frozen=True, gc=False):
    """A further turn of a conversation."""

    answer: str  # what the model said to the message before
    message: str


class Request(Struct, kw_only=True, omit_defaults=True, gc=False):
    """All that a model is given for one sample."""

    id: str
    key: str  # a digest of the content; with the model's settings it names the answer
    task: str
    # Any number of targets may be right, none included. Each `name=` is the stored name, which must stay.
    multi_target: bool = field(default=False, name="many")
    prompt: str
    system: str | None = None  # the family's or benchmark's; an entry's own is among its settings instead
    leading_text: str | None = None  # opens the user's message
    classes: tuple[str, ...] = ()  # those to detect, which the prompt lists
    image_path: str = field(name="picture")  # the very file that is sent
    image_key: str = field(name="picture_key")
    size: Size  # of that file
    file_digest: str = ""  # of its bytes, as they were when the key was made
    conversion: Conversion | None = None  # of a large image, which the inference job makes
    window: Window | None = None  # the part of the sample's image that is sent
    original: Conversion | None = None  # how crops are made, where later requests may want some
    image_first: bool = True
    asks_logprobs: bool = False  # they change no answer, and so no key
    style: Literal["standard", "evalscope"] = "standard"  # how the image is wrapped for a server
    full_resolution: bool = False  # a provider that shrinks images by default is asked not to
    follow_ups: tuple[FollowUp, ...] = ()  # the turns after the one with the prompt and the image
    max_tokens: int | None = None  # in place of the settings' limit; 0 leaves it to the server

    def parts(self, image: Part, text: Callable[[str], Part]) -> list[Part]:
        """The user's message in its order, given a wire format's parts."""
        leading = [text(self.leading_text)] if self.leading_text else []
        prompt = text(self.prompt)
        return [*leading, image, prompt] if self.image_first else [*leading, prompt, image]

    def later_turns(self) -> list[tuple[str, str]]:
        """The role and the text of each message after the one with the image."""
        return [
            turn for each in self.follow_ups for turn in (("assistant", each.answer), ("user", each.message))
        ]


class Fit(Struct, frozen=True, order=True, gc=False):
    """The JPEG that was sent in place of an image that the server refused as too large."""

    size: Size
    quality: int


class Answer(Struct, kw_only=True, omit_defaults=True, gc=False):
    """What a model gave: text or geometry. The journal stores these, so fields may only be added."""

    key: str = ""
    text: str | None = None
    boxes: tuple[Box, ...] | None = None
    scores: tuple[float, ...] | None = None
    labels: tuple[str, ...] | None = None  # one a box
    points: tuple[Point, ...] | None = None
    mask: Rle | None = None
    polygons: tuple[Polygon, ...] | None = None
    absent: bool | None = None
    reasoning: str | None = None
    finish_reason: str | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    logprobs: tuple[float, ...] = ()  # of its first tokens, for a spot check
    seconds: float | None = None
    served_model: str | None = None
    dtype: str | None = None  # the precision that a local model ran in
    refused_options: tuple[str, ...] = ()  # the server would only answer without these
    url: str | None = None
    date: str | None = None
    redo: int = 0  # how many earlier answers to the request it replaces; they stay in the journal
    more_room: bool = False  # it was asked for with more tokens than the default limit
    full_context: int = 0  # the context's size in tokens, if that is what cut the answer off
    sampled: bool = False  # the checkpoint's own `top_k` and `top_p` were overridden
    fit: Fit | None = None
    replaced: bool = False  # in a sample's rounds: it was cut off or empty, and the next one is its retry
    error: str | None = None  # the request failed; such a record never enters the journal

    @property
    def is_cut_off(self) -> bool:
        return self.finish_reason in ("length", "max_tokens", "MAX_TOKENS")

    @property
    def is_empty(self) -> bool:
        shapes = (self.boxes, self.points, self.mask, self.polygons, self.absent)
        return not (self.text or "").strip() and all(shape is None for shape in shapes)


class Round(Struct, gc=False):
    """One request about a sample, and its answer."""

    request: Request | None  # None where the answer was made elsewhere
    answer: Answer | None  # None for a missing one


class Prediction(Struct, kw_only=True, omit_defaults=True, gc=False):
    """An answer as it was read."""

    id: str = ""
    status: Status
    boxes: tuple[Box, ...] = ()
    scores: tuple[float, ...] = ()  # empty, or one a box
    labels: tuple[str, ...] = ()  # in detection, one a box: its class, or as written where it names none
    points: tuple[Point, ...] = ()
    mask: Rle | None = None
    caption: str | None = None
    count: int | None = None
    text: str | None = None  # the raw answer, or the cause of a failure
    cut_off: bool = False
    full_context: bool = False  # that cut it off, and not `max_tokens`
    only_reasoning: bool = False  # the answer's text is empty, and its reasoning is not
    tokens: tuple[int, int] | None = None  # prompt, completion
    seconds: float | None = None


class Score(Struct, kw_only=True, omit_defaults=True, gc=False):
    """A metric's value on a group of samples."""

    group: str
    metric: str
    value: float
    ci_low: float | None
    ci_high: float | None
    n: int
    unit: str = ""  # empty for a value that is shown in percent
    sd: float | None = None  # of the draws of a repeated run, whose mean is `value`
    notes: tuple[str, ...] = ()  # its doubts, in the words of `core.notes`
