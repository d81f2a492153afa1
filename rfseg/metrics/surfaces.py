"""The surfaces of all labels, found in one pass over a label map."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from rfseg.metrics.label_maps import (
    CHUNK,
    Box,
    as_label_map,
    check_labels,
    coordinates,
    differs,
    foreground_box,
    label_positions,
)


@dataclass(frozen=True)
class Surface:
    """The pixels of one label that share a face with another label, the background or the image's edge.

    Attributes:
        label: The label's value.
        outlines: The label map with every pixel that is not on a surface set to 0. All labels share it.
        indices: This label's pixels in `outlines`, as ascending flat indices.
        box: The smallest box around them.
        faces: How many of the label's pixel faces lie open, across each axis.
    """

    label: int
    outlines: Tensor
    indices: Tensor
    box: Box
    faces: tuple[int, ...]

    def area(self, spacing: Sequence[float]) -> float:
        """The area of the open faces; in 2D, their length."""
        return sum(count * math.prod(spacing) / step for count, step in zip(self.faces, spacing, strict=True))


def find_surfaces(label_map: Tensor, labels: Sequence[int]) -> dict[int, Surface]:
    """The surface of each label that `label_map` holds."""
    shape, axes, device = label_map.shape, label_map.ndim, label_map.device
    padded = pad(label_map, (1, 1) * axes)
    outlines = torch.empty(shape, dtype=label_map.dtype, device=device)
    index_type = torch.int32 if label_map.numel() < 2**31 else torch.int64
    # The last column gathers the values that are not in `labels`.
    first = torch.full((axes, len(labels) + 1), max(shape), dtype=index_type, device=device)
    last = torch.zeros_like(first)
    faces = torch.zeros_like(first, dtype=torch.int64)
    pieces: list[list[Tensor]] = [[] for _ in labels]

    plane = math.prod(shape[1:])
    planes = max(1, CHUNK // plane)
    for start in range(0, shape[0], planes):
        open_faces = _open_faces(padded[start : start + planes + 2])
        slab = outlines[start : start + planes]
        torch.mul(label_map[start : start + planes], open_faces.amax(0).clamp_max_(1), out=slab)
        found = slab.flatten().nonzero()[:, 0]
        positions = label_positions(slab.flatten()[found], labels)
        indices = (found + start * plane).to(index_type)
        points, owners = coordinates(indices, shape), positions.expand(axes, -1)
        first.scatter_reduce_(1, owners, points, "amin")
        last.scatter_reduce_(1, owners, points, "amax")
        faces.scatter_add_(1, owners, open_faces.flatten(1)[:, found].long())
        sizes = positions.bincount(minlength=len(labels) + 1).tolist()
        grouped = indices[positions.int().argsort(stable=True)].split(sizes)
        for piece, group, size in zip(pieces, grouped, sizes, strict=False):
            if size:
                piece.append(group)

    rows = zip(labels, pieces, first.T.tolist(), (last + 1).T.tolist(), faces.T.tolist(), strict=False)
    return {
        label: Surface(label, outlines, torch.cat(piece), tuple(map(slice, starts, stops)), tuple(counts))
        for label, piece, starts, stops, counts in rows
        if piece
    }


def box_volumes(label_map: Tensor, labels: Sequence[int]) -> Tensor:
    """Pixels in the one box around all of each label's pixels, `(len(labels),)`; 0 where it has none."""
    label_map, labels = as_label_map(label_map), check_labels(labels)
    surfaces = find_surfaces(label_map[foreground_box(label_map)], labels) if labels else {}
    volumes = [label_map[surfaces[label].box].numel() if label in surfaces else 0 for label in labels]
    return torch.tensor(volumes, dtype=torch.int64, device=label_map.device)


def _open_faces(padded: Tensor) -> Tensor:
    """For each axis, how many of each inner pixel's two neighbours differ from it, `(axes, *inner shape)`."""
    inner = (slice(1, -1),) * padded.ndim
    counts = padded.new_empty((padded.ndim, *padded[inner].shape), dtype=torch.uint8)
    for axis in range(padded.ndim):
        lines = padded[(*inner[:axis], slice(None), *inner[axis + 1 :])]
        size = lines.shape[axis]
        steps = differs(lines.narrow(axis, 0, size - 1), lines.narrow(axis, 1, size - 1))
        torch.add(steps.narrow(axis, 0, size - 2), steps.narrow(axis, 1, size - 2), out=counts[axis])
    return counts
