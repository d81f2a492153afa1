"""Synthetic subjects made from one labelled volume by smooth deformation, a bias field and noise."""

from pathlib import Path

import numpy as np
from scipy import ndimage

from rfseg.data.description import Description
from rfseg.data.pairs import read_pair
from rfseg.data.synthetic.folder import write_set
from rfseg.data.synthetic.random_fields import smooth_field
from rfseg.data.writing import write_volume
from rfseg.errors import RfsegError

# Each scale of deformation as its width and standard deviation in mm. Together they stretch tissue by about
# 8%, which is over ten standard deviations short of folding it.
_DEFORMATIONS = ((30, 2.5), (8, 0.6))
_BIAS_WIDTH, _BIAS = 60, 0.1
_NOISE = 0.03  # Of the mean brightness above the background.


def write_cohort(
    image: Path, label: Path, folder: Path, count: int, seed: int, description: Description
) -> Path:
    """Write `count` subjects on the scan's own grid, and return the path of their `dataset.yaml`.

    They take their label names, pairs, unscored labels and modality from `description`.
    """
    segments = {name: value for value, name in description.labels.items()}
    scan, mask = read_pair(
        [image], [label], segments=segments or None, trust_image_header=description.trust_image_header
    )
    affine, spacing = scan.geometry.affine, scan.geometry.spacing
    if affine is None or spacing is None or len(scan.pixels) != 1:
        raise RfsegError(
            f"{image} is not one volume with a known orientation and spacing, which a cohort is made from. "
            "Give a 3D scan with one channel, such as a NIfTI file."
        )
    values = [value for value in np.unique(mask.pixels).tolist() if value]
    if not values:
        raise RfsegError(f"{label} is empty. Give a mask with at least one label.")
    names = description.labels or {value: mask.segment_names.get(value, f"label {value}") for value in values}
    if unnamed := sorted(set(values) - set(names)):
        raise RfsegError(f"{label} holds the values {unnamed}, which the description lacks. List them there.")

    def write_subject(rng: np.random.Generator, *paths: Path) -> None:
        for pixels, path in zip(vary_subject(scan.pixels[0], mask.pixels, spacing, rng), paths, strict=True):
            write_volume(pixels, path, affine)

    facts = {
        "name": f"synthetic {description.name or 'cohort'}".replace(" ", "_"),
        "source": "Synthetic subjects, deformed from one scan. Their scores say nothing about real people.",
        "labels": names,
        **description.model_dump(
            mode="json", include={"pairs", "unscored", "modality"}, exclude_defaults=True
        ),
    }
    return write_set(folder, facts, count, seed, ".nii.gz", write_subject)


def vary_subject(
    image: np.ndarray, mask: np.ndarray, spacing: tuple[float, ...], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A `float32` image and its mask, deformed together. A background at the lowest value stays flat."""

    def field(width: float) -> np.ndarray:
        return smooth_field(image.shape, [width / step for step in spacing], rng)

    sources = np.indices(image.shape, np.float32)
    for source, step in zip(sources, spacing, strict=True):
        for width, deviation in _DEFORMATIONS:
            source += field(width) * np.float32(deviation / step)
    background = np.float32(image.min())
    signal = ndimage.map_coordinates(image - background, sources, order=1, mode="nearest")
    mask = ndimage.map_coordinates(mask, sources, order=0, mode="nearest")

    inside = signal > 0
    tissue = signal[inside] * np.exp(_BIAS * field(_BIAS_WIDTH)[inside])
    if tissue.size:
        # Like a magnitude image, noise never takes a voxel below the background.
        signal[inside] = abs(tissue + _NOISE * tissue.mean() * rng.standard_normal(tissue.size))
    return signal + background, mask
