import numpy as np
import pytest
import torch
from tiny_runs import write_volumes

from rfseg.data.preparation import plan_preparation
from rfseg.data.prepared import prepare_cases
from rfseg.data.sides import Mirror
from rfseg.engine.augmentation import AffineAndIntensity, Augmentation, RightAngles
from rfseg.engine.batches import Stacks, TrainingBatches
from rfseg.engine.execution import Execution
from rfseg.workflows.cohort import load_cohort

CPU = Execution.choose("cpu")
SWAP = Mirror(axis=0, classes=(0, 2, 1))


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    cases = load_cohort(str(write_volumes(tmp_path_factory.mktemp("volumes")))).cases
    return prepare_cases(cases, plan_preparation(cases, [17, 53], 3, "zscore"))


def epoch_of(stacks, patch, margin=0, share=0.5, augmentation=None, epoch=1):
    batches = TrainingBatches(stacks, patch, [margin] * 3, 4, 20, share, augmentation or Augmentation(), 0)
    batches.epoch = epoch
    drawn = list(batches)
    assert len(drawn) == len(batches) == 40
    return [torch.cat([batch[key] for batch in drawn]) for key in ("image", "label")]


def test_labels_lie_under_the_middle_of_their_patch(prepared):
    images, labels = epoch_of(Stacks(prepared, CPU), (11, 11, 11), margin=4)
    assert labels.shape[2:] == (3, 3, 3)
    middle = images[..., 4:-4, 4:-4, 4:-4]
    assert ((middle > 1.5) == (labels == 1)).all()
    assert ((middle < -1.5) == (labels == 2)).all()


@pytest.mark.parametrize(("share", "low", "high"), [(0, 0.02, 0.16), (0.5, 0.42, 0.66), (1, 1, 1)])
def test_the_share_of_patches_centred_on_a_label(prepared, share, low, high):
    _, labels = epoch_of(Stacks(prepared, CPU), (5, 5, 5), share=share)
    assert low <= (labels[:, 0, 2, 2, 2] > 0).float().mean() <= high


def test_batches_depend_on_the_epoch_and_not_on_where_the_data_is_held(prepared, monkeypatch):
    held = epoch_of(Stacks(prepared, CPU), (8, 8, 16))
    monkeypatch.setattr(Execution, "free_memory", lambda _: 0)
    torch.testing.assert_close(epoch_of(Stacks(prepared, CPU), (8, 8, 16)), held)
    assert not epoch_of(Stacks(prepared, CPU), (8, 8, 16), epoch=2)[0].equal(held[0])


@pytest.mark.parametrize("mirror", [None, SWAP])
def test_affine_augmentation_keeps_left_on_the_left(prepared, mirror):
    augmentation = AffineAndIntensity(mirror, (1, 1, 1.5))
    images, labels = epoch_of(Stacks(prepared, CPU), (20, 14, 12), augmentation=augmentation)
    left_is_bright = []
    for image, label in zip(images[:, 0], labels[:, 0], strict=True):
        assert (label == 1).nonzero()[:, 0].float().mean() < (label == 2).nonzero()[:, 0].float().mean() - 4
        assert abs(image[label == 1].mean()) > 1.8
        left_is_bright.append(float(image[label == 1].mean() > 0))
    assert np.mean(left_is_bright) == pytest.approx(0.5 if mirror else 1, abs=0.12)


def test_turns_are_rigid_in_millimetres():
    matrices = AffineAndIntensity(None, (1, 2, 0.8))._matrix((10, 30, 20), False, np.random.default_rng(1))
    extent = np.array([10, 60, 16])
    physical = matrices[::-1, 2::-1] * extent[:, None] / extent
    assert not np.allclose(physical, np.diag(np.diag(physical)))
    np.testing.assert_allclose(
        physical @ physical.T / np.linalg.det(physical) ** (2 / 3), np.eye(3), atol=1e-9
    )


def test_the_papers_copies_are_fixed_and_swap_sides_with_every_reflection():
    classes = torch.zeros(1, 1, 3, 3, dtype=torch.uint8)
    classes[..., 0, 0] = 1
    image = torch.arange(9.0).reshape(1, 1, 3, 3)
    augment, seen = RightAngles(SWAP, seed=0), set()
    for item in np.ndindex(5, 30):
        changed, label = augment(image, classes, np.array([item]), np.random.default_rng())
        assert changed.equal(augment(image, classes, np.array([item]), np.random.default_rng())[0])
        turned = any(changed.equal(image.rot90(turns, (2, 3))) for turns in range(4))
        assert label[changed == 0] == (1 if turned else 2)
        assert item[0] or changed.equal(image)
        seen.add(tuple(changed.flatten().tolist()))
    assert len(seen) == 8
