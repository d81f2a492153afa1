"""The batches of training and validation, cut and augmented on the device."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np
import torch

from rfseg.data.prepared import PreparedCase
from rfseg.engine import ranks
from rfseg.engine.augmentation import Augmentation
from rfseg.engine.execution import Execution
from rfseg.engine.windows import centred_corner, cut, cut_centre, grown

_SHARE_OF_MEMORY = 0.2
_POINTS_PER_LABEL = 256
_PIXELS_IN_A_VALIDATION_BATCH = 2**20


class Stacks:
    """The `(image, classes)` stack of each case: on the device when all fit, otherwise mapped from disk."""

    def __init__(self, cases: Sequence[PreparedCase], execution: Execution) -> None:
        self.cases, self.device = cases, execution.device
        size = sum(case.image_file.stat().st_size + case.label_file.stat().st_size for case in cases)
        fits = size < _SHARE_OF_MEMORY * execution.free_memory()
        self._held = [
            (case.image().to(self.device, copy=True), case.label().to(self.device, copy=True))
            for case in (cases if fits else ())
        ]

    def __getitem__(self, index: int) -> tuple[torch.Tensor, torch.Tensor]:
        return self._held[index] if self._held else (self.cases[index].image(), self.cases[index].label())


class TrainingBatches:
    """One epoch of batches, which depends on nothing but `seed` and `epoch`.

    A sample is a whole image or a slice. One that is larger than the patch gives a random patch, which
    is centred on a random label's pixel in `foreground_share` of the draws. A smaller one is padded.
    Several processes divide each batch among them, so the steps of an epoch do not depend on their number.
    """

    def __init__(
        self,
        stacks: Stacks,
        patch: Sequence[int],
        margin: Sequence[int],
        batch_size: int,
        patches_per_image: int,
        foreground_share: float,
        augmentation: Augmentation,
        seed: int,
        steps: int | None = None,
    ) -> None:
        self.stacks, self.patch, self.margin = stacks, patch, margin
        self.labelled = grown(patch, margin, -1)
        self.batch_size, self.foreground_share = batch_size, foreground_share
        self.augmentation, self.seed = augmentation, seed
        self.epoch = 1
        self.samples = [(i, j) for i, case in enumerate(stacks.cases) for j in range(case.placement.images)]
        self._draws = len(self.samples) * augmentation.copies * patches_per_image
        self.steps = steps or math.ceil(self._draws / batch_size)
        self._points: dict[int, list[np.ndarray]] = {}

    def __len__(self) -> int:
        return self.steps

    def __iter__(self) -> Iterator[dict[str, torch.Tensor]]:
        shuffler, wanted = np.random.default_rng([self.seed, self.epoch]), self.steps * self.batch_size
        # The last batch is filled from a further pass: batch norm and tuned kernels both want one size.
        passes = [shuffler.permutation(self._draws) for _ in range(math.ceil(wanted / self._draws))]
        order = np.concatenate(passes)[:wanted].reshape(self.steps, self.batch_size)
        rng = np.random.default_rng([self.seed, self.epoch, 1 + ranks.rank()])
        for draws in order[:, ranks.rank() :: ranks.size()]:
            copies, samples = np.divmod(draws, len(self.samples))
            images, classes = (
                torch.stack(patches).to(self.stacks.device, non_blocking=True)
                for patches in zip(*(self._patch(sample, rng) for sample in samples), strict=True)
            )
            items = np.column_stack([copies % self.augmentation.copies, samples])
            images, classes = self.augmentation(images, classes, items, rng)
            labelled = grown(classes.shape[2:], self.margin, -1)
            yield {"image": images, "label": cut_centre(classes, labelled).float()}

    def _patch(self, sample: int, rng: np.random.Generator) -> tuple[torch.Tensor, torch.Tensor]:
        case, index = self.samples[sample]
        images, classes = self.stacks[case]
        shape = images.shape[2:]
        corner = np.array(centred_corner(shape, self.labelled))
        room = np.subtract(shape, self.labelled)
        if (room > 0).any():
            points = self._foreground(sample) if rng.random() < self.foreground_share else []
            centre = rng.choice(points[rng.integers(len(points))]) if points else rng.integers(shape)
            corner = np.where(room > 0, np.clip(centre - np.floor_divide(self.labelled, 2), 0, room), corner)
        start = (corner - self.margin).tolist()
        return cut(images[index], start, self.patch), cut(classes[index], start, self.patch)

    def _foreground(self, sample: int) -> list[np.ndarray]:
        """Some pixels of each label in a sample, so that small labels are drawn as often as large ones."""
        if sample not in self._points:
            case, index = self.samples[sample]
            classes = self.stacks.cases[case].label()[index, 0].numpy()
            where = np.flatnonzero(classes)
            found = classes.ravel()[where]
            rng = np.random.default_rng(sample)
            chosen = (rng.choice(where[found == label], _POINTS_PER_LABEL) for label in np.unique(found))
            self._points[sample] = [
                np.array(np.unravel_index(flat, classes.shape), np.int32).T for flat in chosen
            ]
        return self._points[sample]


class ValidationBatches:
    """Whole cases, several at a time where they are small and of one size."""

    def __init__(self, stacks: Stacks) -> None:
        self.stacks = stacks
        sizes = [(case.placement.images, *case.placement.shape) for case in stacks.cases]
        self._groups: list[list[int]] = []
        for size, group in groupby(sorted(range(len(sizes)), key=sizes.__getitem__), sizes.__getitem__):
            alike, together = list(group), max(_PIXELS_IN_A_VALIDATION_BATCH // math.prod(size), 1)
            self._groups += [alike[start : start + together] for start in range(0, len(alike), together)]

    def __len__(self) -> int:
        return len(self._groups)

    def __iter__(self) -> Iterator[dict[str, torch.Tensor | int]]:
        for group in self._groups:
            images, classes = zip(*(self.stacks[index] for index in group), strict=True)
            yield {"image": torch.cat(images), "label": torch.cat(classes), "cases": len(group)}
