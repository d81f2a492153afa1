import math

import nibabel as nib
import numpy as np
import pytest
import torch
from medpy.metric import binary
from monai.data import DataLoader, MetaTensor
from monai.engines import SupervisedEvaluator
from monai.networks import one_hot
from monai.transforms import LoadImage, Resize
from PIL import Image

from rfseg.engine.score_handler import SegmentationScores
from rfseg.errors import RfsegError

REFERENCE = torch.zeros(3, 1, 12, 14)
REFERENCE[:, :, 2:7, 2:6] = 1
REFERENCE[:, :, 5:11, 8:12] = 2
PREDICTION = torch.stack([REFERENCE[case].roll(case, 1) for case in range(3)])
NOISE = torch.rand(3, 3, 12, 14, generator=torch.Generator().manual_seed(0))
LOGITS = one_hot(PREDICTION, 3) * 4 - NOISE


def medpy_mean(measure, labels=(1, 2), *args):
    pairs = zip(PREDICTION[:, 0].numpy(), REFERENCE[:, 0].numpy(), strict=True)
    return np.mean([measure(one == label, other == label, *args) for one, other in pairs for label in labels])


def evaluator(predictions, references, **settings):
    cases = [{"image": one, "label": other} for one, other in zip(predictions, references, strict=True)]
    return SupervisedEvaluator("cpu", DataLoader(cases, batch_size=2), torch.nn.Identity(), **settings)


def means(*output, **settings):
    scores = SegmentationScores(**settings)
    scores.update(output)
    return scores.compute()


@pytest.mark.parametrize("decollate", [True, False])
@pytest.mark.parametrize("role", ["key_val_metric", "val_handlers"])
def test_in_a_stock_evaluator_with_each_cases_own_spacing(role, decollate):
    affine = torch.tensor([[0, 2.0, 0, 5], [-0.5, 0, 0, 5], [0, 0, 9, 5], [0, 0, 0, 1]])
    references = [MetaTensor(each, affine * (case + 1)) for case, each in enumerate(REFERENCE)]
    scores = SegmentationScores()
    attached = {"val": scores} if role == "key_val_metric" else [scores]
    engine = evaluator(LOGITS, references, decollate=decollate, **{role: attached})
    engine.run()
    engine.run()
    assert [case[0].reference_volume for case in scores.cases] == [20, 80, 180]
    assert engine.state.metrics["dice"] == pytest.approx(medpy_mean(binary.dc))
    masks = (PREDICTION[2, 0] == 1).numpy(), (REFERENCE[2, 0] == 1).numpy()
    assert scores.cases[2][0].assd == pytest.approx(binary.assd(*masks, (1.5, 6)))
    if role == "key_val_metric":
        assert engine.state.best_metric == engine.state.metrics["val"] == engine.state.metrics["dice"]


@pytest.mark.parametrize("reference", [REFERENCE, REFERENCE.byte(), one_hot(REFERENCE, 3)])
@pytest.mark.parametrize(
    "prediction",
    [PREDICTION, PREDICTION.long(), one_hot(PREDICTION, 3).bool(), LOGITS, LOGITS.softmax(1).bfloat16()],
)
def test_every_encoding_of_several_classes(prediction, reference):
    found = means(prediction, list(reference), spacing=(2, 3))
    assert found["assd"] == pytest.approx(medpy_mean(binary.assd, (1, 2), (2, 3)))


@pytest.mark.parametrize("true", [1, 255])
@pytest.mark.parametrize("labels", [None, [1]])
@pytest.mark.parametrize("encode", [lambda x: x, torch.sigmoid, lambda x: (x > 0).float()])
def test_every_encoding_of_one_structure(encode, labels, true):
    logits = torch.where(PREDICTION == 1, 1, -1) * (0.01 + NOISE[:, :1])
    found = means(encode(logits), (REFERENCE == 1) * true, labels=labels)
    assert found["dice"] == pytest.approx(medpy_mean(binary.dc, [1]))


def test_users_label_values_with_a_spacing_for_each_case():
    scores = SegmentationScores(labels=[34, 17, 5])
    scores.update((PREDICTION.long() * 17, REFERENCE.long() * 17, [(1, 2), None, (3, 3)]))
    assert [case[0].unit for case in scores.cases] == ["mm", "px", "mm"]
    assert [(row.label, row.status) for row in scores.cases[0]] == [(34, "ok"), (17, "ok"), (5, "absent")]
    assert scores.compute()["dice"] == pytest.approx(medpy_mean(binary.dc))
    assert math.isnan(scores.compute()["assd"])


def test_listed_labels_1_and_255_stay_apart():
    assert means(REFERENCE == 1, (REFERENCE == 1) * 255, labels=[1, 255])["dice"] == 0


def test_only_a_file_with_a_header_gives_millimetres(tmp_path):
    mask = REFERENCE[0, 0].byte().numpy()
    Image.fromarray(mask).save(tmp_path / "mask.png")
    nib.save(nib.Nifti1Image(mask, np.eye(4)), tmp_path / "mask.nii")
    load = LoadImage(ensure_channel_first=True)
    resized = Resize((20, 20), mode="nearest")(load(tmp_path / "mask.png"))
    masks = [resized, MetaTensor(REFERENCE[0]), load(tmp_path / "mask.nii")]
    scores = SegmentationScores()
    scores.update((masks, masks))
    assert [case[0].unit for case in scores.cases] == ["px", "px", "mm"]


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ((LOGITS, REFERENCE * 17), r"holds \[17, 34\]"),
        ((LOGITS[:, :1], REFERENCE), "classes 0 to 1"),
        ((LOGITS.sigmoid(), REFERENCE), "add up to 1"),
        ((LOGITS[:, 1:], one_hot(REFERENCE, 3)[:, 1:]), "add up to 1"),
        ((LOGITS[:, 1:], one_hot(REFERENCE, 3)), "2 channels"),
        ((PREDICTION.expand(3, 5, 12, 14), REFERENCE.expand(3, 5, 12, 14)), "not channels"),
        ((PREDICTION[:, 0], REFERENCE[:, 0]), r"\(channels, \*shape\)"),
        ((LOGITS * math.nan, REFERENCE), "NaN"),
        ((LOGITS, REFERENCE[:2]), "each case"),
    ],
)
def test_what_could_be_misread_is_refused(output, message):
    with pytest.raises(RfsegError, match=message):
        means(*output)
