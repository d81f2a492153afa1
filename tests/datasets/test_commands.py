import json
import shutil
import subprocess
import sys

import nibabel as nib
import numpy as np
import pytest
from made_up_folders import put_image, put_pairs, touch
from PIL import Image
from typer.testing import CliRunner

from rfseg.cli import app
from rfseg.data.dataset import open_dataset
from rfseg.errors import RfsegError
from rfseg.reporting.contact_sheet import overlay
from rfseg.workflows.check import check
from rfseg.workflows.cohort import load_cohort
from rfseg.workflows.manifest import manifest


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_manifest_lists_pairs_and_strays_and_moves_with_its_data(tmp_path):
    root = tmp_path / "old"
    touch(
        root, "images/9_1.png", *(f"{d}/{n}.png" for d in ("images", "masks") for n in ("1_1", "1_2", "2_1"))
    )
    with pytest.raises(RfsegError, match="1_1 and 1_2"):
        manifest(root, root / "manifest.csv")
    result = run("manifest", root, "-o", root / "manifest.csv", "--patient", r"^(\d+)_")
    assert f"Unpaired: {root / 'images/9_1.png'}" in result.stdout
    assert (root / "manifest.csv").read_text().splitlines()[:2] == [
        "image,label,patient,case",
        "images/1_1.png,masks/1_1.png,1,1_1",
    ]
    shutil.move(root, tmp_path / "new")
    assert all(case.images[0].is_file() for case in open_dataset(None, tmp_path / "new").cases)


def test_manifest_overwrites_only_when_told(tmp_path):
    output = put_pairs(tmp_path, "abc") / "manifest.csv"
    output.write_text("mine")
    with pytest.raises(RfsegError, match="--overwrite"):
        manifest(tmp_path, output)
    assert output.read_text() == "mine"
    assert len(manifest(tmp_path, output, overwrite=True).cases) == 3


def test_manifest_carries_the_description_along(tmp_path):
    put_pairs(tmp_path / "data", ["001_HC", "002_HC"], "{}.png", "{}_Annotation.png")
    (tmp_path / "taken.yaml").write_text("name: mine")
    with pytest.raises(RfsegError, match=r"taken\.yaml.*fill_outlines"):
        manifest(tmp_path / "data", tmp_path / "taken.csv")
    assert not (tmp_path / "taken.csv").exists()
    for _ in range(2):
        found = manifest(tmp_path / "data", tmp_path / "heads.csv", overwrite=True)
    again = open_dataset(tmp_path / "heads.yaml")
    assert (again.cases, again.description.fill_outlines) == (found.cases, True)


def test_check_summarises(tmp_path):
    put_pairs(tmp_path, "abcd", "{}.nii", "{}_seg.nii", (1, 4))
    result = run("check", tmp_path, "--json")
    summary = json.loads(result.stdout)
    assert (result.exit_code, summary["patients"], summary["split"]) == (
        0,
        4,
        {"train": 2, "val": 1, "test": 1},
    )
    assert (summary["shape"]["median"], summary["spacing"]["median"]) == ([4, 10, 12], [1, 1, 2])
    assert [(label["value"], label["volume"]["median"]) for label in summary["labels"]] == [
        (1, [72]),
        (4, [72]),
    ]
    assert "Label 4: in 4 cases; mm^3: 72" in run("check", tmp_path).stdout


def test_check_lists_every_problem_and_training_refuses_with_the_first(tmp_path):
    put_pairs(tmp_path, "abc")
    put_image(tmp_path / "images/a.png", seed=1), put_image(tmp_path / "images/b.png", seed=1)
    sides = dict(zip("abc", ["train", "test", "val"], strict=True)) | {f"gone{i}": "train" for i in range(15)}
    rows = [f"images/{name}.png,masks/{name}.png,{name},{side}" for name, side in sides.items()]
    (tmp_path / "manifest.csv").write_text("\n".join(["image,label,patient,split", *rows]))
    result = run("check", tmp_path / "manifest.csv")
    assert result.exit_code == 1
    assert (result.stderr.count("no such file"), result.stderr.count("leaks")) == (30, 1)
    with pytest.raises(RfsegError, match=r"(?s)31 problems.*11 more"):
        load_cohort(None, tmp_path)


def test_check_knows_that_too_few_patients_would_stop_a_run(tmp_path):
    (problem,) = check(put_pairs(tmp_path, "ab")).problems
    assert "too few" in problem.cause


def test_contact_sheet(tmp_path):
    root = put_pairs(tmp_path / "data", ["a", "b", "$x_{"])
    check(root, sheet=tmp_path / "sheet.png")
    pixels = np.asarray(Image.open(tmp_path / "sheet.png").convert("RGB")).astype(int)
    assert (pixels[..., 2] - pixels[..., 0] > 40).mean() > 0.02  # the label's blue
    with pytest.raises(RfsegError, match="--overwrite"):
        check(root, sheet=tmp_path / "sheet.png")
    with pytest.raises(RfsegError, match="data set's files"):
        check(root, sheet=root / "masks/a.png", overwrite=True)


def test_an_overlay_does_not_depend_on_how_a_volume_is_stored(tmp_path):
    put_pairs(tmp_path, "abc", "{}.nii", "{}_seg.nii")
    for ending in (".nii", "_seg.nii"):
        turned = nib.load(tmp_path / f"a{ending}").as_reoriented([[2, -1], [0, 1], [1, -1]])
        nib.save(turned, tmp_path / f"b{ending}")
    first, second, _ = (overlay(case, {1: "blue"}) for case in load_cohort(None, tmp_path).cases)
    assert np.array_equal(first[0], second[0])
    assert first[1:] == second[1:] == (1, ("L", "R"))


def test_no_torch_is_imported():
    modules = "rfseg.workflows.check, rfseg.workflows.manifest, rfseg.reporting.contact_sheet"
    code = f"import sys, {modules}; assert not {{'torch', 'monai'}} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
