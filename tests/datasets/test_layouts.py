import json

import pytest
from made_up_folders import pairs_of, touch
from made_up_scans import noise, save_series

from rfseg.data.dataset import open_dataset
from rfseg.errors import RfsegError

NUMBERS = ("01", "02", "10")


def filled(templates, numbers=NUMBERS):
    return {tuple(template.replace("#", number) for template in templates) for number in numbers}


def lay_out(root, *templates, numbers=NUMBERS):
    return touch(root, *(name for names in filled(templates, numbers) for name in names))


@pytest.mark.parametrize(
    "templates",
    [
        ("images/#.png", "masks/#.png"),
        ("Images/c#.JPG", "Labels/c#.PNG"),
        ("CT/p#.nii.gz", "Ground Truth/p#.nii.gz"),
        ("raw/c#.tif", "ManualMask/c#_mask.tif"),
        ("img/img_#.png", "gt/gt_#.png"),
        ("volume-#.nii", "segmentation-#.nii"),
        ("c#.png", "c#_mask.png"),
        ("c#.png", "masks/c#.png"),
        ("seg_#.png", "seg_#_label.png"),
        ("c#.nrrd", "c#.seg.nrrd"),
        ("scan #.v2.nii.gz", "scan #.v2-seg.nii.gz"),
        ("Lung Segmentation/données ~/#.png", "Lung Segmentation/masks/#.png"),
        ("imagesTr/liver_#_0000.nii.gz", "imagesTr/liver_#_0001.nii.gz", "labelsTr/liver_#.nii.gz"),
        ("case_#/imaging.nii.gz", "case_#/segmentation.nii.gz"),
        ("p#/t1.nii.gz", "p#/liver_mask.nii.gz"),
        ("B_#/B_#_flair.nii.gz", "B_#/B_#_t1.nii.gz", "B_#/B_#_seg.nii.gz"),
        ("p#/images/a.png", "p#/masks/a.png"),
        ("T1 scans/MS#_T1.nii.gz", "tracings/ms#_hippo.nii.gz"),
        ("MS#_T1.nii.gz", "MS#_mask.nii.gz"),
        ("scans/MS#-T1-brain.nii", "masks/MS#.nii"),
    ],
)
def test_layouts_are_paired(tmp_path, templates):
    found = open_dataset(None, lay_out(tmp_path, *templates))
    assert pairs_of(found, tmp_path) == filled(templates)
    assert (found.problems, found.unpaired) == ([], [])
    assert len({case.name for case in found.cases}) == len({case.patient for case in found.cases}) == 3


def test_a_dicom_series_beside_its_mask(tmp_path):
    for number in NUMBERS:
        save_series(tmp_path / f"p{number}" / "CT", noise((2, 4, 4)), [0, 1])
    found = open_dataset(None, lay_out(tmp_path, "p#/mask.nii.gz"))
    assert pairs_of(found, tmp_path) == filled(["p#/CT", "p#/mask.nii.gz"])


def test_junk_is_ignored_and_strays_are_listed(tmp_path):
    lay_out(tmp_path, "images/#.png", "masks/#.png")
    touch(tmp_path, "images/._01.png", "images/.DS_Store", "masks/Thumbs.db", "images/7.png", "masks/8.png")
    found = open_dataset(str(tmp_path))
    assert len(found.cases) == 3
    assert found.unpaired == [tmp_path / "images/7.png", tmp_path / "masks/8.png"]
    assert "images/7.png, masks/8.png" in " ".join(found.notes)


def test_strays_of_different_patients_are_not_paired(tmp_path):
    lay_out(tmp_path, "p#/a.png", "p#/a_mask.png")
    touch(
        tmp_path, "p01/b.png", "p02/b_mask.png", "p03/c.png", "p03/d_mask.png", "p04/1.png", "p04/2_mask.png"
    )
    assert len(open_dataset(None, tmp_path).cases) == 3


@pytest.mark.parametrize("rival", ["images/01.jpg", "masks/01_seg.png"])
def test_an_unclear_pair_is_a_problem(tmp_path, rival):
    lay_out(touch(tmp_path, rival), "images/#.png", "masks/#.png")
    (problem,) = open_dataset(None, tmp_path).problems
    assert rival in str(problem)


