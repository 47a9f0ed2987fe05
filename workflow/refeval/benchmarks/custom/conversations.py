"""Training files of conversations: LLaVA's and ShareGPT's `conversations`, and ms-swift's `messages`."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from refeval.benchmarks.conventions import Convention
from refeval.benchmarks.custom.annotations import Annotation, boxes_in, groups_of, listed_boxes, plain_words
from refeval.benchmarks.custom.columns import ColumnFinder
from refeval.benchmarks.questions import Questions
from refeval.core.errors import UserError, check_choice, excerpt, first_few
from refeval.core.geometry import Box
from refeval.files.numbers import to_id
from refeval.files.rows import Row
from refeval.files.shapes import stated_size, structured, to_boxes

_TURNS = ("conversations", "messages")
_ROLES = {"human": "user", "user": "user", "gpt": "assistant", "assistant": "assistant"}
_OTHER_ROLES = (
    "system",
    "developer",
    "tool",
    "tool_call",
    "tool_response",
    "function",
    "function_call",
    "observation",
)
_REF, _BOX = "<ref-object>", "<bbox>"
_PLACEHOLDERS = re.compile(f"{_REF}|{_BOX}")
_IMAGE_TAG = re.compile(r"<img>(.*?)</img>")

Exchange = tuple[str, tuple[Box, ...] | None]  # an expression, and its boxes if the answer is of that kind


def is_conversation(row: Row, stated: Mapping[str, Any]) -> bool:
    has_turns = any(name in row.fields for name in _TURNS)
    return has_turns and "expression" not in row.fields and "expression" not in stated


def _text(content: Any, images: list[Any]) -> str:
    """Text, a list of parts, or, as VLM-R1 allows, the answer's own JSON."""
    if (
        isinstance(content, list)
        and content
        and all(isinstance(part, dict) and "type" in part for part in content)
    ):
        images += [part["image"] for part in content if part.get("image")]
        return " ".join(str(part["text"]) for part in content if part.get("text"))
    text = content if isinstance(content, str) else json.dumps(content, default=str)
    images += _IMAGE_TAG.findall(text)
    return text


def _turns(row: Row, images: list[Any]) -> Iterator[tuple[str | None, str]]:
    name = next(name for name in _TURNS if name in row.fields)
    turns = structured(row.required(name))
    if not (isinstance(turns, list) and all(isinstance(turn, dict) for turn in turns)):
        raise UserError(f"`{name}` must be a list of turns, not {excerpt(turns)}.")
    for written in turns:
        turn = {str(key).strip().lower(): value for key, value in written.items()}
        role = str(turn.get("from") or turn.get("role")).strip().lower()
        check_choice("a turn's role", role, (*_ROLES, *_OTHER_ROLES))
        yield _ROLES.get(role), _text(turn.get("value") or turn.get("content") or "", images)


class _Objects:
    """ms-swift's `objects`, which fill the placeholders in their order."""

    def __init__(self, value: Any) -> None:
        if not isinstance(value, dict):
            raise UserError("the turns have placeholders, so `objects` must hold the lists `ref` and `bbox`.")
        refs = value.get("ref") or []
        self.refs = [str(ref) for ref in (refs if isinstance(refs, list) else [refs])]
        self.boxes = list(to_boxes(structured(value.get("bbox")) or []))
        self.is_normalised = value.get("bbox_type") == "norm1"

    def take(self, text: str) -> list[tuple[str | None, list[Box]]]:
        """Each ref of the text with the boxes after it. Those before any ref come first, under None."""
        found: list[tuple[str | None, list[Box]]] = [(None, [])]
        try:
            for placeholder in _PLACEHOLDERS.findall(text):
                if placeholder == _REF:
                    found.append((self.refs.pop(0), []))
                else:
                    found[-1][1].append(self.boxes.pop(0))
        except IndexError:
            raise UserError("the turns have more placeholders than `objects` has entries.") from None
        return found


