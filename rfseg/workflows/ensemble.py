"""One or more trained runs that segment a scan together."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from rfseg.data.preparation import Placement, size_and_spacing
from rfseg.data.scan import Scan
from rfseg.data.transforms import to_source
from rfseg.errors import RfsegError
from rfseg.run_folder import RunPath
from rfseg.workflows.trained import TrainedRun

_UNLIKE = 1.5
"""How many times beyond the range of the training scans a size or a spacing counts as unlike them."""

Prepared = list[tuple[torch.Tensor, Placement]]


@dataclass(frozen=True)
class Segmentation:
    """On the scan's own grid: a `mask` in the user's values, and `(background and labels, *shape)`."""

    mask: np.ndarray
    probabilities: np.ndarray | None


class Ensemble:
    """Runs with the same labels, whose probabilities are averaged. Their networks and grids may differ.

    Args:
        runs: Run folders.
        settings: As for `TrainedRun`.
    """

    def __init__(self, runs: Sequence[RunPath], **settings: Any) -> None:
        if not runs:
            raise RfsegError("No run is named. Give at least one run folder.")
        self.members = [TrainedRun(run, **settings) for run in runs]
        first = self.members[0]
        self.labels = {int(value): name for value, name in first.config["data"]["labels"].items()}
        self.channels, self.source_dims = first.preparation.channels, first.preparation.source_dims
        for member in self.members:
            if member.preparation.labels != first.preparation.labels:
                raise RfsegError(
                    f"{member.run.path} has the labels {member.preparation.labels}, and {first.run.path} has "
                    f"{first.preparation.labels}. An ensemble needs runs with the same labels."
                )
            member.network  # noqa: B018 (damaged weights should fail here, not once for each scan)

    def __call__(self, scan: Scan, probabilities: bool = False) -> Segmentation:
        return self.segment(self.prepare(scan), probabilities)

    def prepare(self, scan: Scan) -> Prepared:
        """The work before the networks, which another thread may do."""
        return [member.prepare(scan) for member in self.members]

    def segment(self, prepared: Prepared, probabilities: bool = False) -> Segmentation:
        first = self.members[0]
        if len(self.members) == 1 and not probabilities:
            stack, placement = prepared[0]
            return Segmentation(first.cleaned(first.mask(first.logits(stack), placement)).cpu().numpy(), None)
        mean = None
        for member, (stack, placement) in zip(self.members, prepared, strict=True):
            logits = to_source(member.logits(stack), placement)
            logits = torch.cat([torch.zeros_like(logits), logits]) if len(logits) == 1 else logits
            share = logits.softmax(0).div_(len(self.members))
            mean = share if mean is None else mean.add_(share)
        assert mean is not None
        values = torch.tensor([0, *first.preparation.labels], dtype=torch.int32, device=mean.device)
        mask = first.cleaned(values[mean.max(0).indices])
        return Segmentation(mask.cpu().numpy(), mean.cpu().numpy() if probabilities else None)

    def differences(self, scan: Scan) -> list[str]:
        """How a scan is unlike those that the first run was trained on."""
        first = self.members[0]
        found, remarks = size_and_spacing(scan.geometry), []
        if len(scan.geometry.shape) != self.source_dims:
            return [f"it is {len(scan.geometry.shape)}D"]
        for measure, (low, high) in first.config["data"]["ranges"].items():
            value = found[measure]
            if value is None:
                if first.preparation.spacing:
                    remarks.append("its spacing is unknown, so it is taken to be that of the training scans")
            elif (np.multiply(value, _UNLIKE) < low).any() or (np.divide(value, _UNLIKE) > high).any():
                remarks.append(
                    f"its {measure} is {_axes(value)}; theirs ran from {_axes(low)} to {_axes(high)}"
                )
        return remarks


def _axes(values: Sequence[float]) -> str:
    return " x ".join(f"{value:.4g}" for value in values)
