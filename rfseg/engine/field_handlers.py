"""ERF rate and object rate, as metrics for any MONAI or Ignite evaluator."""

import math
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any

import ignite.distributed as idist
import torch
from ignite.engine import Engine
from ignite.metrics import EpochWise, Metric, MetricUsage
from monai.handlers import from_engine
from torch import nn

from rfseg.metrics import box_volumes
from rfseg.receptive_field import TheoreticalField, effective_fields, erf_rate, theoretical_field

_IMAGE = from_engine(["image"])
_IMAGE_AND_LABEL = from_engine(["image", "label"])


class _FieldMetric(Metric):
    """The mean of a rate that rests on the theoretical field of the evaluator's network."""

    default_name: str

    def __init__(self, output_transform: Callable[[Any], Any], network: nn.Module | None) -> None:
        self._network = network
        self._fields: dict[tuple[int, ...], TheoreticalField] = {}
        super().__init__(output_transform, skip_unrolling=True)

    def attach(
        self, engine: Engine, name: str | None = None, usage: str | MetricUsage = EpochWise.usage_name
    ) -> None:
        self._engine: Any = engine
        super().attach(engine, name or self.default_name, usage)

    @property
    def network(self) -> nn.Module:
        # MONAI's evaluators attach their metrics before they have a network.
        return self._engine.network if self._network is None else self._network

    def reset(self) -> None:
        self.rates: list[float] = []

    def compute(self) -> float:
        rates = self.rates
        if idist.get_world_size() > 1:
            gathered: Any = idist.all_gather(rates)
            rates = [rate for process in gathered for rate in process]
        return fmean(rates) if rates else math.nan

    def field(self, image: torch.Tensor) -> TheoreticalField:
        size = tuple(image.shape)
        if size not in self._fields:
            self._fields[size] = theoretical_field(self.network, size[1:], size[0])
        return self._fields[size]


class ErfRate(_FieldMetric):
    """The ERF rate of each image's centre pixel, averaged over images.

    Args:
        output_transform: Takes `engine.state.output` to the network's inputs: a batch, or a list of
            `(channels, *size)`.
        network: By default the evaluator's own.
    """

    default_name = "erf_rate"

    def __init__(
        self, output_transform: Callable[[Any], Any] = _IMAGE, network: nn.Module | None = None
    ) -> None:
        super().__init__(output_transform, network)

    def update(self, output: Any) -> None:
        for image in output[0] if isinstance(output, tuple) else output:
            (magnitudes,) = effective_fields(
                self.network, image.as_subclass(torch.Tensor)[None], self.field(image)
            )
            self.rates.append(erf_rate(magnitudes))


class ObjectRate(_FieldMetric):
    """The size of the box around a label over that of the centre pixel's field, averaged where it is present.

    Args:
        output_transform: Takes `engine.state.output` to `(images, references)` on the network's grid. A
            reference is a label map `(1, *size)`, or one-hot with the background first.
        network: By default the evaluator's own.
        labels: The labels to count. By default, all but 0.
    """

    default_name = "object_rate"

    def __init__(
        self,
        output_transform: Callable[[Any], Any] = _IMAGE_AND_LABEL,
        network: nn.Module | None = None,
        labels: Sequence[int] | None = None,
    ) -> None:
        self.labels = labels
        super().__init__(output_transform, network)

    def update(self, output: Any) -> None:
        for image, reference in zip(*output, strict=True):
            channels = reference.as_subclass(torch.Tensor)
            label_map = channels[0].int() if len(channels) == 1 else channels.float().argmax(0)
            labels = self.labels or [label for label in label_map.unique().tolist() if label]
            boxes = box_volumes(label_map, labels).tolist() if labels else []
            self.rates += [box / math.prod(self.field(image).centre_size) for box in boxes if box]
