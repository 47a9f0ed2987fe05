"""Opening images of any common kind as plain RGB, in the frame that the truth refers to."""

import io
import struct
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from PIL import ExifTags, Image, UnidentifiedImageError

from refeval.core import limits
from refeval.core.digests import bytes_digest
from refeval.core.errors import UserError
from refeval.core.geometry import Size
from refeval.core.records import Request, Sample

_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "AVIF")
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_QUARTER_TURNS = (5, 6, 7, 8)
_ANY_SIZE = (1000, 1000)
_FILTERS_LOCK = threading.Lock()  # catch_warnings is not safe between threads


def _open(file: IO[bytes]) -> Image.Image:
    """Without Pillow's warning of a large image: `opened` has its own limit."""
    with _FILTERS_LOCK, warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        return Image.open(file, formats=_FORMATS)


@contextmanager
def opened(source: Path | bytes, name: object = None) -> Iterator[Image.Image]:
    """Open an image lazily. Damage found while the block decodes it is reported with its name."""
    name = name or (source if isinstance(source, Path) else "an embedded image")
    try:
        # Given a path, Pillow maps the file into memory, and then garbles a turned greyscale TIFF.
        with (
            source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file,
            _open(file) as image,
        ):
            limits.check_limit(image.width * image.height, limits.IMAGE_PIXELS, f"{name}: pixels in an image")
            yield image
    except FileNotFoundError:
        raise UserError(f"{name}: the image is missing. Check `images` and the file's name.") from None
    except Image.DecompressionBombError:
        raise UserError(f"{name}: the image is past the limit of {limits.IMAGE_PIXELS:,} pixels.") from None
    except UnidentifiedImageError:
        raise UserError(f"{name}: not an image in a known format. Convert it to JPEG or PNG.") from None
    except (OSError, SyntaxError, ValueError, EOFError, IndexError, AssertionError, struct.error) as error:
        raise UserError(f"{name}: the image cannot be read ({error}). Replace the file.") from None


def orientation(image: Image.Image) -> int:
    """The EXIF turn that is still to be made, from 1 (none) to 8."""
    if image.format == "TIFF":
        return 1  # Pillow turns these itself
    # A PNG's own method would decode all of its pixels to look for a tag behind them.
    tag = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
    return tag if isinstance(tag, int) and tag in _TURNS else 1


def upright(image: Image.Image) -> Image.Image:
    """The image as viewers show it.

    Pillow's `exif_transpose` also rewrites the other tags, and fails on odd ones.
    """
    turn = _TURNS.get(orientation(image))
    return image if turn is None else image.transpose(turn)


def upright_size(image: Image.Image) -> Size:
    return image.size[::-1] if orientation(image) in _QUARTER_TURNS else image.size


def needs_turning(image: Image.Image, sample: Sample) -> bool:
    """Public benchmarks were labelled on the stored pixels, unless their stated size says otherwise."""
    return orientation(image) != 1 and (sample.upright or image.size != sample.size == upright_size(image))


def frame_size(image: Image.Image, sample: Sample) -> Size:
    return upright_size(image) if needs_turning(image, sample) else image.size


def check_frame(image: Image.Image, sample: Sample) -> None:
    """Refuse an image whose size is not the one that the truth was made for."""
    actual = frame_size(image, sample)
    if sample.size and actual != sample.size and not sample.stretch:
        turned = " once its EXIF tag has turned it upright" if actual != image.size else ""
        raise UserError(
            f"{sample.path}: the image's size is {actual[0]}x{actual[1]}{turned}, but its truth (size or "
            f"mask) is for {sample.size[0]}x{sample.size[1]}. Use the images that were labelled."
        )


def _to_8_bits(image: Image.Image) -> Image.Image:
    """Pillow would clip a deep image at 255, which leaves it nearly white."""
    deep, white = image.convert("F"), 65535
    if image.format != "PPM" and not image.mode.startswith("I;16"):  # 32 bits have no agreed white
        brightest: Any = deep.getextrema()[1]
        white = next((level for level in (1, 255, 65535) if brightest <= level), brightest)
    grey = deep.point(lambda value: value * (255 / white) + 0.5).convert("L")
    grey.info = {}
    return grey


def to_rgb(image: Image.Image, *, turn: bool = False) -> Image.Image:
    """Decode to 8-bit RGB without metadata. Transparent parts become white, as viewers show them."""
    if turn:
        image = upright(image)
    if image.mode.startswith("I") or image.mode == "F":
        image = _to_8_bits(image)
    is_opaque = image.mode == "RGBA" and image.getchannel("A").getextrema()[0] == 255  # as screenshots are
    if image.has_transparency_data and not is_opaque:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    plain = image.convert("RGB")
    plain.info = {}
    return plain


def load_rgb(path: Path) -> Image.Image:
    with opened(path) as image:
        return to_rgb(image)


def sent_bytes(request: Request) -> bytes:
    """The request's image file. Any other bytes would get their answer stored under this request's key."""
    try:
        content = Path(request.image_path).read_bytes()
    except OSError as error:
        raise UserError(
            f"{request.image_path}: {error.strerror}. Run again; no request is repeated."
        ) from None
    if request.file_digest and not bytes_digest(content).startswith(request.file_digest):
        raise UserError(
            f"{request.image_path}: the file has changed since its request was made. Run again; the answers "
            "so far are kept."
        )
    return content


def sent_image(request: Request) -> Image.Image:
    with opened(sent_bytes(request), request.image_path) as image:
        return to_rgb(image)


def encode(image: Image.Image, file_format: str, **options: object) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, file_format, **options)
    return buffer.getvalue()


def image_path(sample: Sample) -> Path:
    if sample.path is None:
        raise UserError(f"The image {sample.image} is needed. Name its folder with `images`.")
    return Path(sample.path)


def sample_size(sample: Sample) -> Size:
    """The sample's size. The image is opened only where the source does not state it."""
    if sample.size is None:
        with opened(image_path(sample)) as image:
            sample.size = frame_size(image, sample)
    return sample.size


def known_size(sample: Sample) -> Size | None:
    """The size if it can be had, for diagnoses that can do without."""
    return sample_size(sample) if sample.size or (sample.path and Path(sample.path).is_file()) else None


def load_frame(sample: Sample) -> Image.Image:
    """The sample's image in the frame of its truth."""
    with opened(image_path(sample)) as image:
        check_frame(image, sample)
        return to_rgb(image, turn=needs_turning(image, sample)).resize(
            sample_size(sample), Image.Resampling.BICUBIC
        )


def answer_frame(sample: Sample) -> Size:
    """The size that an answer is read in. With no target every shape is wrong, so any size will do."""
    return (known_size(sample) or _ANY_SIZE) if sample.absent else sample_size(sample)
