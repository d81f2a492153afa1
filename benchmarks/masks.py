"""Synthetic pairs of a prediction and its reference, made of balls."""

from collections.abc import Sequence
from pathlib import Path

import nibabel as nib
import numpy as np

BRAIN = (171, 236, 191)
ORGAN = (200, 200, 200)
BODY = (512, 512, 600)
TOY = (48, 48, 48)
SPACING = (0.8, 0.8, 1.25)

Pair = tuple[np.ndarray, np.ndarray]


def sides(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape))


def rate(voxels: int, seconds: float) -> str:
    """How fast pairs were scored, counting a byte a voxel in each of the two masks."""
    return f"{2 * voxels / seconds / 1e6:,.1f} MB of masks a second."


def nuclei(shape: Sequence[int]) -> Pair:
    """Four touching structures on each side of a brain, of about 800 voxels each."""
    offsets = [(side * (shape[0] // 7), y, z) for side in (-1, 1) for y in (-4, 5) for z in (-4, 5)]
    return _similar_balls(shape, np.array(shape) // 2 + offsets, 6, 1)


def organ(shape: Sequence[int], width: float = 0.8) -> Pair:
    """One ball, whose width is a share of the shortest side."""
    return _similar_balls(shape, np.array([shape]) // 2, round(width * min(shape) / 2), min(shape) // 40)


def many_labels(shape: Sequence[int]) -> Pair:
    radius = max(min(shape) // 17, 3)
    centres = np.random.default_rng(1).integers(radius + 4, np.array(shape) - radius - 4, (100, 3))
    return _similar_balls(shape, centres, radius, 3)


def speckled(pair: Pair, share: float) -> Pair:
    """The pair, with a random label in a share of the prediction's pixels."""
    rng, labels = np.random.default_rng(0), int(pair[1].max())
    for plane in pair[0]:
        np.copyto(
            plane, rng.integers(0, labels + 1, plane.shape, np.uint8), where=rng.random(plane.shape) < share
        )
    return pair


def save_volume(voxels: np.ndarray, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(nib.Nifti1Image(voxels, np.diag([*SPACING, 1])), path)


def save_case(label_map: np.ndarray, folder: Path, name: str, seed: int = 0) -> None:
    """A mask in `labels/`, and in `images/` a noisy scan that is brighter inside it."""
    image = np.random.default_rng(seed).integers(0, 32, label_map.shape, np.int16)
    image[label_map > 0] += 100
    save_volume(image, folder / "images" / f"{name}.nii.gz")
    save_volume(label_map, folder / "labels" / f"{name}.nii.gz")


def _similar_balls(shape: Sequence[int], centres: np.ndarray, radius: int, shift: int) -> Pair:
    moves = np.random.default_rng(0).integers(-shift, shift + 1, centres.shape)
    return _balls(shape, centres + moves, radius - 1), _balls(shape, centres, radius)


def _balls(shape: Sequence[int], centres: np.ndarray, radius: int) -> np.ndarray:
    label_map = np.zeros(shape, np.uint8)
    squares = np.arange(-radius, radius + 1, dtype=np.int32) ** 2
    ball = squares[:, None, None] + squares[:, None] + squares < radius**2
    for label, centre in enumerate(centres.tolist(), 1):
        label_map[tuple(slice(at - radius, at + radius + 1) for at in centre)][ball] = label
    return label_map
