"""A bounded sample of the training split, as a network would see it on the data's own grid."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from rfseg.advice.needs import Need, find_needs
from rfseg.advice.sampling import Example, choose_cases
from rfseg.advice.surroundings import ring_windows
from rfseg.data.preparation import Preparation, plan_preparation
from rfseg.data.splits import group_people
from rfseg.data.survey import DecodedCase
from rfseg.data.transforms import LoadCased, preparing_transform

MOST_PIXELS = 2**21
"""A larger scan is studied on a coarser grid."""
_PIXELS_IN_ALL = 2**25
_FEWEST_CASES, _MOST_CASES = 16, 64
_WIDEST_WINDOW = 1.5  # In image sides: from anywhere in its middle half, such a window shows the whole image.


@dataclass(frozen=True)
class Source:
    """Lengths are in source pixels. Where those are not square, the unit is their shortest side.

    Attributes:
        shape: The median size on the grid that training takes when it is given none.
        spacing: The median millimetres per pixel on that grid, if known.
    """

    cases: list[DecodedCase]
    preparation: Preparation
    shape: tuple[int, ...]
    spacing: tuple[float, ...] | None

    @classmethod
    def of(cls, training: Sequence[DecodedCase], labels: Sequence[int], ct: bool = False) -> "Source":
        axes = len(training[0].geometry.shape)
        preparation = plan_preparation(training, labels, axes, "zscore")
        placements = [preparation.place(case.geometry) for case in training]
        shape = tuple(np.median([place.shape for place in placements], axis=0).astype(int).tolist())
        spacings = [place.spacing for place in placements if place.spacing]
        spacing = preparation.spacing or (tuple(np.median(spacings, axis=0).tolist()) if spacings else None)
        count = np.clip(_PIXELS_IN_ALL // math.prod(shape), _FEWEST_CASES, _MOST_CASES)
        cases = [training[index] for index in choose_cases([case.label_counts for case in training], count)]
        if ct:
            preparation = plan_preparation(cases, labels, axes, "ct", spacing=preparation.spacing)
        return cls(cases, preparation, shape, spacing)

    @property
    def pixel(self) -> np.ndarray:
        """A source pixel's length along each axis."""
        return np.divide(self.spacing, min(self.spacing)) if self.spacing else np.ones(len(self.shape))

    @property
    def side(self) -> float:
        """The usual image's longest side."""
        return float(max(self.pixel * self.shape))

    def coarse_pixel(self, most_pixels: int, shape: Sequence[int] | None = None) -> np.ndarray:
        """The finest pixel that covers an image in `most_pixels`. The finest axes give way first."""
        extent = self.pixel * (shape or self.shape)
        pixel = self.pixel
        while (excess := np.prod(extent / pixel) / most_pixels) > 1.001:
            pixel = np.maximum(pixel, pixel.min() * excess ** (1 / len(pixel)))
        return pixel

    def windows(self, most_pixels: int = MOST_PIXELS) -> np.ndarray:
        return ring_windows(3 * self.coarse_pixel(most_pixels).min(), _WIDEST_WINDOW * self.side)

    def needs(self, most_pixels: int = MOST_PIXELS) -> list[Need]:
        """What each label needs, judged on images of at most `most_pixels`."""
        labels = len(self.preparation.labels)
        return find_needs(self.examples(most_pixels), len(self.cases), labels, self.windows(most_pixels))

    def examples(self, most_pixels: int = MOST_PIXELS) -> Iterator[Example]:
        return (self.example(case, most_pixels) for case in self.cases)

    def example(self, case: DecodedCase, most_pixels: int = MOST_PIXELS) -> Example:
        shape = self.preparation.place(case.geometry).shape
        extent = self.pixel * shape
        size = np.maximum(np.rint(extent / self.coarse_pixel(most_pixels, shape)), 1).astype(int)
        grid = self.preparation.model_copy(update={"image_size": tuple(size.tolist()), "spacing": None})
        stacks = preparing_transform(grid)(LoadCased(grid.labels)({"case": case}))
        pixel = tuple((extent / size).tolist())
        person = next(person for person in group_people(self.cases) if case.case in person)
        return Example(stacks["image"][0].numpy(), stacks["label"][0, 0].numpy(), pixel, person[0].patient)
