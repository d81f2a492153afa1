"""PNG, JPEG and BMP, through Pillow."""

import io
import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import BmpImagePlugin, ExifTags, Image, ImageFile, ImageOps, JpegImagePlugin, PngImagePlugin

from rfseg.data.formats.stored import Grid, Stored, Unusable, check_size

# What screens, printers and programs write when they know nothing of the scale. 25.4 is ITK's 1 mm.
_USUAL_DPI = (
    *(1, 25.4, 72, 75, 90, 96, 100, 120, 144, 150, 168, 180, 192, 200, 216, 220, 240, 288),
    *(300, 330, 350, 360, 400, 500, 600, 720, 1200, 2400),
)
# Opened directly, since `Image.open` would warn of or refuse a large picture in words of its own.
_DECODERS: dict[bytes, Callable[[Path], ImageFile.ImageFile]] = {
    b"\x89P": PngImagePlugin.PngImageFile,
    b"\xff\xd8": JpegImagePlugin.JpegImageFile,
    b"BM": BmpImagePlugin.BmpImageFile,
}
_PNG_HEADER_BYTES = 33
TURNED = "The picture was turned upright, as its orientation tag asks; its mask is upright too."


def read(path: Path, as_mask: bool) -> Stored:
    with _open(path) as picture:
        check_size(picture.size, len(picture.getbands()))
        if getattr(picture, "n_frames", 1) > 1:
            raise Unusable("is an animation. Save each frame as a picture, or all of them as a TIFF stack.")
        spacing = _spacing(path, picture)
        # Pillow keeps only the high byte of 16-bit colour.
        if picture.format == "PNG" and picture.tile[0].args in ("RGB;16B", "RGBA;16B", "LA;16B"):
            from imagecodecs import png_decode

            return Stored(png_decode(path.read_bytes()).T, Grid(picture.size, spacing), colour=True)
        picture.load()
        orientation = picture.getexif().get(ExifTags.Base.Orientation, 1)
        notes: tuple[str, ...] = ()
        if orientation in range(2, 9):
            ImageOps.exif_transpose(picture, in_place=True)
            spacing = spacing[::-1] if spacing and orientation > 4 else spacing
            notes = (TURNED,)
        pixels = np.array(picture.convert("RGB") if picture.mode == "CMYK" else picture)
        if picture.mode == "P":
            palette = np.zeros((256, 3), np.uint8)
            colours = np.reshape(picture.getpalette("RGB") or [], (-1, 3))
            palette[: len(colours)] = colours
            pixels = through_palette(pixels, palette, as_mask)
        return Stored(
            np.atleast_3d(pixels).T,
            Grid(picture.size, spacing),
            colour=pixels.ndim == 3,
            lossy=picture.format == "JPEG",
            notes=notes,
        )


def write(mask: np.ndarray, path: Path, source: Path) -> None:
    """Write rows and columns as a grey PNG, with the scale of a PNG source that has one."""
    dpi, scale = None, b""
    if source.suffix.lower() == ".png" and source.is_file():
        with _open(source) as picture:
            if spacing := _spacing(source, picture):
                dpi, scale = [25.4 / size for size in spacing], _scale_chunk(source)
    encoded = io.BytesIO()
    pixels = mask if mask.dtype == np.uint8 else mask.astype(np.uint16)
    Image.fromarray(pixels).save(encoded, "PNG", compress_level=1, dpi=dpi)
    with path.open("wb") as file:
        file.write(encoded.getbuffer()[:_PNG_HEADER_BYTES])
        if scale:  # Pillow's `save` leaves this chunk out
            PngImagePlugin.putchunk(file, b"sCAL", scale)
        file.write(encoded.getbuffer()[_PNG_HEADER_BYTES:])


def through_palette(indices: np.ndarray, palette: np.ndarray, as_mask: bool) -> np.ndarray:
    """An image's colours, on a new last axis, or a mask's labels.

    The labels are the indices, unless a program chose them to save space: then the palette is grey, or
    black is in use at another index than 0, and only the colours mean the same from file to file.
    """
    if as_mask:
        used = palette[np.flatnonzero(np.bincount(indices.ravel()))]
        grey = (palette == palette[:, :1]).all() and len(np.unique(used[:, 0])) == len(used)
        black_moved = palette[0].any() and not used.any(axis=1).all()
        if not (grey or black_moved):
            return indices
    return palette.take(indices, axis=0)


def spacing_from_dpi(dpi: tuple[float, float]) -> tuple[float, float] | None:
    """Millimetres a pixel, unless the resolution is a screen's or a printer's."""
    if not all(0 < value < math.inf for value in dpi):
        return None
    if all(any(abs(value - usual) < 0.05 for usual in _USUAL_DPI) for value in dpi):
        return None
    return 25.4 / dpi[0], 25.4 / dpi[1]


def _open(path: Path) -> ImageFile.ImageFile:
    with path.open("rb") as file:
        decoder = _DECODERS.get(file.read(2))
    if decoder is None:
        raise ValueError("not PNG, JPEG or BMP")
    return decoder(path)


def _spacing(path: Path, picture: Image.Image) -> tuple[float, ...] | None:
    if picture.format != "PNG":
        return None
    if scale := _scale_chunk(path):
        sizes = tuple(float(size) for size in scale[1:].split(b"\0"))
        if len(sizes) == 2 and min(sizes) > 0 and sizes != (1, 1):
            return sizes  # in millimetres, as ITK writes them
    return spacing_from_dpi(picture.info.get("dpi", (0, 0)))


def _scale_chunk(path: Path) -> bytes:
    """A PNG's sCAL chunk, where ITK keeps the spacing. Pillow's picture does not expose it."""
    with path.open("rb") as file:
        file.seek(8)
        chunks = PngImagePlugin.ChunkStream(file)
        while True:
            kind, start, length = chunks.read()
            if kind in (b"sCAL", b"IDAT"):
                return file.read(min(length, 100)) if kind == b"sCAL" else b""
            file.seek(start + length + 4)
