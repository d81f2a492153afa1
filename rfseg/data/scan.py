"""A scan in memory, and the grid that it lies on."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np


@dataclass(frozen=True)
class Geometry:
    """A grid of pixels.

    Attributes:
        shape: Rows and columns of a 2D picture; three axes for a volume.
        spacing: Millimetres per pixel along each axis of `shape`, or None where unknown.
        affine: For a volume whose file gives an orientation, the 4x4 matrix from an index into `shape`
            to RAS+ millimetres, as nested lists. Otherwise None.
        plane: The same matrix for a 2D slice whose file places it in the body, from (row, column, 0).
        frames: Whether this is a stack of pictures with no orientation: (rows, columns, frames).
    """

    shape: tuple[int, ...]
    spacing: tuple[float, ...] | None = None
    affine: list[list[float]] | None = None
    plane: list[list[float]] | None = None
    frames: bool = False


@dataclass(frozen=True)
class Scan:
    """Finite pixels `(channels, *shape)` of an image, or whole numbers `(*shape)` of a mask."""

    pixels: np.ndarray
    geometry: Geometry
    notes: tuple[str, ...] = ()
    """What reading changed that the user should know, as sentences."""
    segment_names: dict[int, str] = field(default_factory=dict)
    """For a Slicer segmentation, the name that goes with each value of `pixels`."""
    source: Path | None = None
    """The file that it was read from, for messages."""
