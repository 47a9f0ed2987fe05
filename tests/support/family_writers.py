"""Each family's notation, written out apart from the family table so that tests can check the table."""

import json
import math

# The number that stands for a whole side; the others write 0-1000 or pixels.
_FULL_SIDE = {
    **dict.fromkeys(["generic-unit", "shikra", "llava-1.5", "moondream", "kosmos-2"], 1),
    **dict.fromkeys(["showui", "opencua-a3b", "kimi-vl", "kimi-vl-gui", "kimi-k2.5", "ovis2.5"], 1),
    **dict.fromkeys(["qwen-vl", "deepseek-vl2", "rex-omni", "deepseek-ocr", "seed-vl-gui"], 999),
    **dict.fromkeys(["minigpt-v2", "molmo"], 100),
    "paligemma": 1024,
}
# The least and most pixels of those that answer in the frame of Qwen's resize.
_QWEN_LIMITS = {
    **dict.fromkeys(
        ["qwen2.5-vl", "qwen2.5-vl-computer-use", "gui-owl", "holo1", "opencua"], (3136, 12845056)
    ),
    **dict.fromkeys(["mimo-vl", "mimo-vl-gui"], (6272, 3211264)),
    "ui-tars-1.5": (78400, 12845056),
    "gta1": (3136, 8847360),
    "holo1.5": (3136, 3686400),
    "ui-venus": (2000000, 4800000),
    "ui-venus-72b": (3110400, 48000000),
    "jedi": (3136, 2116800),
}
_CLAUDE_LIMITS = {"claude": (1568, 1568), "claude-4.7": (2576, 4784)}  # the longest edge, and cells

_TOOL_CALL = (
    '<tool_call>\n{{"name": "computer_use", "arguments": '
    '{{"action": "left_click", "coordinate": [{0:.0f}, {1:.0f}]}}}}\n</tool_call>'
)
_PYAUTOGUI = "## Action:\nClick cup 2.\n## Code:\n```python\npyautogui.click(x={0:.4f}, y={1:.4f})\n```"
_QWEN_JSON = '```json\n[\n\t{{"bbox_2d": [{0:.0f}, {1:.0f}, {2:.0f}, {3:.0f}], "label": "cup 2"}}\n]\n```'
_BOXES = {
    "generic-unit": "[{0:.4f}, {1:.4f}, {2:.4f}, {3:.4f}]",
    "generic-pixel": "[{0:.0f}, {1:.0f}, {2:.0f}, {3:.0f}]",
    "qwen-vl": "<ref>cup 2</ref><box>({0:.0f},{1:.0f}),({2:.0f},{3:.0f})</box>",
    "qwen2-vl": "<|object_ref_start|>cup 2<|object_ref_end|>"
    "<|box_start|>({0:.0f},{1:.0f}),({2:.0f},{3:.0f})<|box_end|>",
    "qwen2.5-vl": _QWEN_JSON,
    "qwen3-vl": _QWEN_JSON,
    "internvl": "<ref>cup 2</ref><box>[[{0:.0f}, {1:.0f}, {2:.0f}, {3:.0f}]]</box>",
    "gemini": '```json\n[{{"box_2d": [{1:.0f}, {0:.0f}, {3:.0f}, {2:.0f}], "label": "cup 2"}}]\n```',
    "claude": "The cup is at [{0:.0f}, {1:.0f}, {2:.0f}, {3:.0f}].",
    "paligemma": "<loc{1:04.0f}><loc{0:04.0f}><loc{3:04.0f}><loc{2:04.0f}> cup 2",
    "shikra": "Answer: [{0:.3f},{1:.3f},{2:.3f},{3:.3f}] .",
    "llava-1.5": "[{0:.2f}, {1:.2f}, {2:.2f}, {3:.2f}]",
    "ferret": "cup 2 [{0:.0f}, {1:.0f}, {2:.0f}, {3:.0f}].",
    "minigpt-v2": "{{<{0:.0f}><{1:.0f}><{2:.0f}><{3:.0f}>}}",
    "deepseek-vl2": "<|ref|>cup 2<|/ref|><|det|>[[{0:.0f}, {1:.0f}, {2:.0f}, {3:.0f}]]<|/det|>",
    "glm-4v": "It is at <|begin_of_box|>[[{0:.0f},{1:.0f},{2:.0f},{3:.0f}]]<|end_of_box|>.",
    "cogvlm": "[[{0:03.0f},{1:03.0f},{2:03.0f},{3:03.0f}]]",
    "moondream": '{{"objects": [{{"x_min": {0}, "y_min": {1}, "x_max": {2}, "y_max": {3}}}]}}',
    "seed-vl": "<bbox>{0:.0f} {1:.0f} {2:.0f} {3:.0f}</bbox>",
    "rex-omni": "<|object_ref_start|>cup 2<|object_ref_end|>"
    "<|box_start|><{0:.0f}><{1:.0f}><{2:.0f}><{3:.0f}><|box_end|>",
    "minicpm-v": "<box>{0:.0f} {1:.0f} {2:.0f} {3:.0f}</box>",
    "ovis2.5": "It is here: <box>({0:.3f},{1:.3f}),({2:.3f},{3:.3f})</box>",
    "muse": '[{{"label": "cup 2", "x_min": {0:.0f}, "y_min": {1:.0f}, "x_max": {2:.0f}, "y_max": {3:.0f}}}]',
    "hy-embodied": "<box>[{0:.0f}, {1:.0f}, {2:.0f}, {3:.0f}]</box>",
    "locate-anything": "<ref>cup 2</ref><box><{0:.0f}><{1:.0f}><{2:.0f}><{3:.0f}></box>",
    "cogagent": "Action: Click cup 2.\nGrounded Operation: "
    "CLICK(box=[[{0:03.0f},{1:03.0f},{2:03.0f},{3:03.0f}]], element_info='cup 2')",
    **dict.fromkeys(["ui-venus", "ui-venus-72b"], "[{0:.0f},{1:.0f},{2:.0f},{3:.0f}]"),
    **dict.fromkeys(["mimo-vl", "mimo-vl-gui", "mimo-v2"], _QWEN_JSON),
    **dict.fromkeys(["kimi-vl", "kimi-k2.5"], '{{"bbox_2d": [{0:.3f}, {1:.3f}, {2:.3f}, {3:.3f}]}}'),
}
_ALIKE = {"claude-4.7": "claude", "gemma-4": "gemini", "deepseek-ocr": "deepseek-vl2", "os-atlas": "qwen2-vl"}
_BOXES |= {name: _BOXES[other] for name, other in _ALIKE.items()}

