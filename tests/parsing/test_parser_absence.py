"""Only a statement that nothing matches may earn a correct rejection."""

import pytest

from refeval.families import get_family
from refeval.parsing.answers import parse_answer

ABSENT = """
[]
[[]]
[ ]
［］
```json [] ```
Answer: []
The result is [].
[] (no zebra)
null
None.
**None**
none<|im_end|>
N/A
Not found
No.
No match.
No objects detected.
No such object.
No zebra.
{"bbox_2d": []}
[{"bbox_2d": [], "label": "zebra 2"}]
{'bbox': None}
{"bbox_2d": "none"}
{"bbox_2d": [null, null, null, null]}
{"points": []}
{"found": false}
{"people": []}
{"x1": null, "y1": null, "x2": null, "y2": null}
{"bbox": null, "error": "object not found"}
{"image_size": [640, 480], "boxes": []}
<box>[]</box>
<ref>zebra</ref><box>[[]]</box>
<ref>zebra</ref><box>None</box>
zebra[[]]
<|ref|>zebra<|/ref|><|det|>[]<|/det|>
<|box_start|> None <|box_end|>
I looked everywhere. <|begin_of_box|>None<|end_of_box|>
\\boxed{[]}
\\boxed{\\text{None}}
<think>[1, 2, 3, 4]? No.</think><answer>There are none.</answer>
Maybe [1, 2, 3, 4]? No, that is a horse. Final answer: none
There is no zebra in the image.
There's no zebra here.
There isn’t a zebra in this picture.
There aren't any zebras.
There are no people in the image.
There is no other animal than a cow, so there is no zebra.
There appears to be no zebra.
There doesn't seem to be a zebra.
There are no bounding boxes to provide for the described region.
There is no player 23 among players 1, 2, 3, 4 in the image.
No zebra is visible.
No person matches the description.
zebraNone
NOT_FOUND
Coordinates lie in [0, 1], but there is no zebra.
The description does not correspond to any object.
The man who is sitting on the bench is not in the image.
The zebra in the image is not visible.
Nothing matches that description.
None of the people wears a hat.
Nobody in the picture is wearing a hat.
The image does not contain a zebra.
The provided photo doesn't show any zebras.
This picture contains no zebra.
The image shows a kitchen. There is no zebra.
The cat is on the sofa, but there is no dog.
The zebra is not present in the image.
The zebra isn't in the picture.
The zebra is not visible.
The zebra cannot be found.
The zebra does not appear in this image.
The object does not exist.
The zebra is absent.
It isn't there.
I don't see a zebra.
I do not see any zebras in the uploaded image.
I see no zebra.
I couldn't find any zebra in this image.
I'm unable to locate a zebra in this picture.
Unable to find a zebra in the image.
I'm sorry, but I can't provide a box because there is no zebra in the image.
I can't help with that, as there is no zebra in the image.
图中没有斑马。
图片中不存在该物体
未找到目标
抱歉，我没有在图片中看到斑马。
没有
""".strip().splitlines()

UNPARSED = """
...
???
{}
<box></box>
asdf qwer
Yes.
Sure!
OK, no problem.
No idea.
no parking sign
a man with no hat
nonetheless
I don't know.
I'm not sure.
I can't help with that.
I cannot provide bounding box coordinates.
I'm unable to locate objects in images.
I'm unable to identify people in this image.
I can't identify any real person from their face.
I cannot determine the location.
I cannot locate it precisely.
I can't see images.
I don't see an image in your message.
I don't see any image attached.
No image was provided.
There is no image.
There are no bounding box coordinates provided in the image itself, so I cannot give any.
There is no way to tell which one you mean.
There is not enough information.
As an AI, I cannot see anything.
The image is too blurry, so I can't find it.
The image does not have enough detail.
Error: model not found
Error 404: Not Found
The man with no hat is on the left.
The dog is on the left; there is no leash.
The cup is not on the table, it is near the window.
The cup is partly hidden, and its handle is not visible.
The woman whose face is not visible stands on the left.
It is the left one. There are no other cups.
There is no doubt that it is the red one.
No, it is the one on the left.
Players 1, 2, 3, 4 are running.
The image is 640x480.
The image size is (640, 480).
It was taken on 2024-01-02 at 10:20:30.
{"label": "none"}
{"label": "there is no zebra"}
<ref>there is no zebra</ref>
<ref>none</ref><box>[[10, 20, 30]]</box>
{"bbox_2d": [10, 20, 30], "note": "no zebra found"}
{"bbox_2d": [10, 20, 30], "extras": []}
[10, 20, 30]
[10, 20, 30, 40, 50]
[10, 20, 30, 40, 50, 60]
[10, 20, NaN, 40]
[10, 20, 30, 1e999]
[10, 20, 30, 99999999999999999999]
[10, 20, 30, 40, ...]
[1.2.3, 4, 5, 6]
[x1, y1, x2, y2]
[0.x, 0.y, 0.x, 0.y]
{"x1": 10, "y1": 20, "x2": 30}
x: 10-30, y: 20-40
<object><patch_index_0135></object>
<object><patch_index_0135><patch_index_9999></object>
<think>There is no zebra.</think>
<think>There is no zebra
抱歉，我无法提供坐标。
我没有看到图片。
雨伞在左上角。
""".strip().splitlines()


@pytest.mark.parametrize("text", ABSENT)
def test_abstained(text):
    for task in (None, "bbox_rec", "point", "mask"):
        assert parse_answer(text, get_family("qwen3-vl"), (640, 480), task).status == "abstained"


@pytest.mark.parametrize("text", UNPARSED)
def test_unparsed(text):
    for task in (None, "bbox_rec", "point"):
        assert parse_answer(text, get_family("qwen3-vl"), (640, 480), task).status == "unparsed"
