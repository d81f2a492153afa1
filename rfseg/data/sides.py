"""Whether a mirror image is a fair example of the same labels."""

from collections.abc import Sequence

import torch
from pydantic import BaseModel, ConfigDict

from rfseg.data.preparation import Preparation
from rfseg.data.prepared import PreparedCase

_CASES_EXAMINED = 64
_MOST_ON_ONE_SIDE = 0.75


class Mirror(BaseModel):
    """A left-right flip on the network's grid."""

    model_config = ConfigDict(frozen=True)

    axis: int
    classes: tuple[int, ...]
    """What each class, from the background up, becomes in the mirror."""


def find_mirror(
    training: Sequence[PreparedCase], preparation: Preparation, pairs: Sequence[tuple[int, int]]
) -> Mirror | None:
    """The flip that swaps paired labels, or None where a flip could teach the wrong side.

    That is so when the grid has no known left-right axis, or when a label with no partner keeps to
    one side of the image or of the other labels.
    """
    oriented = all(case.source.geometry.affine is not None for case in training)
    if preparation.source_dims == 3 and (not oriented or preparation.slice_axis == 0):
        return None
    axis = 0 if preparation.source_dims == 3 else 1
    partners = dict(pairs) | {right: left for left, right in pairs}
    values = (0, *preparation.labels)
    if any(partners.get(value, value) not in values for value in values):
        return None
    classes = tuple(values.index(partners.get(value, value)) for value in values)
    examined = training[:: len(training) // _CASES_EXAMINED + 1]
    shares = torch.stack([_shares_on_first_side(case.label(), axis, len(values)) for case in examined])
    sided = ((shares.nanmean(0) - 0.5).abs() > _MOST_ON_ONE_SIDE - 0.5).any(0).tolist()
    if any(sided[index] and classes[index] == index for index in range(1, len(classes))):
        return None
    return Mirror(axis=axis, classes=classes)


def _shares_on_first_side(label: torch.Tensor, axis: int, classes: int) -> torch.Tensor:
    """`(2, classes)`: each class's share before the image's centre, and before the labels' centre."""
    planes = label.unbind(axis + 2)
    counts = torch.stack([plane.flatten().bincount(minlength=classes) for plane in planes]).double()
    positions = torch.arange(len(planes), dtype=torch.float64)
    foreground = counts[:, 1:].sum(1)
    centres = torch.stack([positions.mean(), positions @ foreground / foreground.sum()])
    return (centres[:, None] - positions + 0.5).clamp(0, 1) @ counts / counts.sum(0)
