"""NRRD and Slicer segmentations, through pynrrd. ITK's reader crashes on a damaged header."""

import re
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import nrrd
import numpy as np
from nrrd.reader import _determine_datatype

from rfseg.data.formats.stored import (
    LPS_TO_RAS,
    MILLIMETRES,
    Grid,
    Segment,
    Stored,
    Unusable,
    check_compressed,
    check_size,
    data_file,
    placed_grid,
)
from rfseg.data.names import family

Header = dict[str, Any]

_SPATIAL_KINDS = ("domain", "space", "time", "???", "none")
# Any other space counts as LPS, as in ITK.
_TO_RAS = {
    **dict.fromkeys(("ras", "rast", "right-anterior-superior", "right-anterior-superior-time"), np.eye(4)),
    **dict.fromkeys(
        ("las", "last", "left-anterior-superior", "left-anterior-superior-time"), np.diag([-1, 1, 1, 1])
    ),
}


def read(path: Path, as_mask: bool) -> Stored:
    with path.open("rb") as file:
        header = _header(file)
        axes, grid = _spatial_axes(header), _grid(header)
        channels = int(np.prod(np.delete(header["sizes"], axes), dtype=object))
        size = check_size(grid.shape, channels, _determine_datatype(header).itemsize)
        data = data_file(path, header.get("data file") or header.get("datafile"))
        if header["encoding"] in ("gzip", "gz"):
            skipped = max(0, header.get("byte skip") or header.get("byteskip") or 0)
            check_compressed(data, file.tell() if data == path else 0, size + min(skipped, 1 << 20))
        elif header["encoding"].lower() not in ("raw", "ascii", "text", "txt"):
            raise Unusable(f"has the encoding '{header['encoding'][:20]}'. Save it as raw or gzip.")
        elif data.stat().st_size > 32 * size + (1 << 24):
            raise ValueError("it holds far more data than its header says")
        stored = nrrd.read_data(header, file, str(path))
    pixels = np.moveaxis(stored, axes, range(-len(axes), 0)).reshape(channels, *grid.shape)
    segments = _segments(header, channels) if as_mask else ()
    named_colour = any("color" in kind for kind in header.get("kinds", ()))
    colour = channels in (3, 4) and (named_colour or (len(grid.axes) == 2 and pixels.dtype == np.uint8))
    return Stored(pixels, grid, colour=colour and not segments, segments=segments)


def read_grid(path: Path) -> Grid:
    with path.open("rb") as file:
        return _grid(_header(file))


def write(pixels: np.ndarray, path: Path, grid: Grid, source: Path) -> None:
    """Write pixels in the file's axis order. They keep their source's unit, since ITK converts none."""
    unit = "mm"
    if family(source) == "nrrd":
        with source.open("rb") as file:
            unit = _unit(_header(file))
    header: Header = {"kinds": ["domain"] * pixels.ndim}
    if grid.affine is not None:
        affine = LPS_TO_RAS @ grid.affine / MILLIMETRES[unit]
        dims = 3 if pixels.ndim == 3 or affine[2, [0, 1, 3]].any() else 2
        header |= {"space": "left-posterior-superior"} if dims == 3 else {"space dimension": 2}
        header |= {"space directions": affine[:dims, : pixels.ndim].T, "space origin": affine[:dims, 3]}
    elif grid.spacing:
        dims = pixels.ndim
        header["spacings"] = np.array(grid.spacing) / MILLIMETRES[unit]
    if unit != "mm" and grid.spacing:
        header["units" if grid.affine is None else "space units"] = [
            unit.replace("µ", "u").replace("μ", "u")
        ] * dims
    with path.open("wb") as file:
        nrrd.write(file, pixels, header, compression_level=1)


def _header(file: BinaryIO) -> Header:
    # Given bytes, pynrrd would drop the accents from segments' names.
    lines = islice(iter(lambda: file.readline(1 << 20), b""), 100_000)
    return nrrd.read_header(line.decode(errors="replace") for line in lines)


def _spatial_axes(header: Header) -> list[int]:
    """Up to three; the others hold channels or layers."""
    if "space directions" in header:
        spatial = [row is not None and np.isfinite(row).all() for row in header["space directions"]]
    else:
        spatial = [kind in _SPATIAL_KINDS for kind in header.get("kinds", ["domain"] * header["dimension"])]
    return np.flatnonzero(spatial)[:3].tolist()


def _unit(header: Header) -> str:
    units = [unit.lower() for unit in header.get("space units") or header.get("units") or ()]
    return next((unit for unit in units if unit in MILLIMETRES), "mm")


def _grid(header: Header) -> Grid:
    axes = _spatial_axes(header)
    shape = tuple(int(header["sizes"][axis]) for axis in axes)
    scale = MILLIMETRES[_unit(header)]
    if "space directions" not in header:
        spacings = header.get("spacings")
        return Grid(shape, None if spacings is None else tuple((np.abs(spacings[axes]) * scale).tolist()))
    directions = np.array([header["space directions"][axis][:3] for axis in axes]).T
    affine = np.diag([0.0, 0, 0, 1])
    affine[: len(directions), : len(axes)] = directions * scale
    affine[: len(directions), 3] = header.get("space origin", np.zeros(len(directions)))[:3] * scale
    return placed_grid(shape, _TO_RAS.get(header.get("space", "").lower(), LPS_TO_RAS) @ affine)


def _segments(header: Header, layers: int) -> tuple[Segment, ...]:
    keys = (re.fullmatch(r"Segment(\d+)_Name", key) for key in header)
    # Before Slicer 4.11 each segment had a layer to itself, with the value 1.
    return tuple(
        Segment(
            header[f"Segment{index}_Name"],
            int(header.get(f"Segment{index}_Layer", index if layers > 1 else 0)),
            int(header.get(f"Segment{index}_LabelValue", 1)),
        )
        for index in sorted(int(key[1]) for key in keys if key)
    )
