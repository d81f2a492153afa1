"""A scan in memory, and the grid that it lies on."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Geometry:
    """A grid of pixels.

    Attributes:
        shape: Rows and columns of a 2D picture; three axes for a volume.
        spacing: Millimetres per pixel along each axis of `shape`, or None where unknown.
        affine: For a volume whose file gives an orientation, the 4x4 matrix from an index into `shape`
            to RAS+ millimetres, as nested lists. Otherwise None.
    """

    shape: tuple[int, ...]
    spacing: tuple[float, ...] | None = None
    affine: list[list[float]] | None = None


@dataclass(frozen=True)
class Scan:
    """Finite pixels `(channels, *shape)` of an image, or whole numbers `(*shape)` of a mask."""

    pixels: np.ndarray
    geometry: Geometry
    notes: tuple[str, ...] = ()
    """What reading changed that the user should know, as sentences."""