@dataclass
class Conversations:
    stated: Mapping[str, Any]  # the entry's `columns`
    questions: Questions
    _skipped: list[str] = field(default_factory=list)
    _ids: set[str] = field(default_factory=set)

    def _with_objects(self, question: str, answer: str, objects: _Objects) -> list[Exchange]:
        asked, answered = objects.take(question), objects.take(answer)
        boxes = tuple(box for _, found in answered for box in found)
        if _BOX in question:
            return [(question, None)]  # it asks for a caption
        if len(asked) == 2:
            return [(asked[1][0] or "", boxes or boxes_in(answer))]
        if named := [(ref, tuple(found)) for ref, found in answered[1:] if ref and found]:
            return list(named)
        return [
            (self.questions.expression(question), boxes) if boxes and len(asked) == 1 else (question, None)
        ]

    def _written_out(self, question: str, answer: str) -> Exchange:
        """An exchange whose boxes stand in its text. A question that holds a box asks for a caption."""
        boxes = boxes_in(answer)
        if boxes is None or boxes_in(question) or _is_small_talk(question, boxes):
            return question, None
        return self.questions.expression(question), boxes

    def _exchanges(self, turns: list[tuple[str | None, str]], objects: _Objects | None) -> Iterator[Exchange]:
        question = None
        for role, text in turns:
            if role == "assistant" and question is not None:
                if objects and _PLACEHOLDERS.search(question + text):
                    yield from self._with_objects(question, text, objects)
                else:
                    yield self._written_out(question, text)
            question = text if role == "user" else None
        if objects and objects.boxes:
            raise UserError("`objects` has more boxes than the turns have placeholders.")

    def _own_id(self, row: Row, column: str) -> str | None:
        """LLaVA's files give the conversations of one image one id."""
        if not row.has(column):
            return None
        written = own = to_id(row.fields[column])
        count = 1
        while own in self._ids:
            count += 1
            own = f"{written}#{count}"
        self._ids.add(own)
        return own

    def read(self, row: Row) -> Iterator[Annotation]:
        finder = ColumnFinder(row.fields, self.stated)
        images: list[Any] = []
        turns = list(_turns(row, images))
        has_placeholders = any(_PLACEHOLDERS.search(text) for _, text in turns) and "objects" in row.fields
        objects = _Objects(structured(row.fields["objects"])) if has_placeholders else None
        exchanges = list(self._exchanges(turns, objects))
        if turns and turns[-1][0] == "user" and (column := finder.find("box")):
            # A file for reinforcement learning has no answer, but a `solution`.
            exchanges.append((self.questions.expression(turns[-1][1]), listed_boxes(row.fields.get(column))))
        grounded = [(expression, boxes) for expression, boxes in exchanges if boxes is not None]
        self._skipped += [row.position] * (max(1, len(exchanges)) - len(grounded))
        row_id = self._own_id(row, finder.find("id") or "id")
        for number, (expression, boxes) in enumerate(grounded):
            yield Annotation(
                place=row.place,
                position=row.position,
                id=f"{row_id}:{number}" if row_id and len(grounded) > 1 else row_id,
                image=images if images and not finder.find("image") else row.required(finder.need("image")),
                size=stated_size(row, finder.find("width") or "width", finder.find("height") or "height"),
                expression=plain_words(expression),
                boxes=boxes,
                groups=groups_of(row, finder.groups()),
                implied=Convention(scale=1) if objects and objects.is_normalised else None,
            )

    def warnings(self) -> list[str]:
        if not self._skipped:
            return []
        places = first_few(list(dict.fromkeys(self._skipped)))
        return [
            f"{len(self._skipped):,} of its exchanges are left out, since they ask for no box ({places})."
        ]


def _is_small_talk(question: str, boxes: tuple[Box, ...]) -> bool:
    """`No, there is none` answers `Is there a cat?` too, so only a request for a box can have no target."""
    return not boxes and not re.search(r"box|locat|find|detect|ground|<ref>", question, re.IGNORECASE)
