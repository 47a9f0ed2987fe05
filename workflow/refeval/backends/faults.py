"""What a server's error means. Providers disagree on statuses, so their words are in the table too."""

import re
from collections.abc import Container
from enum import Enum, auto
from typing import NamedTuple

THINKING_OFF = (
    "`extra_body: {chat_template_kwargs: {enable_thinking: false}}` (vLLM, SGLang; some templates call it "
    "`thinking`), `extra_body: {reasoning_effort: none}` (OpenAI, Gemini, Ollama), "
    "`extra_body: {enable_thinking: false}` (DashScope) or `extra_body: {thinking: {type: disabled}}` "
    "(Anthropic, Zhipu)"
)
MORE_CONTEXT = (
    "Raise the server's context (vLLM's --max-model-len, Ollama's OLLAMA_CONTEXT_LENGTH) "
    "or lower `max_pixels`"
)
FULL_CONTEXT = (
    "They ended before `max_tokens` was reached, so the context is full, or the server has its own limit. "
    f"{MORE_CONTEXT}, and run with `redo: [cut-off]`."
)
_ROOM_TO_THINK = 8192


def more_tokens(longest: int) -> str:
    """Advice for answers that were cut off, the longest of them after this many tokens."""
    return f"Give a higher limit, such as `max_tokens: {max(_ROOM_TO_THINK, 2 * longest)}`"


class Fault(Enum):
    # No request can succeed, so the job stops.
    WRONG_KEY = auto()
    WRONG_ADDRESS = auto()
    NO_QUOTA = auto()
    # The request is sent again.
    OUTDATED = auto()  # it held an option that has since been adapted to the server
    THROTTLED = auto()  # too many requests
    TIMED_OUT = auto()
    UNAVAILABLE = auto()  # the server is not there
    TEMPORARY = auto()  # the server's fault, or this request's
    # This request has failed. Others may not.
    REJECTED = auto()


class RequestError(Exception):
    """One try has failed. `kind` is the same for errors that need no second line in the log."""

    def __init__(self, fault: Fault, kind: str, cause: str, wait: float = 0) -> None:
        super().__init__(cause)
        self.fault, self.kind, self.wait = fault, kind, wait


class Contact(Enum):
    """When the server last answered."""

    NONE = auto()  # so the set-up may be wrong
    PAST = auto()
    RECENT = auto()  # so it is not down


class _Rule(NamedTuple):
    statuses: Container[int]
    words: str
    fault: Fault
    when: Contact | None = None


_CLIENT_ERRORS = range(400, 500)
_SERVER_ERRORS = range(500, 600)

