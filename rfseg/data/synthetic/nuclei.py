"""A small brain-like volume with four touching nuclei on each side of a midline, and decoys."""

import math

import numpy as np

from rfseg.data.synthetic.random_fields import smooth_field

# Each nucleus as its centre (outwards from the midline, forwards, upwards), its radius and its grey value.
# Lengths are in voxels of the smallest volume; they grow with the volume, but only to `_LARGEST_SCALE`,
# so that the midline and the horn stay within 25 voxels of every nucleus.
_NUCLEI = {
    "lateral": ((10.0, 0.0, -1.5), 4.1, 88),
    "basal": ((5.2, 0.0, -2.3), 3.6, 76),
    "centromedial": ((8.8, 0.0, 3.2), 2.6, 124),
    "cortico-superficial": ((4.8, 0.0, 2.5), 3.1, 112),
}
_HORN = ((8.0, -7.0, -1.0), (5.0, 1.6, 3.5))  # The centre and radii of a dark landmark behind the nuclei.
_GROUP = ((7.5, -1.0, 0.0), 9.0)  # A ball around all of those, which decoys keep out of.
SMALLEST_SIDE = 32
_LARGEST_SCALE = 1.45
_TISSUE, _FLUID, _TEXTURE, _NOISE, _BIAS = 100, 55, 2.5, 6, 0.03
_VOXELS_PER_DECOY = 6000

NUCLEI_LABELS = dict(enumerate((f"{side} {name}" for side in ("left", "right") for name in _NUCLEI), start=1))
NUCLEI_PAIRS = [[left, left + len(_NUCLEI)] for left in range(1, len(_NUCLEI) + 1)]


def draw_nuclei(side: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """One subject's `int16` image and `uint8` mask, both `(side, side, side)` along the R, A and S axes.

    The anatomy is mirror-symmetric but for chance, so a left-right flip with swapped labels is a valid
    subject. A decoy has the size and grey value of a nucleus: only its surroundings give it away.
    """
    shape = (side,) * 3
    scale = min(math.sqrt(side / SMALLEST_SIDE), _LARGEST_SCALE)
    half = side / 2 / scale
    origin = rng.uniform(-1, 1, 3) * (half - np.array([16, 12, 12])) / 2
    # Each voxel's place in the anatomy, bent a little differently in every subject.
    places = np.stack([smooth_field(shape, [6 * scale] * 3, rng) for _ in range(3)]) * np.float32(0.6)
    for place, index, start in zip(places, np.indices(shape, sparse=True), origin, strict=True):
        place += (index + 0.5) / scale - half - start

    def ball(centre: np.ndarray, radii: np.ndarray) -> tuple[tuple[slice, ...], np.ndarray]:
        """A box around an ellipsoid and, within it, the squared distance from its centre in radii."""
        ends = np.rint([(centre + origin + half + sign * (radii + 3)) * scale for sign in (-1, 1)])
        box = tuple(slice(*pair) for pair in np.clip(ends, 0, side).astype(int).T)
        offsets = [(place[box] - at) / size for place, at, size in zip(places, centre, radii, strict=True)]
        return box, np.square(offsets).sum(axis=0)

    image = np.full(shape, _TISSUE, np.float32)
    kinds = list(_NUCLEI.values())
    decoys = 0
    while decoys < (2 * half) ** 3 / _VOXELS_PER_DECOY:
        _, radius, grey = kinds[decoys % len(kinds)]
        centre = rng.uniform(radius - half, half - radius, 3) - origin
        if math.dist((abs(centre[0]), *centre[1:]), _GROUP[0]) > _GROUP[1] + radius:
            box, distance = ball(centre, radius * rng.uniform(0.9, 1.1, 3))
            image[box][distance < 1] = grey
            decoys += 1
    image[abs(places[0]) < 0.9] = _FLUID

    mask = np.zeros(shape, np.uint8)
    nearest = np.ones(shape)
    for first_label, mirror in ((1, np.array([-1, 1, 1])), (1 + len(kinds), np.ones(3))):
        box, distance = ball(mirror * _HORN[0], np.array(_HORN[1]))
        image[box][distance < 1] = _FLUID
        for label, (position, radius, grey) in enumerate(kinds, start=first_label):
            box, distance = ball(mirror * position, radius * rng.uniform(0.9, 1.1, 3))
            inside = distance < nearest[box]
            nearest[box][inside], mask[box][inside], image[box][inside] = distance[inside], label, grey

    image += _TEXTURE * smooth_field(shape, [2 * scale] * 3, rng)
    image *= np.exp(_BIAS * smooth_field(shape, [24] * 3, rng))
    return np.rint(image + _NOISE * rng.standard_normal(shape)).astype(np.int16), mask
