import numpy as np
import pytest
import torch
from scipy import ndimage

from rfseg.metrics import box_volumes, count_regions, keep_largest_regions, labels_in, score_labels

LABELS = [300, 7, 2, 99]


def speckle(shape, seed):
    values = np.random.default_rng(seed).choice([0, 2, 7, 300], shape, p=[0.79, 0.12, 0.07, 0.02])
    return np.pad(values.astype(np.int16), 2)


def regions(mask):
    return ndimage.label(mask, np.ones([3] * mask.ndim))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(40, 31), (12, 9, 14), (1, 9, 14), (9, 14, 1), (1, 60)])
def test_regions_and_boxes_match_scipy(shape, order):
    prediction, reference = (np.asarray(speckle(shape, seed), order=order) for seed in (0, 1))
    tensors = torch.from_numpy(prediction), torch.from_numpy(reference)
    numbered = [regions(prediction == label) for label in LABELS]
    assert count_regions(tensors[0], LABELS) == [count for _, count in numbered]
    assert [score.isolated_regions for score in score_labels(*tensors, LABELS)] == [
        count - len(set(numbers[reference == label]) - {0})
        for label, (numbers, count) in zip(LABELS, numbered, strict=True)
    ]
    boxes = ndimage.find_objects(prediction, 300)
    expected = [prediction[boxes[label - 1]].size if boxes[label - 1] else 0 for label in LABELS]
    assert box_volumes(tensors[0], LABELS).tolist() == expected
    assert labels_in(tensors[0]) == np.unique(prediction)[1:].tolist()


def test_two_kidneys_are_not_isolated_but_a_stray_is():
    reference = torch.zeros(20, 20, dtype=torch.uint8)
    reference[2:6, 2:6] = reference[12:17, 12:17] = 1
    prediction = reference.roll(1, 0)
    assert score_labels(prediction, reference, [1])[0].isolated_regions == 0
    prediction[0, 19] = 1
    assert score_labels(prediction, reference, [1])[0].isolated_regions == 1


def test_only_the_largest_regions_of_the_listed_labels_stay():
    original = speckle((12, 13, 14), 3)
    label_map = torch.from_numpy(original.copy())
    kept = keep_largest_regions(label_map, {2: 1, 7: 3, 99: 1}).numpy()
    for label, count in (2, 1), (7, 3), (300, None):
        before, after = (np.bincount(regions(each == label)[0].ravel())[1:] for each in (original, kept))
        assert sorted(after, reverse=True) == sorted(before, reverse=True)[:count]
    assert ((kept == original) | (kept == 0)).all()
    assert kept.dtype == original.dtype
    np.testing.assert_array_equal(label_map, original)


def test_an_empty_map():
    empty = torch.zeros(3, 4, 5, dtype=torch.int64)
    assert count_regions(empty, [1]) == box_volumes(empty, [1]).tolist() == [0]
    assert torch.equal(keep_largest_regions(empty, {1: 1}), empty)
    assert labels_in(empty) == []