_POINTS = {
    "generic-unit": "[{0:.4f}, {1:.4f}]",
    "generic-pixel": "[{0:.0f}, {1:.0f}]",
    "qwen2.5-vl": '```json\n[{{"point_2d": [{0:.0f}, {1:.0f}], "label": "cup 2"}}]\n```',
    "qwen3-vl": '```json\n[{{"point_2d": [{0:.0f}, {1:.0f}], "label": "cup 2"}}]\n```',
    "gemini": '```json\n[{{"point": [{1:.0f}, {0:.0f}], "label": "cup 2"}}]\n```',
    "claude": "The cup is at [{0:.0f}, {1:.0f}].",
    "molmo": '<point x="{0:.1f}" y="{1:.1f}" alt="cup 2">cup 2</point>',
    "molmo2": '<points coords="1 1 {0:03.0f} {1:03.0f}">cup 2</points>',
    "moondream": '{{"points": [{{"x": {0}, "y": {1}}}]}}',
    "rex-omni": "<|object_ref_start|>cup 2<|object_ref_end|><|box_start|><{0:.0f}><{1:.0f}><|box_end|>",
    "ovis2.5": "<point>({0:.3f},{1:.3f})</point>",
    **dict.fromkeys(["ui-tars", "gta1"], "({0:.0f},{1:.0f})"),
    "ui-tars-1.5": "Thought: It is cup 2.\nAction: click(start_box='({0:.0f},{1:.0f})')",
    "seed-vl-gui": "Action: click(point='<point>{0:.0f} {1:.0f}</point>')",
    "os-atlas-4b": "change the cup size[[{0:.0f},{1:.0f}]]",
    "uground": "({0:.0f}, {1:.0f})",
    "showui": "[{0:.3f}, {1:.3f}]",
    "hy-embodied": "<point>({0:.0f}, {1:.0f})</point>",
    "locate-anything": "<box><{0:.0f}><{1:.0f}></box>",
    "ui-venus-1.5": "[{0:.0f},{1:.0f}]",
    "aria-ui": "```\n[{0:.0f}, {1:.0f}]\n```<|im_end|>",
    "holo1": "Click({0:.0f}, {1:.0f})",
    "holo1.5": '{{"action": "click_absolute", "x": {0:.0f}, "y": {1:.0f}}}',
    "holo2": '{{"x": {0:.0f}, "y": {1:.0f}}}',
    "opencua": "pyautogui.click(x={0:.0f}, y={1:.0f})",
    "mai-ui": "<grounding_think>Not [1, 2].</grounding_think>"
    '<answer>{{"coordinate":[{0:.0f},{1:.0f}]}}</answer>',
    **dict.fromkeys(["opencua-a3b", "kimi-k2.5"], _PYAUTOGUI),
    **dict.fromkeys(["kimi-vl", "kimi-vl-gui"], "◁think▷Not (0.1, 0.2).◁/think▷" + _PYAUTOGUI),
    **dict.fromkeys(["qwen2.5-vl-computer-use", "gui-owl", "jedi"], _TOOL_CALL),
    "qwen3-vl-computer-use": "<function=computer_use><parameter=action>left_click</parameter>"
    "<parameter=coordinate>[{0:.0f}, {1:.0f}]</parameter></function>",
}


