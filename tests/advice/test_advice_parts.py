import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rfseg.advice.baseline import paper_rule, sizes_and_contrasts
from rfseg.advice.curves import best_dice, first_saturated, saturating_field
from rfseg.advice.learner import OutwardReader
from rfseg.advice.sampling import Example, choose_cases, choose_pixels, patient_folds
from rfseg.advice.surroundings import _box_means, _summed_areas, describe, ring_windows
from rfseg.data.synthetic.shapes import draw_shapes
from rfseg.resources import BUNDLES
from rfseg.tables import read_table

seeds = st.integers(0, 10_000)


@given(seeds, st.sampled_from([(9, 12), (5, 7, 6)]))
def test_box_means_equal_those_of_a_zero_padded_image(seed, shape):
    rng = np.random.default_rng(seed)
    image, point = rng.normal(size=shape), rng.integers(shape)
    first = rng.integers(-10, 10, len(shape))
    last = first + rng.integers(6, size=len(shape))
    box = tuple(map(slice, point + first + 20, point + last + 21))
    found = _box_means(_summed_areas([image]), point[None], first[None], last[None])
    assert found.item() == pytest.approx(np.pad(image, 20)[box].mean(), abs=1e-5)


@pytest.mark.parametrize(("shape", "pixel"), [((61, 61), (1, 1)), ((41, 41, 15), (1, 1, 3))])
def test_a_ring_reads_its_own_window_and_no_more(shape, pixel):
    image = np.random.default_rng(0).normal(size=(2, *shape)).astype(np.float32)
    centre, windows = np.array([shape]) // 2, ring_windows(9, 36)
    offsets = np.abs(np.indices(shape).T - centre[0]) * pixel
    distance = offsets.max(-1).T
    features = describe(image, pixel, centre, windows)
    for ring, window in enumerate(windows[:-1]):
        changed = describe(np.where(distance > window / 2, 9 * image, image), pixel, centre, windows)
        np.testing.assert_allclose(changed[: ring + 1], features[: ring + 1], atol=1e-3)
        assert np.abs(changed[-1] - features[-1]).max() > 0.1


def test_a_decision_uses_no_wider_ring():
    generator = torch.Generator().manual_seed(0)
    reader, features = OutwardReader(5, 3, 2, generator), torch.randn(5, 7, 3, generator=generator)
    changed = features.clone()
    changed[3:] += 1
    assert torch.equal(reader(changed)[:3], reader(features)[:3])
    assert not torch.equal(reader(changed)[3], reader(features)[3])


@given(seeds)
def test_best_dice_is_that_of_the_best_threshold_on_repeated_pixels(seed):
    rng = np.random.default_rng(seed)
    scores, weights = rng.integers(5, size=20), rng.integers(1, 4, 20)
    truth = np.append(rng.random(19) < 0.4, True)
    many, real = np.repeat(scores, weights), np.repeat(truth, weights)
    expected = max(2 * (real & (many >= t)).sum() / (real.sum() + (many >= t).sum()) for t in range(5))
    assert best_dice(scores, truth, weights) == pytest.approx(expected)


def test_saturation_is_the_first_approach_to_the_best():
    assert first_saturated([0.5, 0.895, 0.7, 0.9]) == 1
    assert saturating_field(np.array([10, 40, 160]), np.array([0.88, 0.9, 0.85])) == pytest.approx(20)
    assert saturating_field(np.array([10, 40]), np.array([0.9, 0.905])) == pytest.approx(10)


@given(seeds, st.sampled_from([0, 0.002, 0.5, 1]))
def test_sampled_pixels_stand_for_each_labels_whole_area(seed, share):
    rng = np.random.default_rng(seed)
    classes = ((rng.random((30, 40)) < share) * rng.integers(1, 4, (30, 40))).astype(np.uint8)
    points, weights = choose_pixels(Example(rng.normal(size=(1, 30, 40)), classes, (1, 2), "a"), 100, rng)
    np.testing.assert_allclose(
        np.bincount(classes[tuple(points.T)], weights), 2 * np.bincount(classes.ravel())
    )
    assert len(points) < 120


def test_the_sample_of_cases_is_bounded_and_keeps_a_rare_label():
    contents = [{1} if index % 3 else set() for index in range(5000)]
    contents[17] = contents[4000] = {1, 9}
    chosen = choose_cases(contents, 64)
    assert len(chosen) == len(set(chosen)) == 64
    assert {17, 4000} <= set(chosen)
    assert sorted(choose_cases(contents[:5], 64)) == [0, 1, 2, 3, 4]


def test_folds_hold_out_whole_patients_and_test_each_holder_of_a_rare_label_on_the_other():
    patients = np.repeat(np.arange(40), 3)
    truth = np.stack([np.ones(120, bool), np.isin(patients, [4, 8])], 1)
    folds = list(patient_folds(patients, truth))
    assert [set(patients[fold & truth[:, 1]]) for fold in folds] == [{4}, {8}]
    assert all(not set(patients[fold]) & set(patients[~fold]) for fold in folds)


def test_the_baseline_follows_the_paper():
    published = read_table(BUNDLES.parent / "reports" / "published" / "saturation.csv").set_index("dataset")
    fields = [paper_rule(row.mean_roi_px, row.histogram_contrast, 576) for row in published.itertuples()]
    assert ((published.saturates_from <= fields) & (published.saturates_to >= fields)).sum() == 2
    assert paper_rule(100, 0, 576) is None

    drawn = [draw_shapes("shapes_a", 576, np.random.default_rng(seed)) for seed in range(8)]
    _, sizes, contrasts = zip(*(next(sizes_and_contrasts(*pair, (1, 1))) for pair in drawn), strict=True)
    assert np.mean(sizes) == pytest.approx(published.mean_roi_px["shapes_a"], rel=0.05)
    assert np.mean(contrasts) == pytest.approx(published.histogram_contrast["shapes_a"], rel=0.05)
