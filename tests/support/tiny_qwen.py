"""A Qwen2.5-VL with random weights, in the files and names of the published one.

vLLM and Ollama cannot load what a recent transformers saves, so the files are written directly.
"""

import json

import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

_WIDTH, _VISION_WIDTH = 128, 32  # Ollama takes only text heads of 128
_VOCABULARY = 151_680
# Ollama has these numbers built in.
_SPECIAL = {
    "pad": ("<|endoftext|>", 151_643),
    "start": ("<|im_start|>", 151_644),
    "eos": ("<|im_end|>", 151_645),
    "vision_start": ("<|vision_start|>", 151_652),
    "vision_end": ("<|vision_end|>", 151_653),
    "image": ("<|image_pad|>", 151_655),
    "video": ("<|video_pad|>", 151_656),
}
_BYTES = sorted(pre_tokenizers.ByteLevel.alphabet())
_TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n"
    "{% if message.content is string %}{{ message.content }}{% else %}{% for part in message.content %}"
    "{{ part.text if part.type == 'text' else '<|vision_start|><|image_pad|><|vision_end|>' }}"
    "{% endfor %}{% endif %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def _tokenizer():
    """One token for each byte, and one merge, since Ollama needs one."""
    tokens = dict(enumerate([*_BYTES, "ĠĠ"])) | {number: token for token, number in _SPECIAL.values()}
    vocabulary = {tokens.get(number, f"<{number}>"): number for number in range(_VOCABULARY)}
    tokenizer = Tokenizer(models.BPE(vocabulary, [("Ġ", "Ġ")]))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens([token for token, _ in _SPECIAL.values()])
    return tokenizer


def _config():
    return {
        "architectures": ["Qwen2_5_VLForConditionalGeneration"],
        "model_type": "qwen2_5_vl",
        "torch_dtype": "float32",
        "vocab_size": _VOCABULARY,
        "hidden_size": _WIDTH,
        "intermediate_size": _WIDTH,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "num_key_value_heads": 1,
        "max_position_embeddings": 32768,
        "rms_norm_eps": 1e-6,
        "rope_theta": 1e6,
        "rope_scaling": {"type": "mrope", "mrope_section": [16, 24, 24]},
        "tie_word_embeddings": False,
        "bos_token_id": _SPECIAL["pad"][1],
        **{f"{name}_token_id": number for name, (_, number) in _SPECIAL.items() if name != "start"},
        "vision_config": {
            "depth": 1,
            "hidden_size": _VISION_WIDTH,
            "intermediate_size": _VISION_WIDTH,
            "out_hidden_size": _WIDTH,
            "num_heads": 1,
            "in_chans": 3,
            "patch_size": 14,
            "spatial_patch_size": 14,
            "temporal_patch_size": 2,
            "spatial_merge_size": 2,
            "window_size": 112,
            "fullatt_block_indexes": [0],
        },
    }


def _weights(seed, change):
    draw, noise = np.random.default_rng(seed), np.random.default_rng([seed, 1])
    text, vision, merged = (_WIDTH, _WIDTH), (_VISION_WIDTH, _VISION_WIDTH), 4 * _VISION_WIDTH
    mlp = ("mlp.gate_proj", "mlp.up_proj", "mlp.down_proj")
    with_bias = {
        **{f"model.layers.0.self_attn.{name}_proj": text for name in "qkv"},
        **{f"visual.blocks.0.{name}": vision for name in ("attn.proj", *mlp)},
        "visual.blocks.0.attn.qkv": (3 * _VISION_WIDTH, _VISION_WIDTH),
        "visual.merger.mlp.0": (merged, merged),
        "visual.merger.mlp.2": (_WIDTH, merged),
    }
    matrices = with_bias | {
        **{f"model.layers.0.{name}": text for name in ("self_attn.o_proj", *mlp)},
        "model.embed_tokens": (len(_BYTES), _WIDTH),
        "lm_head": (len(_BYTES), _WIDTH),
        "visual.patch_embed.proj": (_VISION_WIDTH, 3, 2, 14, 14),
    }
    norms = {
        **{f"model.layers.0.{name}_layernorm": _WIDTH for name in ("input", "post_attention")},
        **{f"visual.{name}": _VISION_WIDTH for name in ("blocks.0.norm1", "blocks.0.norm2", "merger.ln_q")},
        "model.norm": _WIDTH,
    }
    # Large weights, so that an answer depends on the image and the prompt.
    weights = {
        f"{name}.weight": draw.normal(0, 0.3, shape) * noise.normal(1, change, shape)
        for name, shape in matrices.items()
    }
    weights["lm_head.weight"][[not ("a" <= byte <= "z") for byte in _BYTES]] = 0
    weights |= {f"{name}.bias": np.zeros(shape[0]) for name, shape in with_bias.items()}
    weights |= {f"{name}.weight": np.ones(width) for name, width in norms.items()}
    weights = {name: values.astype(np.float16) for name, values in weights.items()}
    for name in ("model.embed_tokens.weight", "lm_head.weight"):
        weights[name] = np.pad(weights[name], ((0, _VOCABULARY - len(_BYTES)), (0, 0)))
    return weights


def tiny_qwen(folder, seed=0, change=0.0):
    """It writes letters without end. `change` moves each of the seed's weights by about that share."""
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer = _tokenizer()
    files = {
        "config": _config(),
        "tokenizer_config": {
            "tokenizer_class": "Qwen2Tokenizer",
            "eos_token": _SPECIAL["eos"][0],
            "pad_token": _SPECIAL["pad"][0],
            "chat_template": _TEMPLATE,
        },
        "chat_template": {"chat_template": _TEMPLATE},
        "preprocessor_config": {
            "image_processor_type": "Qwen2VLImageProcessor",
            "processor_class": "Qwen2_5_VLProcessor",
            "min_pixels": 3136,
            "max_pixels": 12845056,
        },
    }
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    tokenizer.save(str(folder / "tokenizer.json"))
    tokenizer.model.save(str(folder))
    save_file(_weights(seed, change), folder / "model.safetensors", {"format": "pt"})
    return folder
