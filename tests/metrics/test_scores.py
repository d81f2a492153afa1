import math
from dataclasses import asdict

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from medpy.metric import binary
from monai.metrics import compute_average_surface_distance, compute_hausdorff_distance, compute_surface_dice
from scipy import ndimage

from rfseg.errors import RfsegError
from rfseg.metrics import MEASURES, SCORE_COLUMNS, dice_per_sample, distances, score_labels
from rfseg.metrics.surfaces import find_surfaces

LABELS = [53, 17, 255]


def blobs(shape, seed, smoothness=2.0):
    """Regions of the three labels, of background and of a value that is not scored."""
    noise = np.random.default_rng(seed).normal(size=(5, *shape))
    fields = ndimage.gaussian_filter(noise, (0, *[smoothness] * len(shape)))
    return np.array([0, *LABELS, 9], dtype=np.uint8)[fields.argmax(0)]


def score(prediction, reference, *args, **kwargs):
    return score_labels(torch.as_tensor(prediction), torch.as_tensor(reference), *args, **kwargs)


def assert_same(first, second):
    for one, other in zip(first, second, strict=True):
        assert asdict(one) == pytest.approx(asdict(other), nan_ok=True)


@pytest.fixture(params=["pairs", "transform", "either"])
def method(request, monkeypatch):
    overhead = {"pairs": math.inf, "transform": -math.inf, "either": 0}[request.param]
    monkeypatch.setattr(distances, "_TRANSFORM_OVERHEAD", overhead)


@pytest.mark.parametrize("spacing", [(0.31, 1.7), (0.7, 0.45, 5.0), (3.0, 1.0, 0.2)])
def test_scores_match_medpy_and_monai(spacing, method):
    shape = (70, 55) if len(spacing) == 2 else (26, 31, 19)
    prediction, reference = blobs(shape, 0), blobs(shape, 1)
    for found in score(prediction, reference, LABELS, spacing, tolerance=1.5):
        masks = prediction == found.label, reference == found.label
        batches = [torch.from_numpy(mask)[None, None] for mask in masks]
        monai = {"include_background": True, "spacing": spacing}
        expected = {
            "dice": binary.dc(*masks),
            "jaccard": binary.jc(*masks),
            "sensitivity": binary.sensitivity(*masks),
            "specificity": binary.specificity(*masks),
            "precision": binary.precision(*masks),
            "accuracy": np.mean(masks[0] == masks[1]),
            "assd": binary.assd(*masks, spacing),
            "hd95": compute_hausdorff_distance(*batches, percentile=95, **monai).item(),
            "surface_dice": compute_surface_dice(*batches, [1.5], **monai).item(),
            "predicted_volume": masks[0].sum() * math.prod(spacing),
            "reference_volume": masks[1].sum() * math.prod(spacing),
        }
        assert {name: getattr(found, name) for name in expected} == pytest.approx(expected, abs=1e-5)
        assert found.assd == pytest.approx(
            compute_average_surface_distance(*batches, symmetric=True, **monai).item(), abs=1e-5
        )
        assert (found.status, found.unit) == ("ok", "mm")


@pytest.mark.parametrize("seed", range(24))
def test_every_distance_matches_scipys_transform(seed, method, monkeypatch):
    """Speckle of any density in boxes of any size and place, in blocks so small that there are many."""
    monkeypatch.setattr(distances, "CHUNK", 700)
    monkeypatch.setattr(distances, "_block_size", lambda _: 2000)
    random = np.random.default_rng(seed)
    shape = random.integers(1, 34, 3) if seed % 3 else random.integers(1, 150, 2)
    spacing = np.exp(random.uniform(-2, 2, len(shape)))
    masks = np.zeros((2, *shape), dtype=np.uint8)
    for mask in masks:
        part = mask[tuple(slice(*np.sort(random.choice(size + 1, 2, replace=False))) for size in shape)]
        part = mask if random.random() < 0.5 else part
        part[...] = random.random(part.shape) < 10 ** random.uniform(-3, 0)
        part.flat[0] = 1
    source, target = (find_surfaces(torch.from_numpy(mask), [1])[1] for mask in masks)
    edges = [(mask > 0) & ~ndimage.binary_erosion(mask) for mask in masks]
    expected = ndimage.distance_transform_edt(~edges[1], spacing)[edges[0]]
    np.testing.assert_allclose(distances.nearest_distances(source, target, spacing.tolist()), expected, 1e-6)


def test_neighbours_far_from_the_origin_keep_their_exact_distance(method):
    prediction, reference = np.zeros((2, 3, 6000), dtype=np.uint8)
    prediction[0, 0] = reference[0, 0] = prediction[2, -2] = reference[2, -1] = 1
    assert score(prediction, reference, [1], (1.0, 0.977))[0].assd == pytest.approx(0.977 / 2, abs=1e-6)


def test_scores_do_not_depend_on_the_chunk_size(monkeypatch):
    maps = blobs((14, 15, 16), 2, 1.0), blobs((14, 15, 16), 3, 1.0)
    expected = score(*maps, LABELS, (1, 2, 3))
    for module in "distances", "overlap", "scores", "surfaces":
        monkeypatch.setattr(f"rfseg.metrics.{module}.CHUNK", 101)
    assert_same(score(*maps, LABELS, (1, 2, 3)), expected)


