"""Where servers that speak this format differ from one another. backends/faults.py has their errors."""

import math
import re
from typing import NamedTuple

# Finish reasons with which the server itself says that generation broke off.
BROKEN_OFF = (
    "abort",  # vLLM, SGLang
    "error",  # OpenRouter
    "network_error",  # Zhipu
    "insufficient_system_resource",  # DeepSeek
)


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


# What a server says under status 400 or 422.
REFUSED_OPTION = _any_of(
    r"unsupported|not supported|n[o']t support|only the default",  # OpenAI
    r"unknown|unrecogni[sz]ed|unexpected|not permitted|forbidden|not allowed",  # a strict schema
    r"deprecated",  # Anthropic
    r"only [\d.]+ is allowed",  # Moonshot
    r"temperature.{0,40}(should be|must be) (in )?(\(0|greater than 0|strictly positive)",  # none takes 0
)
STREAM_ONLY = _any_of(
    r"only supports? stream|for non-streaming calls",  # DashScope
    r"stream['\"`]? must be (set to )?true",
)
UNKNOWN_IMAGE_TYPE = _any_of(r"invalid image input")  # Ollama, to EvalScope's `image/JPEG`
CUT_OFF_ERROR = _any_of(r"could not finish the message because max_tokens")  # OpenAI

# Ollama refuses no prompt as too long. It leaves the image out, or crashes once the answer fills the context.
OLLAMA_FINGERPRINT = b'"system_fingerprint":"fp_ollama"'
OLLAMA_CONTEXT_CRASH = "GGML_ASSERT(a->ne[2] * 4 == b->ne[0])"


def is_too_few_for_qwen(tokens: int | None, size: tuple[int, int]) -> bool:
    """Only a large image can overflow Ollama's context, and it never shrinks Qwen's to under 1,000 tokens."""
    return math.prod(size) > 1_200_000 and 0 < (tokens or 0) < 900


# A server takes what a request leaves out from the checkpoint, and Qwen2-VL's `top_k: 1` never samples.
_FULL_SAMPLING = {"top_k": -1, "top_p": 1}
# The hosted services by their hosts, each with the options that make it sample from all tokens.
_SERVICES: dict[str, dict[str, int]] = {
    r"dashscope[\w.-]*\.aliyuncs\.com": {"top_k": 101, "top_p": 1},  # above 100 it is off
    # These serve published checkpoints.
    r"bedrock[\w.-]*\.amazonaws\.com|[\w.-]*\b(together\.(xyz|ai)|fireworks\.ai|deepinfra\.com|groq\.com"
    r"|siliconflow\.(cn|com))": _FULL_SAMPLING,
    # These are left to their own defaults.
    r"[\w.-]*\b(openai\.com|azure\.(com|us|cn)|anthropic\.com|googleapis\.com|x\.ai|mistral\.ai"
    r"|moonshot\.(ai|cn)|bigmodel\.cn|z\.ai|volces\.com|openrouter\.ai)": {},
}
# Models whose weights nobody can serve, and which a gateway therefore passes on to a service.
_HOSTED_MODELS = _any_of(
    r"^((openai|anthropic|google|gemini|azure|x-ai|dashscope|models)/)?"
    r"(gpt-\d|o\d(-|$)|claude-|gemini-|grok-|doubao-|qwen[\w.]*(-vl)?-(max|plus|flash)\b)"
)


def _service_at(url: str) -> str | None:
    return next(
        (hosts for hosts in _SERVICES if re.search(f"//({hosts})[:/]", f"{url}/", re.IGNORECASE)), None
    )


def is_hosted(url: str, model: str) -> bool:
    return bool(_service_at(url) or _HOSTED_MODELS.search(model))


def full_sampling(url: str) -> dict[str, int]:
    service = _service_at(url)
    return _SERVICES[service] if service else _FULL_SAMPLING


_AZURE = re.compile(r"/openai/deployments/|^https://[^/]+\.azure\.(com|us|cn)[:/]")


def key_headers(url: str, own_header: str | None, key: str) -> dict[str, str]:
    """The key goes in the entry's own header, or else as a bearer token. Azure gets it in `api-key` too."""
    if not key:
        return {}
    if own_header:
        return {own_header: key}
    headers = {"Authorization": f"Bearer {key}"}
    is_signed_token = key.startswith("eyJ")  # from Microsoft Entra, and valid only as a bearer token
    if _AZURE.search(url) and not is_signed_token:
        headers["api-key"] = key
    return headers


class Shrinking(NamedTuple):
    """A provider that shrinks large images unless it is asked not to."""

    urls: str
    models: str
    cell: int
    most_cells: int  # of an image that it leaves as it is
    most_side: int | None = None
    option: str = "vl_high_resolution_images"  # a flag of the body, or the image's `detail`

    def shrinks(self, size: tuple[int, int]) -> bool:
        cells = math.prod(math.ceil(side / self.cell) for side in size)
        return cells > self.most_cells or max(size) > (self.most_side or math.inf)


_DASHSCOPE = r"^https?://(dashscope[\w-]*|[\w.-]+\.(dashscope|maas))\.aliyuncs\.com([:/]|$)"
_SHRINKING = (
    Shrinking(_DASHSCOPE, r"^qwen[3-9]", 32, 2560),
    Shrinking(_DASHSCOPE, r"^(qwen|qvq)", 28, 1280),
    # Earlier models and the small ones do not take `original`, and for later ones it is the default.
    Shrinking("", r"(^|/)gpt-5\.4(?![0-9]|-mini|-nano)", 32, 2500, 2048, "detail"),
)


def shrinking(url: str, model: str) -> Shrinking | None:
    fitting = (s for s in _SHRINKING if re.search(s.urls, url.lower()) and re.search(s.models, model.lower()))
    return next(fitting, None)
