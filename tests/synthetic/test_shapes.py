import csv
import hashlib
import math

import numpy as np
import pytest
from scipy import ndimage

from rfseg.data.synthetic.shapes import SHAPE_SETS, draw_shapes
from rfseg.resources import PUBLISHED


def drawn(name, size, index=0):
    return draw_shapes(name, size, np.random.default_rng([0, index]))


@pytest.mark.parametrize("name", SHAPE_SETS[::2])
def test_object_rate_matches_the_published_one(name):
    masks = (drawn(name, 576, index)[1] for index in range(1000))
    boxes = [math.prod(np.ptp(np.flatnonzero(mask.any(axis))) + 1 for axis in (0, 1)) for mask in masks]
    rate = np.mean(boxes) / 188**2
    with (PUBLISHED / "loos_results.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if (row["network"], row["trf"]) == ("unet", "204")]
    published = {row["dataset"]: float(row["object_rate"]) for row in rows}
    filled, contour = published[name], published[f"{name}_contour"]
    # The two published figures are samples of 150 masks of one kind. For set B they lie 8% apart.
    assert rate == pytest.approx(filled, rel=0.06 if name == "shapes_b" else 0.05)
    assert rate == pytest.approx(contour, rel=0.05)
    assert rate == pytest.approx((filled + contour) / 2, rel=0.03)


@pytest.mark.parametrize(
    ("name", "square", "triangle", "circle"),
    [("shapes_a", 140, 95, (90, 100)), ("shapes_a_large", 210, 143, (120, 135))],
)
def test_shapes_have_the_published_sizes_and_greys(name, square, triangle, circle):
    for index in range(10):
        image, mask = drawn(name, 600, index)
        regions, count = ndimage.label(mask, np.ones((3, 3)))
        areas = sorted(np.bincount(regions.ravel())[1:])
        assert count == 3
        assert areas[:2] == pytest.approx([3 * math.sqrt(3) / 4 * triangle**2, square**2], rel=0.01)
        assert circle[0] - 0.1 <= math.sqrt(areas[2] / math.pi) <= circle[1] + 0.1
        assert all(120 <= grey <= 170 for grey in ndimage.maximum(image, regions, [1, 2, 3]))


def test_type_b_shows_the_square_but_leaves_it_out_of_the_mask():
    (image_a, mask_a), (image_b, mask_b) = drawn("shapes_a", 600), drawn("shapes_b", 600)
    assert np.array_equal(image_a, image_b)
    assert (mask_a - mask_b).sum() == pytest.approx(140**2, rel=0.01)


def test_an_outline_is_five_pixels_wide_and_its_mask_is_filled():
    image, mask = drawn("shapes_a_contour", 600)
    assert np.array_equal(mask, drawn("shapes_a", 600)[1])
    depth = ndimage.distance_transform_edt(mask)
    assert image[(depth > 0) & (depth < 4)].min() >= 60
    assert not image[depth > 7].any()


@pytest.mark.parametrize("size", [48, 64, 97, 128])
def test_outlines_stay_closed_on_a_coarse_grid(size):
    for index in range(20):
        image, mask = drawn("shapes_a_contour", size, index)
        assert image.dtype == mask.dtype == np.uint8
        assert ndimage.binary_fill_holes(image >= 55)[mask == 1].mean() > 0.99


def test_a_case_is_the_same_on_every_machine():
    image, mask = drawn("shapes_b_contour", 96)
    assert hashlib.sha256(image.tobytes() + mask.tobytes()).hexdigest()[:16] == "dc5554791085fb42"
