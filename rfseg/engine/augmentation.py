"""Augmentation of whole batches, on their device. Classes have the shape `(batch, 1, *size)`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from monai.transforms import Compose
from monai.utils import convert_to_tensor
from scipy.spatial.transform import Rotation
from torch.nn import functional

from rfseg.data.sides import Mirror
from rfseg.errors import RfsegError

Batch = tuple[torch.Tensor, torch.Tensor]


class Augmentation:
    """Changes nothing. An epoch holds `copies` of each sample."""

    copies = 1

    def __call__(
        self, images: torch.Tensor, classes: torch.Tensor, items: np.ndarray, rng: np.random.Generator
    ) -> Batch:
        """`items` has a row `(copy, sample)` for each image of the batch."""
        return images, classes


class RightAngles(Augmentation):
    """The augmentation of Loos et al.: four extra copies of each image, each flipped and turned once."""

    copies = 5

    def __init__(self, mirror: Mirror | None, seed: int) -> None:
        self.mirror, self.seed = mirror, seed

    def __call__(
        self, images: torch.Tensor, classes: torch.Tensor, items: np.ndarray, rng: np.random.Generator
    ) -> Batch:
        changed = [self._copy(*sample) for sample in zip(images, classes, items.tolist(), strict=True)]
        return torch.stack([image for image, _ in changed]), torch.stack([label for _, label in changed])

    def _copy(self, image: torch.Tensor, classes: torch.Tensor, item: list[int]) -> Batch:
        if item[0] == 0:
            return image, classes
        rng = np.random.default_rng([self.seed, *item])
        for axis in (1, 2):
            # Every reflection turns left into right, whichever axis it runs along.
            if rng.random() < 0.5 and self.mirror:
                image, classes = image.flip(axis), _swap_sides(classes.flip(axis), self.mirror)
        if rng.random() < 0.5:
            turns = int(rng.integers(1, 4)) if image.shape[1] == image.shape[2] else 2
            image, classes = image.rot90(turns, (1, 2)), classes.rot90(turns, (1, 2))
        return image, classes


class AffineAndIntensity(Augmentation):
    """Ours: a small turn, zoom and shift in physical space, a mirror image, and a change of contrast."""

    TURN, ZOOM, SHIFT, CONTRAST, BRIGHTNESS = np.radians(15), 0.15, 0.05, 0.2, 0.15
    UNMOVED_SHARE = 0.3
    """Interpolation blurs, and test images are not interpolated."""
    THICK_SLICES = 3

    def __init__(self, mirror: Mirror | None, spacing: Sequence[float]) -> None:
        self.mirror, self.spacing = mirror, np.array(spacing)

    def __call__(
        self, images: torch.Tensor, classes: torch.Tensor, items: np.ndarray, rng: np.random.Generator
    ) -> Batch:
        def per_image(values: np.ndarray) -> torch.Tensor:
            column = torch.from_numpy(values).reshape(-1, *[1] * (images.ndim - 1))
            return column.to(images.device, non_blocking=True)

        count = len(images)
        mirrored = (rng.random(count) < 0.5) & (self.mirror is not None)
        matrices = np.stack([self._matrix(images.shape[2:], flip, rng) for flip in mirrored])
        theta = torch.from_numpy(matrices).float().to(images.device, non_blocking=True)
        grid = functional.affine_grid(theta, list(images.shape), align_corners=False)
        images = functional.grid_sample(images, grid, align_corners=False)
        classes = functional.grid_sample(classes.float(), grid, mode="nearest", align_corners=False)
        if self.mirror:
            classes = torch.where(per_image(mirrored), _swap_sides(classes, self.mirror), classes)
        contrast, brightness = rng.uniform(-1, 1, (2, count)).astype(np.float32)
        return images * per_image(1 + self.CONTRAST * contrast) + per_image(
            self.BRIGHTNESS * brightness
        ), classes

    def _matrix(self, size: Sequence[int], flip: bool, rng: np.random.Generator) -> np.ndarray:
        dims = len(size)
        strength = float(rng.random() >= self.UNMOVED_SHARE)
        turn = strength * rng.uniform(-self.TURN, self.TURN, 3)
        if dims == 2 or self.spacing.max() > self.THICK_SLICES * self.spacing.min():
            turn *= np.arange(3) == (2 if dims == 2 else self.spacing.argmax())
        zoom = np.exp(strength * rng.uniform(-self.ZOOM, self.ZOOM))
        extent = self.spacing * size
        linear = zoom * Rotation.from_rotvec(turn).as_matrix()[:dims, :dims] * extent / extent[:, None]
        if flip and self.mirror:
            linear[:, self.mirror.axis] *= -1
        shift = 2 * np.rint(rng.uniform(-self.SHIFT, self.SHIFT, dims) * size) / size
        # affine_grid lists the axes last first, and measures each from -1 to 1.
        return np.column_stack([linear[::-1, ::-1], shift[::-1]])


class PerSample(Augmentation):
    """A MONAI dictionary transform, or a list of them, applied to the `image` and `label` of each sample."""

    def __init__(self, transforms: Any) -> None:
        self.transform = Compose(transforms)

    def __call__(
        self, images: torch.Tensor, classes: torch.Tensor, items: np.ndarray, rng: np.random.Generator
    ) -> Batch:
        self.transform.set_random_state(int(rng.integers(2**31)))
        try:
            samples = [
                self.transform({"image": x, "label": y}) for x, y in zip(images, classes.float(), strict=True)
            ]
            images, classes = (
                torch.stack([convert_to_tensor(sample[key], device=images.device) for sample in samples])
                for key in ("image", "label")
            )
        except (RuntimeError, TypeError, KeyError, ValueError) as error:
            raise RfsegError(
                f"augmentation failed: {error.__cause__ or error}. It must take and give a dictionary "
                "with the keys image and label, each (channels, *size)."
            ) from error
        # A transform that interpolates leaves fractions at the edges of a label.
        return images.float(), classes.round()


def _swap_sides(classes: torch.Tensor, mirror: Mirror) -> torch.Tensor:
    if mirror.classes == tuple(range(len(mirror.classes))):
        return classes
    partners = torch.tensor(mirror.classes, dtype=classes.dtype).to(classes.device, non_blocking=True)
    return partners[classes.long()]
