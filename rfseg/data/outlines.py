"""Filling masks that were drawn as outlines."""

import numpy as np
from scipy import ndimage

_TOUCHING = np.ones((3, 3), bool)
_STRAY_PIXELS = 8  # how far inside its hull a line may run and still be the hull's edge
_MAX_ARCS = 64


def filled(mask: np.ndarray) -> np.ndarray:
    """Fill each label's outlines, in a picture or in each slice along a volume's last axis.

    A closed outline keeps its shape. An open one, such as an ellipse that leaves the image, becomes its
    convex hull. Where one label lies within another, the smaller stays on top.
    """
    if mask.ndim == 3:
        return np.stack([filled(mask[..., index]) for index in range(mask.shape[-1])], axis=-1)
    result = np.zeros_like(mask)
    drawn = mask != 0
    if not drawn.any():
        return result
    rows, columns = np.flatnonzero(drawn.any(axis=1)), np.flatnonzero(drawn.any(axis=0))
    box = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    regions = [(value, _fill(mask[box] == value)) for value in np.unique(mask[drawn])]
    for value, region in sorted(regions, key=lambda pair: -np.count_nonzero(pair[1])):
        result[box][region] = value
    return result


def _fill(lines: np.ndarray) -> np.ndarray:
    gaps, _ = ndimage.label(np.pad(~lines, 1, constant_values=True))
    solid = gaps[1:-1, 1:-1] != gaps[0, 0]
    parts, _ = ndimage.label(solid, _TOUCHING)
    arcs = []
    for number, box in enumerate(ndimage.find_objects(parts), start=1):
        part = parts[box] == number
        if _is_open(part, lines[box]):
            arcs.append(np.argwhere(part) + np.array([box[0].start, box[1].start]))
    for outline in _join_arcs(arcs):
        _paint_hull(solid, outline)
    return solid


def _is_open(part: np.ndarray, lines: np.ndarray) -> bool:
    """Whether a shape, with its holes filled, is still only a line."""
    area = np.count_nonzero(part)
    if area > 1.2 * np.count_nonzero(part & lines):
        return False
    if min(part.shape) > 3 and area > 0.7 * part.size:  # a small solid spot
        return False
    width = max(5, max(part.shape) // 25)
    return bool(ndimage.minimum_filter(part, width, mode="constant").sum() < 0.05 * area)


def _join_arcs(arcs: list[np.ndarray]) -> list[np.ndarray]:
    """Group the pieces that run along one convex outline."""
    if len(arcs) > _MAX_ARCS:  # a dotted line
        return [np.concatenate(arcs)]
    outlines: list[np.ndarray] = []
    for arc in sorted(arcs, key=len, reverse=True):
        for index, outline in enumerate(outlines):
            both = np.concatenate([outline, arc])
            edges = _hull_edges(both)
            depth = -(both @ edges[:, :2].T + edges[:, 2]).max(axis=1)
            if np.mean(depth < _STRAY_PIXELS) > 0.95:
                outlines[index] = both
                break
        else:
            outlines.append(arc)
    return outlines


def _hull_edges(points: np.ndarray) -> np.ndarray:
    """Rows `(a, b, c)` with `a * row + b * column + c <= 0` inside the convex hull of these pixels."""
    from scipy.spatial import ConvexHull

    # Each pixel is a small diamond, so that a straight line has a hull too.
    corners = points[:, None] + np.array([[0.25, 0], [-0.25, 0], [0, 0.25], [0, -0.25]])
    return ConvexHull(corners.reshape(-1, 2)).equations


def _paint_hull(canvas: np.ndarray, points: np.ndarray) -> None:
    a, b, c = _hull_edges(points).T
    rows = np.arange(points[:, 0].min(), points[:, 0].max() + 1)
    reach = -(rows[:, None] * a + c)
    left, right = b < -1e-9, b > 1e-9
    first = (reach[:, left] / b[left]).max(axis=1, keepdims=True)
    last = (reach[:, right] / b[right]).min(axis=1, keepdims=True)
    columns = np.arange(canvas.shape[1])
    canvas[rows] |= (columns >= first) & (columns <= last)
