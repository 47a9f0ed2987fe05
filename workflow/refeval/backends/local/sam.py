"""SAM and SAM 2: masks from boxes or points, with one encoding of an image for all of its prompts."""

from collections.abc import Sequence
from typing import Any

from PIL import Image

from refeval.backends.local.loading import config_of, load, torch, transformers
from refeval.core import masks
from refeval.core.errors import UserError
from refeval.core.geometry import Box, Point
from refeval.core.records import Rle

# SAM 2 is published as a video model, which holds the one for images.
_CLASSES = {"sam": "SamModel", "sam2": "Sam2Model", "sam2_video": "Sam2Model"}
_SIZES = ("original_sizes", "reshaped_input_sizes")


class Sam:
    def __init__(self, folder: str, device: str) -> None:
        if (kind := config_of(folder).get("model_type")) not in _CLASSES:
            raise UserError(f"{folder} is a {kind} model. A `segmenter` is SAM, SAM 2 or `box`.")
        self._model, processor = load(getattr(transformers, _CLASSES[kind]), folder, device)
        self._processor = processor.image_processor

    def look_at(self, image: Image.Image) -> None:
        inputs = self._processor(images=image, return_tensors="pt")
        pixels = inputs["pixel_values"]
        # SAM scales the image and pads it to a square. SAM 2 stretches it, and has no second size.
        self._sizes = {name: inputs[name] for name in _SIZES if name in inputs}
        self._scaled = inputs.get("reshaped_input_sizes", [pixels.shape[-2:]])[0]
        self._size = image.size
        with torch.inference_mode():
            self._embedding = self._model.get_image_embeddings(pixels.to(self._model.device))

    def _decode(self, shape: Sequence[float]) -> Rle:
        height, width = map(int, self._scaled)
        factors = (width / self._size[0], height / self._size[1]) * (len(shape) // 2)
        scaled = [value * factor for value, factor in zip(shape, factors, strict=True)]
        prompt = torch.tensor([[scaled]], dtype=torch.float32, device=self._model.device)
        # A point is ambiguous, so SAM offers three masks for it and rates them itself.
        is_box = len(shape) == 4
        given: dict[str, Any] = {"input_boxes": prompt} if is_box else {"input_points": prompt[:, :, None]}
        with torch.inference_mode():
            output = self._model(image_embeddings=self._embedding, multimask_output=not is_box, **given)
        best = int(output.iou_scores[0, 0].argmax())
        pixels = self._processor.post_process_masks(
            output.pred_masks[:, :, best : best + 1].cpu(), **self._sizes
        )
        return masks.from_array(pixels[0][0, 0].numpy())

    def segment(self, shapes: Sequence[Box | Point]) -> Rle:
        """The union of a mask for each shape, in the image last looked at."""
        return masks.union([self._decode(shape) for shape in shapes], self._size)
