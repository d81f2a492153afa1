"""Connected regions. Pixels of one label that touch, even at a corner, belong to one region."""

from collections.abc import Mapping, Sequence

import cc3d
import numpy as np
import torch
from torch import Tensor

from rfseg.errors import RfsegError
from rfseg.metrics.label_maps import as_label_map, check_labels, differs, foreground_box


def count_regions(label_map: Tensor, labels: Sequence[int]) -> list[int]:
    """How many connected regions each label has."""
    label_map = as_label_map(label_map)
    _, owners = _regions(label_map[foreground_box(label_map)])
    return _tally(owners, check_labels(labels))


def count_isolated_regions(prediction: Tensor, reference: Tensor, labels: Sequence[int]) -> list[int]:
    """How many of each label's predicted regions share no pixel with that label in the reference."""
    numbers, owners = _regions(prediction)
    shared = differs(prediction, 0) & ~differs(prediction, reference)
    owners[numbers[shared.view(torch.bool).cpu().numpy()]] = 0
    return _tally(owners, labels)


def keep_largest_regions(label_map: Tensor, counts: Mapping[int, int]) -> Tensor:
    """A copy of `label_map` in which each label in `counts` keeps only that many regions, the largest.

    The others become background. Labels that are not in `counts` stay as they are.
    """
    if any(count < 0 for count in counts.values()):
        raise RfsegError(f"Cannot keep a negative number of regions: {dict(counts)}.")
    values = as_label_map(label_map)
    box = foreground_box(values)
    numbers, owners = _regions(values[box])
    sizes = np.bincount(numbers.ravel())
    removed = np.zeros(len(owners), dtype=bool)
    for label, count in zip(check_labels(list(counts)), counts.values(), strict=True):
        regions = np.flatnonzero(owners == label)
        removed[regions[np.argsort(-sizes[regions], kind="stable")[count:]]] = True
    kept = values.clone()
    kept[box].masked_fill_(torch.from_numpy(removed[numbers]).to(kept.device), 0)
    return kept.to(label_map.device, label_map.dtype)


def _regions(label_map: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's region number (0 for the background), and each region's label."""
    values = label_map.contiguous().cpu().numpy()
    # One pass for all labels. SciPy needs one for each, and scikit-image is ten times slower on solid shapes.
    numbers, count = cc3d.connected_components(values, return_N=True)
    owners = np.zeros(count + 1, dtype=values.dtype)
    inside = values != 0
    owners[numbers[inside]] = values[inside]
    return numbers, owners


def _tally(owners: np.ndarray, labels: Sequence[int]) -> list[int]:
    values, counts = np.unique(owners, return_counts=True)
    found = dict(zip(values.tolist(), counts.tolist(), strict=True))
    return [found.get(label, 0) for label in labels]
