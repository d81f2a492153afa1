"""The eight sets of Loos et al.: a circle, a triangle and a square on black."""

import math

import numpy as np

SHAPE_SETS = tuple(
    f"shapes_{kind}{size}{style}" for kind in "ab" for size in ("", "_large") for style in ("", "_contour")
)
_CANVAS = 600  # Every length below is on a canvas of this side.
_OUTLINE = 5
# Cells a side, the square's side, the triangle's circumradius, and the range of the circle's radius.
_SMALL = (3, 140, 95, (90, 100))
_LARGE = (2, 210, 143, (120, 135))


def draw_shapes(name: str, image_size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """One image of a set in `SHAPE_SETS` and its 0/1 mask, both `uint8 (image_size, image_size)`.

    The same generator state gives the same scene at every size. The image's edges are anti-aliased and an
    outline is at least one pixel wide, so that it stays closed on a coarse grid.
    """
    cells, square_side, triangle_radius, circle_radii = _LARGE if "large" in name else _SMALL
    scale = image_size / _CANVAS
    outline = max(_OUTLINE * scale, 1.0)
    # Each shape as its number of sides and the distance from its centre to a side.
    shapes = [(0, rng.uniform(*circle_radii)), (3, triangle_radius / 2), (4, square_side / 2)]
    places = np.argsort(rng.random(cells**2))

    image = np.zeros((image_size, image_size), np.uint8)
    mask = np.zeros_like(image)
    for (sides, inradius), place in zip(shapes, places, strict=False):
        angle, grey = rng.uniform(0, 2 * math.pi), math.floor(rng.uniform(120, 171))
        centre = [(index + 0.5) * image_size / cells for index in divmod(int(place), cells)]
        reach = scale * inradius / (math.cos(math.pi / sides) if sides else 1) + 1
        box = tuple(slice(max(int(at - reach), 0), min(math.ceil(at + reach), image_size)) for at in centre)
        rows, columns = (axis + 0.5 - at for axis, at in zip(np.ogrid[box], centre, strict=True))
        depth = scale * inradius - _gauge(rows, columns, sides, angle)
        cover = np.clip(depth + 0.5, 0, 1)
        if "contour" in name:
            cover -= np.clip(depth + 0.5 - outline, 0, 1)
        image[box] = np.maximum(image[box], np.rint(grey * cover).astype(np.uint8))
        if sides != 4 or name.startswith("shapes_a"):
            mask[box] |= depth >= 0
    return image, mask


def _gauge(rows: np.ndarray, columns: np.ndarray, sides: int, angle: float) -> np.ndarray:
    """The inradius of the circle (no sides) or regular polygon that passes through each point."""
    if not sides:
        return np.sqrt(rows**2 + columns**2)
    normals = [angle + 2 * math.pi * side / sides for side in range(sides)]
    return np.max([rows * math.sin(normal) + columns * math.cos(normal) for normal in normals], axis=0)
