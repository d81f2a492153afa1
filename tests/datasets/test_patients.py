import uuid

import pytest
from made_up_folders import touch

from rfseg.data.dataset import open_dataset
from rfseg.errors import RfsegError


def opened(root, names, patient=None):
    touch(root, *(f"{kind}/{name}.png" for name in names for kind in ("images", "masks")))
    return open_dataset(None, root, patient=patient)


def patients(found):
    assert found.problems == []
    return [case.patient for case in found.cases]


@pytest.mark.parametrize(
    "names",
    [
        "12_1 12_2 13_1",
        "12_1 12_2 12_3",
        "010_HC 010_2HC 011_HC",
        "p01L p01R p02L",
        "sub-01_ses-1 sub-01_ses-2 sub-02_ses-1",
        "study7_p1_a study7_p1_b study7_p2_a odd",
        "frame001 frame002 frame003",
        "ann_left ann_right bob_left bob_right",
        "ann_1 ann_2 bob_1 cat_1",
        "12_1/scan 12_2/scan 13_1/scan",
        "visit1/p1 visit2/p1 visit3/p1",
        "ann/a ann/b bob/c cat/d",
    ],
)
def test_names_that_suggest_repeats_are_refused_until_the_user_says(tmp_path, names):
    (problem,) = opened(tmp_path, names.split()).problems
    assert "'patient'" in problem.remedy
    assert len(set(patients(opened(tmp_path, names.split(), "file")))) == len(names.split())


@pytest.mark.parametrize(
    "names",
    [
        ["1", "2", "10", "007", "7"],
        ["case_001", "case_002", "case_010"],
        ["BraTS19_001", "BraTS19_002", "BraTS19_003"],
        ["ann", "bob", "cat"],
        ["case1", "case2", "case3", "=1+1", "<script>"],
        [str(uuid.uuid5(uuid.NAMESPACE_OID, str(index))) for index in range(50)],
    ],
)
def test_otherwise_each_file_is_a_patient_and_that_is_said(tmp_path, names):
    found = opened(tmp_path, names)
    assert patients(found) == sorted(names)
    assert "each file is its own patient" in " ".join(found.notes)


def test_numbered_folders_are_patients(tmp_path):
    found = opened(tmp_path, ["p1/a", "p1/b", "p2/a", "p3/a"])
    assert patients(found) == ["p1", "p1", "p2", "p3"]


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (r"^(\d+)_", ["007", "007", "7"]),
        (r"\d+", ["007", "007", "7"]),
        (r"(_)(?P<patient>\d)", ["1", "2", "1"]),
        ("folder", ["ann", "bob", "bob"]),
        ("images/([^/]+)/", ["ann", "bob", "bob"]),
    ],
)
def test_rules(tmp_path, rule, expected):
    assert patients(opened(tmp_path, ["ann/007_1", "bob/007_2", "bob/7_1"], rule)) == expected


def test_a_pattern_that_misses_or_is_broken(tmp_path):
    (problem,) = opened(tmp_path, ["1_1", "1_2", "x"], r"^(\d+)_").problems
    assert problem.file.endswith("x.png")
    with pytest.raises(RfsegError, match="not a regular expression"):
        open_dataset(None, tmp_path, patient="(")


def test_a_column_outranks_the_description_and_the_setting_both(tmp_path):
    (tmp_path / "manifest.csv").write_text("image,label,patient\na1.png,m1.png,ann\na2.png,m2.png,ann\n")
    (tmp_path / "dataset.yaml").write_text("patient: file\n")
    assert patients(open_dataset(None, tmp_path)) == ["ann", "ann"]
    assert patients(open_dataset(None, tmp_path, patient=r"\d")) == ["1", "2"]


def test_a_manifest_without_patients_follows_the_same_rules(tmp_path):
    (tmp_path / "a.csv").write_text("image,label\n12_1.png,a.png\n12_2.png,b.png\n13_1.png,c.png\n")
    assert "12_1 and 12_2" in open_dataset(tmp_path / "a.csv").problems[0].cause
    rows = [f"{name}.png,{name}_Annotation.png" for name in ("010_HC", "010_2HC", "011_HC")]
    (tmp_path / "b.csv").write_text("\n".join(["image,label", *rows]))
    found = open_dataset(tmp_path / "b.csv")
    assert patients(found) == ["010", "010", "011"]
    assert found.description.fill_outlines