def test_statuses_and_empty_masks():
    prediction, reference = np.zeros((2, 30, 20), dtype=np.uint8)
    prediction[:4, :5] = reference[:4, :5] = 1
    reference[10:12, :5] = 2
    prediction[20:23, :5] = 3
    ok, missed, spurious, absent = score(prediction, reference, [1, 2, 3, 4], (1.0, 2.0))
    assert [each.status for each in (ok, missed, spurious, absent)] == ["ok", "missed", "spurious", "absent"]
    assert (ok.dice, ok.assd, ok.hd95, ok.surface_dice) == (1, 0, 0, 1)
    assert (ok.reference_volume, ok.reference_surface) == (4 * 10, 2 * (4 + 10))
    for wrong in missed, spurious:
        assert wrong.dice == wrong.jaccard == wrong.precision == wrong.surface_dice == 0
        assert wrong.assd == wrong.hd95 == 50
    assert missed.sensitivity == 0
    assert math.isnan(spurious.sensitivity)
    assert (missed.isolated_regions, spurious.isolated_regions) == (0, 1)
    assert all(math.isnan(getattr(absent, measure)) for measure in MEASURES)
    assert tuple(asdict(absent)) == SCORE_COLUMNS


def test_two_empty_maps():
    empty = np.zeros((4, 5, 6), dtype=np.uint8)
    assert [(each.status, each.unit) for each in score(empty, empty, [1])] == [("absent", "px")]
    assert score(empty, empty, []) == []


def test_a_mask_that_fills_the_image_in_half_precision():
    full = torch.ones(50, 60, 70, dtype=torch.float16)
    [found] = score(full, full, [1], (1, 2, 3))
    assert (found.dice, found.accuracy, found.assd, found.hd95, found.surface_dice) == (1, 1, 0, 0, 1)
    assert found.reference_volume == 50 * 120 * 210
    assert found.reference_surface == 2 * (50 * 120 + 50 * 210 + 120 * 210)
    assert math.isnan(found.specificity)


def test_a_distance_equal_to_the_tolerance_is_within_it(method):
    prediction, reference = np.zeros((2, 8, 8), dtype=np.uint8)
    prediction[0] = reference[5] = 1
    assert score(prediction, reference, [1], np.float32([0.2, 0.2]))[0].surface_dice == 1
    assert score(prediction, reference, [1], (0.201, 0.2))[0].surface_dice == 0


@pytest.mark.parametrize(
    ("dtype", "value"),
    [("bool", 1), ("int8", -3), ("int16", 256), ("uint16", 65535), ("uint32", 2**31 + 5), ("float32", 1024)],
)
def test_any_label_value_and_type(dtype, value):
    maps = [blobs((20, 20), seed) == 17 for seed in (0, 1)]
    [expected] = score(*(mask.astype(np.uint8) for mask in maps), [1])
    found, absent = score((maps[0] * value).astype(dtype), maps[1] * value, [value, value + 256])
    assert asdict(found) == asdict(expected) | {"label": value}
    assert absent.status == "absent"


@given(st.integers(0, 1000), st.permutations(range(3)), st.floats(0.1, 10))
def test_symmetries(seed, order, zoom):
    maps = blobs((9, 12, 7), seed, 1.0), blobs((9, 12, 7), seed + 1, 1.0)
    spacing = np.array([0.5, 1.25, 3.0])
    plain = score(*maps, LABELS, spacing)
    assert_same(score(*(each[::-1].copy().transpose(order) for each in maps), LABELS, spacing[order]), plain)
    for one, other in zip(plain, score(*maps[::-1], LABELS, spacing * zoom, zoom), strict=True):
        assert (other.dice, other.surface_dice) == (one.dice, one.surface_dice)
        assert (other.assd, other.hd95) == pytest.approx((one.assd * zoom, one.hd95 * zoom), rel=1e-5)


@given(st.integers(0, 1000))
def test_missing_a_structure_never_scores_better(seed):
    prediction, reference = blobs((24, 9), seed), blobs((24, 9), seed + 1)
    pairs = zip(score(prediction, reference, LABELS), score(prediction * 0, reference, LABELS), strict=True)
    for tried, missed in pairs:
        if missed.status == "missed":
            for measure in "dice", "jaccard", "sensitivity", "precision", "surface_dice":
                assert getattr(missed, measure) <= getattr(tried, measure)
            assert missed.assd >= tried.assd
            assert missed.hd95 >= tried.hd95


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"prediction": torch.ones(4, 5)}, r"shape \(4, 5\)"),
        ({"prediction": torch.full((4, 4), 0.7)}, "whole numbers"),
        ({"prediction": torch.full((4, 4), math.nan)}, "whole numbers"),
        ({"labels": [0, 1]}, "background"),
        ({"labels": [1, 1]}, "once"),
        ({"spacing": (1, 1, 1)}, "spacing"),
        ({"spacing": (1, 0)}, "spacing"),
        ({"tolerance": -1}, "tolerance"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(RfsegError, match=message):
        score_labels(
            **{"prediction": torch.ones(4, 4), "reference": torch.ones(4, 4), "labels": [1]} | change
        )


def test_dice_per_sample_matches_medpy(monkeypatch):
    monkeypatch.setattr("rfseg.metrics.overlap.CHUNK", 20)
    prediction, reference = np.random.default_rng(0).integers(0, 20, (2, 3, 16, 17), dtype=np.uint8)
    prediction[1] = reference[1] = prediction[2] = 0
    found = dice_per_sample(torch.from_numpy(prediction), torch.from_numpy(reference), 20)
    expected = [binary.dc(prediction[0] == label, reference[0] == label) for label in range(1, 20)]
    np.testing.assert_allclose(found, [expected, [math.nan] * 19, [0] * 19], rtol=1e-6)


def test_dice_per_sample_reads_no_value_back():
    """Tensors on the meta device have no values, so any wait for one fails."""
    batch = torch.empty(4, 8, 8, dtype=torch.uint8, device="meta")
    assert dice_per_sample(batch, batch, 3).shape == (4, 2)