def test_split_folders_give_the_split(tmp_path):
    for side in ("train", "validation", "test"):
        lay_out(tmp_path, f"{side}/images/#.png", f"{side}/masks/#.png")
    found = open_dataset(None, tmp_path)
    assert found.problems == []
    assert {case.name: case.split for case in found.cases if case.name.endswith("01")} == {
        "train_01": "train",
        "validation_01": "val",
        "test_01": "test",
    }


def test_no_pairs(tmp_path):
    with pytest.raises(RfsegError, match=r"3 files with no partner.*masks/"):
        open_dataset(None, lay_out(tmp_path, "#.png"))


@pytest.mark.parametrize("channel", ["", "_0000"])
def test_decathlon(tmp_path, channel):
    templates = (f"imagesTr/spleen_#{channel}.nii.gz", "labelsTr/spleen_#.nii.gz")
    lay_out(touch(tmp_path, "imagesTs/spleen_5.nii.gz", "imagesTr/spleen_6.nii.gz"), *templates)
    content = {
        "name": "Spleen",
        "modality": {"0": "CT"},
        "labels": {"0": "background", "1": "spleen"},
        "training": [
            {"image": f"./imagesTr/spleen_{n}.nii.gz", "label": f"./labelsTr/spleen_{n}.nii.gz"}
            for n in NUMBERS
        ],
    }
    (tmp_path / "dataset.json").write_text(json.dumps(content))
    found = open_dataset(None, tmp_path)
    assert pairs_of(found, tmp_path) == filled(templates)
    assert (found.name, found.description.labels, found.description.modality) == (
        "Spleen",
        {1: "spleen"},
        "ct",
    )
    assert found.unpaired == [tmp_path / "imagesTr/spleen_6.nii.gz"]


def test_nnunet(tmp_path):
    lay_out(tmp_path, "imagesTr/b_#_0000.nii.gz", "imagesTr/b_#_0001.nii.gz", "labelsTr/b_#.nii.gz")
    touch(tmp_path, "imagesTs/b_99_0000.nii.gz")
    content = {
        "channel_names": {"0": "T1", "1": "FLAIR"},
        "labels": {"background": 0, "whole": [1, 2], "core": 2},
    }
    (tmp_path / "dataset.json").write_text(json.dumps(content))
    found = open_dataset(None, tmp_path)
    assert [(case.name, len(case.images)) for case in found.cases] == [(f"b_{n}", 2) for n in NUMBERS]
    assert (found.description.labels, found.description.modality) == ({1: "whole (1)", 2: "core"}, "mri")
    assert (found.problems, found.unpaired) == ([], [])


@pytest.mark.parametrize("text", ["{", "[]", '{"labels": {"a": 1, "ignore": 2}}', '{"training": [1]}'])
def test_a_bad_dataset_json_is_named(tmp_path, text):
    (lay_out(tmp_path, "imagesTr/#.png", "labelsTr/#.png") / "dataset.json").write_text(text)
    with pytest.raises(RfsegError, match=r"dataset\.json"):
        open_dataset(None, tmp_path)


def test_a_layout_of_ones_own(tmp_path):
    templates = ("us/n#/b-mode.png", "drawn/by-A/n#.png")
    (lay_out(tmp_path, *templates) / "dataset.yaml").write_text(
        "files:\n  image: us/{who}/b-mode.png\n  label: drawn/*/{who}.png\npatient: folder\n"
    )
    found = open_dataset(None, tmp_path)
    assert pairs_of(found, tmp_path) == filled(templates)
    assert [case.patient for case in found.cases] == ["n01", "n02", "n10"]


@pytest.mark.parametrize("templates", [("p#_visit1.png", "p#_visit2_mask.png"), ("p#_T1.png", "q#_mask.png")])
def test_endings_do_not_pair_what_may_be_other_scans(tmp_path, templates):
    with pytest.raises(RfsegError, match=r"6 files with no partner.*_mask"):
        open_dataset(None, lay_out(tmp_path, *templates))