def _qwen_frame(size, least, most):
    cells = [max(1, round(side / 28)) for side in size]
    area, pixels = size[0] * size[1], cells[0] * cells[1] * 28 * 28
    if pixels > most:
        cells = [max(1, int(side / math.sqrt(area / most) / 28)) for side in size]
    elif pixels < least:
        cells = [math.ceil(side * math.sqrt(least / area) / 28) for side in size]
    return [28 * count for count in cells]


def _claude_frame(size, longest, most_cells):
    for edge in range(min(max(size), longest), 0, -1):
        width, height = (max(1, round(side * edge / max(size))) for side in size)
        if math.ceil(width / 28) * math.ceil(height / 28) <= most_cells:
            return width, height
    raise AssertionError(size)


def full_sides(family_name, size):
    """The numbers that the family writes for the image's whole width and height."""
    if family_name in _QWEN_LIMITS:
        return _qwen_frame(size, *_QWEN_LIMITS[family_name])
    if family_name in _CLAUDE_LIMITS:
        return _claude_frame(size, *_CLAUDE_LIMITS[family_name])
    if family_name in ("generic-pixel", "mimo-v2"):
        return size
    return (_FULL_SIDE.get(family_name, 1000),) * 2


def _in_family_units(family_name, pixels, size):
    sides = tuple(size) * (len(pixels) // 2)
    if family_name in ("shikra", "llava-1.5"):
        return [
            (value + (max(size) - side) // 2) / max(size) for value, side in zip(pixels, sides, strict=True)
        ]
    full = full_sides(family_name, size)
    return [value / sides[index] * full[index % 2] for index, value in enumerate(pixels)]


def write_box(family_name, box, size):
    """A pixel box as the family would answer it. A family that only points gives the centre."""
    if family_name in _POINTS and family_name not in _BOXES:
        return write_point(family_name, ((box[0] + box[2]) / 2, (box[1] + box[3]) / 2), size)
    numbers = _in_family_units(family_name, box, size)
    if family_name == "florence-2":
        return "</s><s>cup 2" + "".join(f"<loc_{min(int(number), 999)}>" for number in numbers) + "</s>"
    if family_name == "kosmos-2":
        left, top, right, bottom = (min(int(number * 32), 31) for number in numbers)
        corners = f"<patch_index_{top * 32 + left:04}><patch_index_{bottom * 32 + right:04}>"
        return f"<phrase> cup 2</phrase><object>{corners}</object>"
    return _BOXES[family_name].format(*numbers)


def write_point(family_name, point, size):
    """A pixel point as the family would answer it. A family that cannot point gives a box of no extent."""
    if family_name not in _POINTS:
        return write_box(family_name, (*point, *point), size)
    return _POINTS[family_name].format(*_in_family_units(family_name, point, size))


def write_polygon(family_name, polygon, size):
    """A flat pixel polygon, as the polygon prompt asks for it."""
    numbers = _in_family_units(family_name, polygon, size)
    return json.dumps([{"polygon": list(zip(numbers[::2], numbers[1::2], strict=True))}])
