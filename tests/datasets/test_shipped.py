import csv
from collections import Counter

import pytest
from made_up_folders import put_image, put_mask, put_pairs, touch

from rfseg.data.dataset import open_dataset
from rfseg.data.description import read_description
from rfseg.errors import RfsegError
from rfseg.resources import DESCRIPTIONS, description_names
from rfseg.workflows.cohort import load_cohort


def patients(found):
    return Counter(getattr(case, "case", case).patient for case in found.cases)


@pytest.mark.parametrize("name", description_names())
def test_each_description_gives_its_credit(name):
    description = read_description(DESCRIPTIONS / f"{name}.yaml")
    assert description.name == name
    assert all([description.about, description.source, description.licence, description.labels])


def test_hc18_with_the_full_sets_parts(tmp_path):
    names = ["000_HC", "279_HC", "279_2HC", "280_HC", "404_HC", "405_HC", "805_HC"]
    touch(
        tmp_path,
        "test_set/000_HC.png",
        *(f"training_set/{n}{e}.png" for n in names for e in ("", "_Annotation")),
    )
    rows = [f"{name}.png,0.{index + 1},50" for index, name in enumerate(names)]
    table = ["filename,pixel size(mm),head circumference (mm)", *rows]
    (tmp_path / "training_set_pixel_size_and_HC.csv").write_text("\n".join(table))
    found = open_dataset("hc18", tmp_path)
    assert (
        found.cases
        == open_dataset("hc18", tmp_path / "training_set").cases
        == open_dataset(None, tmp_path).cases
    )
    assert (len(found.cases), len(patients(found)), found.unpaired) == (7, 6, [])
    assert {case.name: case.spacing for case in found.cases}["279_2HC"] == (0.3,)
    paper = open_dataset("hc18_paper", tmp_path)
    assert [case.split for case in paper.cases] == ["train", "train", "train", "val", "test"]
    assert "405_HC, 805_HC" in " ".join(paper.notes)


def test_real_hc18(real_data):
    found = open_dataset("hc18_paper", real_data / "hc18")
    assert Counter(case.split for case in found.cases) == {"train": 350, "val": 74, "test": 76}
    with (real_data / "hc18/training_set_pixel_size_and_HC.csv").open() as file:
        sizes = {row["filename"]: (float(row["pixel size(mm)"]),) for row in csv.DictReader(file)}
    assert all(case.spacing == sizes[case.images[0].name] for case in found.cases)


