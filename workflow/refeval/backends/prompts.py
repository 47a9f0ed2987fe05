"""Choosing a request's prompt: the entry's own, the protocol's, the benchmark's or the family's."""

from dataclasses import replace

from refeval.backends.base import RequestBackend
from refeval.benchmarks.base import ANY_FAMILY, TaskSetup
from refeval.core.ablations import ablated_texts, can_ablate
from refeval.core.digests import digest_of
from refeval.core.errors import UserError
from refeval.core.geometry import Size
from refeval.core.protocols import PROTOCOLS
from refeval.core.tasks import TASKS
from refeval.families import Prompt, Targets, family_prompt, framing, get_family, placeholders

_DESCRIBE = (
    "Name the object inside the red {mark} with a short phrase that tells it apart from "
    "the rest of the picture. Answer with the phrase only."
)
PLAIN_SETUP = TaskSetup()


def _chosen(
    model: RequestBackend, task: str, protocol_name: str, setup: TaskSetup, targets: Targets
) -> Prompt:
    protocol = PROTOCOLS[protocol_name]
    family, requested = model.prompt_family, model.requested_task(task)
    own = model.own_prompt(requested)
    follows_family = model.writes_text and not protocol.follows_tool
    image_first = family.image_first if follows_family else not protocol.evalscope_style
    if TASKS[requested].is_caption:
        caption = own or protocol.caption_prompt or _DESCRIBE.format(mark=TASKS[requested].mark)
        return Prompt(caption, image_first=image_first)
    if model.writes_text and (prescribed := setup.tool_prompts.get(protocol_name)):
        return replace(prescribed, text=own or prescribed.text)
    if own is None and not follows_family:
        own = protocol.box_prompt if model.writes_text else "{expression}"
    if not follows_family:
        return Prompt(own or family_prompt(family, requested, targets).text, image_first=image_first)
    if own:
        return replace(framing(family), text=own)
    # A benchmark's prompt for a mask does not ask for the box that a segmenter needs.
    official = setup.official_prompts if protocol.follows_authors and requested == task else {}
    if not family.has_own_prompts and (prompt := official.get(family.name, official.get(ANY_FAMILY))):
        return prompt
    return family_prompt(family, requested, targets, instructions=setup.instructions, screens=setup.screens)


class Prompter:
    """Writes a run's prompts. The choice rests on the split as a whole, never on a sample's truth."""

    def __init__(
        self,
        model: RequestBackend,
        task: str,
        protocol: str,
        *,
        multi_target: bool,
        setup: TaskSetup = PLAIN_SETUP,
        seed: int = 0,
    ) -> None:
        if not can_ablate(model.ablation, task):
            raise UserError(f"ablation: {model.ablation} needs an expression, and the task {task} has none.")
        self._ablation, self._seed = model.ablation, seed
        targets: Targets = "any" if multi_target else "one"
        if setup.targets == "one_or_none":
            targets = "one_or_none"
        self._templates = _chosen(model, task, protocol, setup, targets)
        self._is_caption = TASKS[task].is_caption
        self._ignores_family = PROTOCOLS[protocol].follows_tool or not model.writes_text
        self._family = model.prompt_family
        self._restate = setup.restate
        lists_classes = task == "detect" and model.writes_text
        self._class_separator = self._family.class_separator if lists_classes else ", "
        # A benchmark's authors state places in pixels to every model, and a function is given pixels too.
        in_pixels = self._ignores_family or PROTOCOLS[protocol].follows_authors
        is_kept = not in_pixels or self._family.scale == "pixel"
        self._stated_as = self._family if is_kept else get_family("generic-pixel")
        # The entry's system message is one of its settings, and takes the place of the family's.
        self._own_system: str | None = getattr(model, "system_prompt", None)
        if self._own_system is not None:
            self._templates = replace(self._templates, system=None)

    def message(self, expression: str, size: Size, instruction: str | None = None) -> Prompt:
        """All the text of a request. `size` is that of the image that is sent."""
        if self._is_caption:
            return self._templates
        if self._restate and instruction:
            expression, instruction = self._restate(expression, instruction, size, self._stated_as)
        expression, wording = ablated_texts(self._ablation, expression, instruction or "", self._seed)
        return self._filled(expression, size, **({"instruction": wording} if instruction else {}))

    def _filled(self, expression: str, size: Size, **extra: str) -> Prompt:
        expression = expression.replace(", ", self._class_separator)
        return self._templates.filled(**placeholders(self._family, size), expression=expression, **extra)

    @property
    def example(self) -> Prompt:
        """The prompt for signatures and methods, filled in for a 640x480 image."""
        return self._templates if self._is_caption else self._filled("{expression}", (640, 480))

    @property
    def template(self) -> str:
        """All that the family or benchmark has the model read, for showing."""
        example = self.example
        user = f"{example.leading_text}\n[image]\n{example.text}" if example.leading_text else example.text
        return f"[system]\n{example.system}\n\n[user]\n{user}" if example.system else user

    @property
    def digest(self) -> str:
        """For signatures: a digest of the template, and of what else the model reads."""
        example = self.example
        image_first = self._family.image_first if self._ignores_family else example.image_first
        leading = [example.leading_text] if example.leading_text else []
        return digest_of([example.text, example.system or self._own_system, image_first, *leading], 8)
