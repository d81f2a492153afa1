"""What a pixel's surroundings look like, ring by ring outwards, in 2D or 3D."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from scipy import ndimage, special

_GROWTH = 1.3  # Each ring reaches this much farther than the one inside it.
_DIRECTIONS = {2: 20, 3: 32}
_HARMONICS = (1, 2, 3, 4)


def ring_windows(smallest: float, largest: float) -> np.ndarray:
    """The sides of nested windows. A ring lies between two neighbours."""
    rings = max(round(math.log(largest / smallest, _GROWTH)), 1)
    return np.geomspace(smallest, max(largest, smallest * _GROWTH), rings + 1)


def describe(
    image: np.ndarray, pixel: Sequence[float], points: np.ndarray, windows: np.ndarray
) -> np.ndarray:
    """Features `(rings, points, features)` of `points (n, axes)` in a z-scored `image (channels, *shape)`.

    A ring reads nothing outside its window but the point's own neighbours, and zeros beyond the image.
    Most do not change when the scene turns, so that few images teach every pose. The rest say which way
    is which, because anatomy has a front and a back.

    Args:
        pixel: The length of a pixel along each axis, in the unit of `windows`.
    """
    directions = _directions(len(pixel))
    bases = [_harmonic_basis(directions, order) for order in _HARMONICS]
    sums = _summed_areas(_maps(image, pixel))
    outlined = 2 * len(image)  # Brightness and edges are followed round the ring. Texture is averaged.
    rings, inner = [], None
    for boxes in _ring_boxes(windows, directions, np.asarray(pixel)):
        values = _box_means(sums, points, *boxes)
        outline = values[:, :, :outlined].transpose(0, 2, 1).reshape(-1, len(directions))
        waves = [outline @ basis for basis in bases]
        features = [outline.min(1), outline.max(1), *waves[0].T]
        for wave, inner_wave in zip(waves, inner or waves, strict=True):
            agreement = np.einsum("nw,nw->n", wave, inner_wave)
            features += [np.linalg.norm(wave, axis=1), np.sign(agreement) * np.sqrt(np.abs(agreement))]
        rings.append(np.hstack([values.mean(1), np.stack(features, 1).reshape(len(points), -1)]))
        inner = waves
    return np.stack(rings).astype(np.float32)


def _directions(axes: int) -> np.ndarray:
    """Unit vectors spread evenly round a circle, or over a sphere by the golden angle."""
    steps = np.arange(_DIRECTIONS[axes])
    if axes == 2:
        angle = 2 * np.pi * steps / len(steps)
        return np.stack([np.sin(angle), np.cos(angle)], 1)
    height, angle = 1 - (2 * steps + 1) / len(steps), steps * np.pi * (3 - math.sqrt(5))
    radius = np.sqrt(1 - height**2)
    return np.stack([radius * np.sin(angle), radius * np.cos(angle), height], 1)


def _harmonic_basis(directions: np.ndarray, order: int) -> np.ndarray:
    """Circular or spherical harmonics of one order. Turning a ring keeps the length of its projection."""
    if directions.shape[1] == 2:
        angle = order * np.arctan2(*directions.T)
        basis = np.stack([np.sin(angle), np.cos(angle)], 1)
    else:
        polar, azimuth = np.arccos(directions[:, 2]), np.arctan2(directions[:, 0], directions[:, 1])
        waves = [special.lpmv(m, order, np.cos(polar)) * np.exp(1j * m * azimuth) for m in range(order + 1)]
        basis = np.stack([wave.real for wave in waves] + [wave.imag for wave in waves[1:]], 1)
    basis -= basis.mean(0)
    return (basis / np.linalg.norm(basis, axis=0)).astype(np.float32)


def _maps(image: np.ndarray, pixel: Sequence[float]) -> list[np.ndarray]:
    """Each channel's brightness and edge strength; then the grain of their mean, and its direction."""
    slopes = [
        [ndimage.correlate1d(channel, np.array([-1, 0, 1]) / step, axis) for axis, step in enumerate(pixel)]
        for channel in image
    ]
    edges = [np.sqrt(sum(slope**2 for slope in channel)) for channel in slopes]
    slope, edge = np.mean(slopes, axis=0), np.mean(edges, axis=0) + 1e-6
    pairs = list(itertools.combinations_with_replacement(slope, 2))[:-1]
    return [*image, *edges, np.abs(ndimage.laplace(image.mean(0))), *(a * b / edge for a, b in pairs)]


def _summed_areas(maps: list[np.ndarray]) -> np.ndarray:
    sums = np.zeros((*(side + 1 for side in maps[0].shape), len(maps)))
    sums[(slice(1, None),) * maps[0].ndim] = np.stack(maps, -1)
    for axis in range(maps[0].ndim):
        np.cumsum(sums, axis, out=sums)
    return sums


def _ring_boxes(
    windows: np.ndarray, directions: np.ndarray, pixel: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each ring, the first and last offsets `(directions, axes)` of the boxes that tile it."""
    here = np.zeros(directions.shape, int)
    boxes = [(here, here)]
    for inner, outer in itertools.pairwise(windows / 2):
        centre, half = directions * (inner + outer) / 2 / pixel, (outer - inner) / 2 / pixel
        # The maps look one pixel farther than the box.
        reach = np.maximum(np.floor(outer / pixel - 1.5), 0)
        first = np.rint(centre - np.maximum(half - 0.5, 0))
        last = first + np.maximum(np.rint(2 * half) - 1, 0)
        boxes.append((np.clip(first, -reach, reach).astype(int), np.clip(last, -reach, reach).astype(int)))
    return boxes


def _box_means(sums: np.ndarray, points: np.ndarray, first: np.ndarray, last: np.ndarray) -> np.ndarray:
    """Means `(points, boxes, maps)`, at a cost that does not grow with the boxes."""
    shape = sums.shape[:-1]
    ends = [
        [
            np.clip(points[:, axis, None] + offset[:, axis], 0, side - 1) * math.prod(shape[axis + 1 :])
            for offset in (first, last + 1)
        ]
        for axis, side in enumerate(shape)
    ]
    flat = sums.reshape(-1, sums.shape[-1])
    total = np.zeros((len(points), len(first), flat.shape[1]))
    for corner in itertools.product((0, 1), repeat=len(shape)):
        add = np.subtract if corner.count(0) % 2 else np.add
        add(total, flat.take(sum(end[which] for end, which in zip(ends, corner, strict=True)), 0), out=total)
    return total.astype(np.float32) / np.prod(last - first + 1, 1, dtype=np.float32)[:, None]