def test_real_hippocampus(real_data):
    cohort = load_cohort("hippocampus", real_data / "Task04_Hippocampus")
    assert cohort.labels == {1: "anterior", 2: "posterior"}
    sides = {((int(name[-3:]) + 1) // 2, side) for name, side in cohort.split.items()}
    assert len(sides) == len({person for person, _ in sides}) == len(patients(cohort))


def test_amygdala_takes_any_layout(tmp_path):
    put_pairs(tmp_path, range(14), "s{}/t1.nii.gz", "s{}/labels.nii.gz", (1, 5, 9))
    cohort = load_cohort("amygdala", tmp_path, fold=6)
    assert [len(cohort.subset(side)) for side in ("train", "val", "test")] == [10, 2, 2]
    assert list(cohort.labels) == list(range(1, 11))
    for left, right in cohort.description.pairs:
        assert cohort.labels[left].replace("left", "right") == cohort.labels[right] != cohort.labels[left]


def test_jnu_ifm_needs_to_be_told_who_is_who(tmp_path):
    root = tmp_path / "data"
    videos = [f"20190909T15574{index}" for index in range(4)]
    for video in videos:
        put_pairs(root / video, [f"{video}_0", f"{video}_10"], "image/{}.png", "mask/{}_mask.png", (7, 8))
        put_mask(root / video / f"mask_enhance/{video}_0_mask.png")
    for name in ("jnu_ifm", None):
        with pytest.raises(RfsegError, match="several videos"):
            load_cohort(name, root)
    cohort = load_cohort("jnu_ifm", root, patient="folder")
    assert (patients(cohort), cohort.labels) == (dict.fromkeys(videos, 2), {7: "symphysis", 8: "head"})
    rows = [f"{video};{woman}" for video, woman in zip(videos, "aabc", strict=True)]
    (tmp_path / "women.csv").write_text("\n".join(["Video;Patient", *rows]))
    assert patients(load_cohort(None, root, patient=str(tmp_path / "women.csv"))) == {"a": 4, "b": 2, "c": 2}


@pytest.mark.parametrize("named", [True, False])
class TestMadeUpLayouts:
    def test_kidneys(self, tmp_path, named):
        names = [
            "Healthy_Control/HC_01_T2W",
            "Healthy_Control/HC_01_T2W_2",
            "CKD/CKD_01_T2W",
            "CKD/CKD_02_T2W_1",
        ]
        put_pairs(tmp_path, names, "{}.nii.gz", "{}_mask.nii.gz")
        cohort = load_cohort("kidneys" if named else None, tmp_path)
        assert (patients(cohort), cohort.labels) == ({"HC_01": 2, "CKD_01": 1, "CKD_02": 1}, {1: "kidneys"})

    def test_lungs(self, tmp_path, named):
        put_pairs(tmp_path / "M", ["MCUCXR_0001_0"], "CXR_png/{}.png", "ManualMask/leftMask/{}.png", [255])
        put_mask(tmp_path / "M/ManualMask/rightMask/MCUCXR_0001_0.png", [255], column=7)
        put_pairs(tmp_path, ["CHNCXR_0001_0"], "S/CXR_png/{}.png", "mask/{}_mask.png", [255])
        put_pairs(tmp_path, ["CHNCXR_0002_1"], "S/CXR_png/{}.png", "masks/{}.png", [1])
        put_image(tmp_path / "S/CXR_png/CHNCXR_0003_0.png")
        cohort = load_cohort("lungs" if named else None, tmp_path)
        assert list(patients(cohort)) == ["CHNCXR_0001", "CHNCXR_0002", "MCUCXR_0001"]
        assert [case.label_counts for case in cohort.cases] == [{255: 9}, {255: 9}, {255: 18}]
        assert "CHNCXR_0003_0" in " ".join(cohort.notes)

    def test_thyroid(self, tmp_path, named):
        put_pairs(tmp_path, ["D01", "D02", "D03"], "data/{}.dcm", "groundtruth/{}.dcm")
        cohort = load_cohort("thyroid" if named else None, tmp_path)
        assert (list(patients(cohort)), cohort.labels) == (["D01", "D02", "D03"], {1: "thyroid"})
        assert cohort.cases[0].geometry.shape == (10, 12, 4)

    def test_nerve(self, tmp_path, named):
        put_pairs(tmp_path, ["1_1", "2_1", "10_1"], "train/{}.tif", "train/{}_mask.tif", [255])
        put_pairs(tmp_path, ["1_10", "1_2"], "train/{}.tif", "train/{}_mask.tif", [])
        put_image(tmp_path / "test/1.tif")
        cohort = load_cohort("nerve" if named else None, tmp_path)
        assert (patients(cohort), cohort.labels) == ({"1": 3, "2": 1, "10": 1}, {255: "nerve"})
        assert "Empty masks: 1_10, 1_2." in cohort.notes


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("hc18", "dataset_dir"),
        ("hc81", "'hc18'"),
        ("shape_a", "'shapes_a'"),
        ("no/such.csv", "Correct the path"),
    ],
)
def test_a_wrong_name(name, message):
    with pytest.raises(RfsegError, match=message):
        load_cohort(name)


def test_a_synthetic_set_by_name():
    cohort = load_cohort("shapes_a", count=20, image_size=32)
    assert cohort.description.synthetic
    assert [len(cohort.subset(side)) for side in ("train", "val", "test")] == [14, 3, 3]