# The first row that fits counts. Status 200 stands for an error that came in place of an answer.
_RULES = (
    # DashScope's limit on tokens a minute, which has the code and the words of OpenAI's empty balance.
    _Rule({429}, r"#token-limit|(?<!free )allocated quota exceeded", Fault.THROTTLED),
    # OpenAI: one request is larger than a whole minute's tokens.
    _Rule({429}, r"request too large", Fault.REJECTED),
    _Rule({402}, "", Fault.NO_QUOTA),
    _Rule({200, 429}, r"insufficient_quota", Fault.NO_QUOTA),  # OpenAI
    _Rule({429}, r"limit: 0\b", Fault.NO_QUOTA),  # Gemini: the model is not in this tier
    _Rule({400}, r"billing.hard.limit", Fault.NO_QUOTA),  # OpenAI
    # Anthropic
    _Rule({400}, r"credit balance is too low|reached your specified .{0,20}usage limit", Fault.NO_QUOTA),
    _Rule({400, 403}, r"arrearage|free ?tier.{0,40}exhausted", Fault.NO_QUOTA),  # DashScope
    _Rule({403, 429}, r"key limit exceeded|all available credits", Fault.NO_QUOTA),  # OpenRouter, xAI
    # Moonshot, Zhipu and SiliconFlow
    _Rule({200, 400, 403, 429}, r"insufficient balance|balance is insufficient|余额不足", Fault.NO_QUOTA),
    _Rule({429, 529}, "", Fault.THROTTLED),
    _Rule({200, 403, *_SERVER_ERRORS}, r"rate.?limit|too many requests|throttl", Fault.THROTTLED),
    _Rule({200, 503}, r"overloaded|server (is )?busy|queue is full", Fault.THROTTLED),  # Ollama, SGLang
    _Rule({503}, "", Fault.THROTTLED, when=Contact.RECENT),  # nginx's limits
    _Rule({403}, r"flagged|moderation", Fault.REJECTED),  # OpenRouter
    _Rule({401}, "", Fault.WRONG_KEY),
    _Rule({403}, "", Fault.WRONG_KEY, when=Contact.NONE),
    _Rule({408, 504, 524}, "", Fault.TIMED_OUT),
    _Rule({502, 503, 521, 522, 523}, "", Fault.UNAVAILABLE),  # from 520 up they are Cloudflare's
    _Rule({409, *_SERVER_ERRORS}, "", Fault.TEMPORARY),
    _Rule({404, 405, *range(300, 400)}, "", Fault.WRONG_ADDRESS, when=Contact.NONE),
    _Rule({200}, r"<html", Fault.WRONG_ADDRESS, when=Contact.NONE),
    _Rule(
        {200, *_CLIENT_ERRORS},
        r"model_not_found|(invalid|unknown|unsupported|no such) model|pinned to"
        r"|api.key.{0,20}(not valid|invalid)"
        r"|\bmodel\b.{0,150}(not found|not exist|not a valid|not available|not served)",
        Fault.WRONG_ADDRESS,
        when=Contact.NONE,
    ),
    _Rule({200}, "", Fault.TEMPORARY),
)


def fault_of(status: int, complaint: str, contact: Contact) -> Fault:
    for rule in _RULES:
        applies = status in rule.statuses and rule.when in (None, contact)
        if applies and re.search(rule.words, complaint, re.IGNORECASE):
            return rule.fault
    return Fault.REJECTED


_TOO_MANY_TOKENS = re.compile(
    r"context (length|size|window)|context_length|max(imum)?.model.len"  # vLLM, SGLang, llama.cpp, OpenAI
    r"|max_?(completion_|new_|output_?)?tokens.{0,80}(too large|exceed|at most|maximum|range|less than|<=)"
    r"|range of max_tokens",  # DashScope
    re.IGNORECASE,
)


def refuses_length(status: int, complaint: str) -> bool:
    """Whether the prompt and the limit on the answer are more than the server takes."""
    return status in (400, 422) and bool(_TOO_MANY_TOKENS.search(complaint))


_TOO_LARGE = re.compile(
    r"(image|file|payload|body|entity|string value).{0,80}(too.large|too.big|exceed|larger than)"
    r"|exceeded limit on max bytes"  # DashScope
    r"|image is below \d+ MB",  # OpenAI
    re.IGNORECASE,
)
_OF_PIXELS = re.compile(r"pixel|patches|dimension|resolution|width", re.IGNORECASE)


def refuses_image(status: int, complaint: str) -> bool:
    """Whether the server refuses the image as too large. Groq says the same of a minute's tokens."""
    is_too_large = status == 413 or (status in (400, 422) and bool(_TOO_LARGE.search(complaint)))
    return is_too_large and (needs_fewer_pixels(complaint) or "token" not in complaint.lower())


def needs_fewer_pixels(complaint: str) -> bool:
    return bool(_OF_PIXELS.search(complaint))


def too_long(complaint: str, *, has_limit: bool) -> RequestError:
    """The error for a request past the context. All such requests get the same words."""
    size = re.search(r"context (?:length|size) (?:is|of) (\d+)", complaint)
    said = f"its context is {int(size[1]):,} tokens" if size else complaint[:300]
    if has_limit:
        cause = f"the prompt and `max_tokens` are too long for the server ({said}). Leave `max_tokens` out"
        return RequestError(Fault.REJECTED, "length", f"{cause}, or raise the server's context")
    return RequestError(
        Fault.REJECTED, "length", f"the prompt is too long for the server ({said}). {MORE_CONTEXT}"
    )
