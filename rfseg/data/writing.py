"""Writing masks and probabilities on the grid of the image that they belong to."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from rfseg.data.formats import blaming, module_for
from rfseg.data.formats.stored import Grid, placed_grid
from rfseg.data.masks.values import smallest_integers
from rfseg.data.names import VOLUME_FAMILIES, extension, family
from rfseg.data.scan import Geometry
from rfseg.errors import RfsegError
from rfseg.files import atomic_path


def write_mask(mask: np.ndarray, path: Path, source: Path, geometry: Geometry) -> None:
    """Write one channel of label values, so that it overlays its image in any viewer.

    Args:
        mask: Whole numbers of `geometry.shape`.
        path: Where to write, with a name from `mask_name`.
        source: The image. Only its grid is taken from its header, and nothing about the patient.
        geometry: As `read_image` gave it.
    """
    _check_shape(mask.shape, geometry, path)
    mask = smallest_integers(mask)
    ending = extension(path)
    if ending == ".png" and mask.ndim == 2:
        from rfseg.data.formats import picture

        if mask.dtype != np.uint8 and not 0 <= mask.min() <= mask.max() < 2**16:
            raise RfsegError(f"{path} cannot hold the label {mask.max()}. Give PNG masks values up to 65535.")
        with _writing(path, source) as temporary:
            picture.write(mask, temporary, source)
    elif ending.endswith((".nrrd", ".mha")):
        grid = _source_grid(source, geometry)
        with _writing(path, source) as temporary:
            module_for(str(family(path))).write(_in_file_order(mask, grid), temporary, grid, source)
    else:
        _write_nifti(mask, path, source, geometry)


def write_probabilities(probabilities: np.ndarray, path: Path, source: Path, geometry: Geometry) -> None:
    """Write `(classes, *shape)` as a float32 NIfTI on the image's grid, with classes on the fourth axis."""
    _check_shape(probabilities.shape[1:], geometry, path)
    _write_nifti(probabilities.astype(np.float32, copy=False), path, source, geometry)


def write_volume(pixels: np.ndarray, path: Path, affine: np.ndarray | Sequence[Sequence[float]]) -> None:
    """Write three axes as a NIfTI of their own type, with an affine to RAS+ millimetres."""
    from rfseg.data.formats import nifti

    if pixels.dtype in (bool, np.int64):
        pixels = smallest_integers(pixels)
    with _writing(path) as temporary:
        nifti.write(pixels, temporary, nifti.new_header(placed_grid(pixels.shape[:3], np.array(affine))))


def _write_nifti(pixels: np.ndarray, path: Path, source: Path, geometry: Geometry) -> None:
    from rfseg.data.formats import nifti

    if not extension(path).startswith(".nii"):
        raise RfsegError(f"{path} is not a format that rfseg can write this in. End its name with .nii.gz.")
    grid = _source_grid(source, geometry)
    header: Any = nifti.geometry_header(source) if family(source) == "nifti" else None
    if pixels.ndim == len(geometry.shape):
        stored = _in_file_order(pixels, grid)
    else:
        stored = np.stack([np.atleast_3d(_in_file_order(channel, grid)).T for channel in pixels]).T
    with _writing(path, source) as temporary:
        nifti.write(stored, temporary, nifti.new_header(grid) if header is None else header)


def _source_grid(source: Path, geometry: Geometry) -> Grid:
    """The grid in the source file's own axes, with any single slice that reading left out."""
    kind = family(source)
    if kind in VOLUME_FAMILIES or (kind == "dicom" and geometry.frames):
        with blaming(source):
            grid = module_for(str(kind)).read_grid(source)
        if tuple(grid.shape[axis] for axis in grid.axes) != tuple(geometry.shape):
            raise RfsegError(f"{source} has changed since it was read. Run the command again.")
        return grid
    if geometry.affine is not None:
        return placed_grid(tuple(geometry.shape), np.array(geometry.affine))
    swapped = [1, 0, 2][: len(geometry.shape)]
    shape = tuple(geometry.shape[axis] for axis in swapped)
    if geometry.plane is not None:
        return placed_grid(shape, np.array(geometry.plane)[:, [1, 0, 2, 3]])
    spacing = tuple(geometry.spacing[axis] for axis in swapped) if geometry.spacing else None
    return Grid(shape, spacing, frames=True)


def _in_file_order(pixels: np.ndarray, grid: Grid) -> np.ndarray:
    return pixels.reshape([grid.shape[axis] for axis in grid.order]).transpose(np.argsort(grid.order))


def _check_shape(shape: tuple[int, ...], geometry: Geometry, path: Path) -> None:
    if tuple(shape) != tuple(geometry.shape):
        raise ValueError(f"{path} was given pixels of shape {shape} for a grid of {geometry.shape}.")


@contextmanager
def _writing(path: Path, source: Path | None = None) -> Iterator[Path]:
    if source is not None and path.exists() and source.exists() and path.samefile(source):
        raise RfsegError(f"{path} is the image itself, and would be overwritten. Choose another folder.")
    try:
        with atomic_path(path) as temporary:
            yield temporary
    except OSError as error:
        raise RfsegError(
            f"{path} cannot be written: {error.strerror or error}. "
            "Check the folder's permissions and free space."
        ) from error
