import json
import subprocess
import sys

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from medpy.metric import binary
from PIL import Image
from typer.testing import CliRunner

from rfseg.cli import app
from rfseg.errors import RfsegError
from rfseg.tables import read_table
from rfseg.workflows.score import COLUMNS, score

SPACING = (0.7, 1.1, 3.0)
AFFINE = nib.affines.from_matvec(np.diag(SPACING), (10, -20, 30))
VOLUME = np.zeros((20, 18, 12), dtype=np.uint8)
VOLUME[2:9, 3:9, 2:6] = 17
VOLUME[9:16, 5:15, 4:9] = 53
MOVED = np.roll(VOLUME, (1, 2, 1), (0, 1, 2))
SQUARE = np.pad(np.ones((8, 8), dtype=np.uint8), ((4, 8), (4, 12)))
SHIFTED = np.roll(SQUARE, 2, 1)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "p", "r", "p/site", "r/site":
        (tmp_path / name).mkdir()


def save(files, affine=AFFINE):
    for path, pixels in files.items():
        if pixels.ndim == 2:
            Image.fromarray(pixels).save(path)
        else:
            nib.save(nib.Nifti1Image(pixels, affine), path)


def save_segments(path, names):
    """`VOLUME` as Slicer saves it, with its two structures numbered in the order of `names`."""
    values = {"left": 17, "right": 53}
    image = sitk.GetImageFromArray(sum((values[name] == VOLUME.T) * (i + 1) for i, name in enumerate(names)))
    image = sitk.Cast(image, sitk.sitkUInt8)
    for index, name in enumerate(names):
        image.SetMetaData(f"Segment{index}_Name", name)
        image.SetMetaData(f"Segment{index}_LabelValue", str(index + 1))
    sitk.WriteImage(image, path)


def command(*options):
    result = CliRunner().invoke(app, ["score", "p", "r", "-o", "out.csv", *options], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def rows(*columns):
    return list(read_table("out.csv")[list(columns)].itertuples(index=False, name=None))


def test_trees_pair_by_name_and_agree_with_medpy():
    save({"r/=a.nii.gz": VOLUME, "p/=a.nii": MOVED, "r/site/=a.nii": VOLUME, "p/site/=a.NII": VOLUME})
    save({"p/extra.nii": VOLUME})
    summary = json.loads(command("--json", "--group", "17,53", "--union", "whole=17,53"))
    table = read_table("out.csv")
    assert tuple(table) == COLUMNS
    assert rows("case", "label") == [(c, label) for c in ("=a", "site/=a") for label in ("17", "53", "whole")]
    masks = [(MOVED == 17, VOLUME == 17), (MOVED == 53, VOLUME == 53), (MOVED > 0, VOLUME > 0)]
    expected = [binary.assd(*pair, SPACING) for pair in masks]
    np.testing.assert_allclose(table["assd"], [*expected, 0, 0, 0], atol=1e-5)
    assert summary["assd"] == summary["groups"]["17+53"]["assd"] == pytest.approx(sum(expected[:2]) / 4)
    assert summary["unions"]["whole"]["assd"] == pytest.approx(expected[2] / 2)
    assert summary["intervals"]["dice"][0] < summary["dice"] < summary["intervals"]["dice"][1]
    assert (summary["counts"]["ok"], summary["unit"], summary["without_reference"]) == (4, "mm", ["extra"])
    assert f"{summary['dice']:.3f} (" in command()


def test_a_prediction_in_another_orientation_or_on_a_finer_grid():
    save({"r/a.nii": VOLUME, "r/b.nii": VOLUME})
    nib.save(nib.Nifti1Image(VOLUME, AFFINE).as_reoriented([[2, -1], [0, 1], [1, -1]]), "p/a.nii")
    finer = AFFINE @ nib.affines.from_matvec(np.diag([1, 1, 1 / 3]), (0, 0, -1 / 3))
    save({"p/b.nii": VOLUME.repeat(3, 2)}, finer)
    assert score("p", "r", "out.csv")["dice"] == 1


def test_a_shifted_header_is_refused_until_trusted():
    save({"r/a.nii": VOLUME})
    save({"p/a.nii": VOLUME}, np.eye(4))
    with pytest.raises(RfsegError, match=r"a\.nii.*--trust_reference_header"):
        command()
    command("--trust_reference_header")
    assert rows("dice", "unit") == [(1, "mm")] * 2


@pytest.mark.parametrize(
    ("predicted", "true", "label"), [((1, 1), (255, 255), 255), ((2, 2), (7, 7), 7), ((255, 1), (1, 255), 1)]
)
def test_binary_masks_are_one_label(predicted, true, label):
    save({"p/a.png": SHIFTED * predicted[0], "r/a.png": SQUARE * true[0]})
    save({"p/b.tif": SQUARE * predicted[1], "r/b.png": SQUARE * true[1]})
    save(
        {
            "p/c.png": SQUARE * predicted[0],
            "r/c.png": SQUARE * 0,
            "p/d.png": SQUARE * 0,
            "r/d.png": SQUARE * 0,
        }
    )
    assert score("p", "r", "out.csv")["dice"] == pytest.approx((0.75 + 1 + 0) / 3)
    assert rows("label", "status") == [(label, status) for status in ("ok", "ok", "spurious", "absent")]


def test_a_wrong_class_is_not_taken_for_a_binary_mask():
    save({"p/a.png": SQUARE, "r/a.png": SQUARE * 2, "p/b.png": SQUARE, "r/b.png": SQUARE})
    command()
    assert rows("label", "status") == [(1, "spurious"), (2, "missed"), (1, "ok"), (2, "absent")]
    score("p/a.png", "r/a.png", "out.csv", labels=[2, 1])
    assert rows("case", "label", "status") == [("a", 2, "missed"), ("a", 1, "spurious")]


def test_spacing_tolerance_suffix_and_outlines():
    outline = SQUARE.copy()
    outline[5:11, 5:11] = 0
    save({"p/a.png": SHIFTED, "r/a_outline.png": outline, "r/a.png": SQUARE * 0})
    command("--suffix", "_outline", "--fill_outlines", "--spacing", "2,0.5", "--tolerance", "1")
    assert rows("case", "dice", "hd95", "surface_dice", "unit") == [("a", 0.75, 1, 1, "mm")]


def test_a_missing_prediction_is_an_error_or_a_miss():
    save({"p/a.png": SQUARE, "r/a.png": SQUARE, "r/lost.png": SQUARE})
    with pytest.raises(RfsegError, match=r"lost.*--missing missed"):
        command()
    summary = json.loads(command("--missing", "missed", "--json"))
    assert (summary["dice"], summary["without_prediction"]) == (0.5, ["lost"])
    assert rows("status", "assd", "unit")[1] == ("missed", pytest.approx(np.hypot(20, 24)), "px")


def test_every_bad_file_is_listed_and_nothing_is_written(tmp_path):
    save({f"{side}/{case}.png": SQUARE for side in "pr" for case in "abcde"} | {"p/d.png": SQUARE.T})
    for path in "p/b.png", "r/b.png", "r/e.png":
        (tmp_path / path).write_bytes((tmp_path / path).read_bytes()[:50])
    with pytest.raises(RfsegError, match=r"(?s)4 problems.*r.b\.png.*p.b\.png.*p.d\.png.*r.e\.png"):
        command()
    assert not (tmp_path / "out.csv").exists()


def test_slicer_segments_are_matched_by_name():
    save_segments("r/a.seg.nrrd", ["left", "right"])
    save_segments("p/a.seg.nrrd", ["right", "left"])
    save_segments("r/b.seg.nrrd", ["right", "left"])
    save_segments("p/b.seg.nrrd", ["right"])
    command()
    assert rows("label", "dice") == [(1, 1), (2, 1), (1, 0), (2, 1)]
    command("--segment", "left=5", "--segment", "right=3")
    assert rows("label", "dice") == [(3, 1), (5, 1), (3, 1), (5, 0)]


def test_segments_whose_numbers_vary_cannot_be_matched_with_plain_values():
    for case, names in ("a", ["left", "right"]), ("b", ["right", "left"]):
        save_segments(f"r/{case}.seg.nrrd", names)
        sitk.WriteImage(sitk.GetImageFromArray(VOLUME.T), f"p/{case}.mha")
    with pytest.raises(RfsegError, match=r"b\.seg\.nrrd.*--segment"):
        command()
    assert score("p", "r", "out.csv", segments={"left": 17, "right": 53})["dice"] == 1


def test_predictions_inside_the_reference_folder():
    save({"r/site/a.png": SHIFTED, "r/a.png": SQUARE})
    assert score("r/site", "r", "out.csv")["dice"] == 0.75


@pytest.mark.parametrize("output", ["r/a.png", "manifest.csv", "p"])
def test_no_other_file_is_overwritten(tmp_path, output):
    save({"p/a.png": SQUARE, "r/a.png": SQUARE})
    (tmp_path / "manifest.csv").write_text("image,label\n")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    with pytest.raises(RfsegError, match=output):
        score("p", "r", output)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        (["p/a.png"], [], "holds no masks"),
        (["p/a.png", "r/a_mask.png"], ["--missing", "missed"], "--suffix"),
        (["p/a.png", "p/a.tif", "r/a.png"], [], "both the case 'a'"),
        (["p/a.png", "r/a.png"], ["--labels", "one"], "--labels"),
        (["p/a.png", "r/a.png"], ["--missing", "skip"], "missing"),
        (["p/a.png", "r/a.png"], ["--union", "1=1,2"], "not a number"),
        (["p/a.png", "r/a.png"], ["--spacing", "1,2,3"], "spacing"),
    ],
)
def test_bad_input_is_named(files, options, message):
    save(dict.fromkeys(files, SQUARE))
    with pytest.raises(RfsegError, match=message):
        command(*options)


def test_scoring_does_not_import_monai():
    code = "import sys, rfseg.workflows.score; sys.exit('monai' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_speckle_of_many_labels_is_scored_but_an_image_is_not():
    reference = np.kron(np.arange(64, dtype=np.uint8).reshape(8, 8), np.ones((6, 6), np.uint8))
    rng = np.random.default_rng(0)
    save({"r/a.png": reference, "p/a.png": rng.integers(64, size=(48, 48), dtype=np.uint8)})
    assert 0.005 < score("p", "r", "scores.csv")["dice"] < 0.03
    save({"p/a.png": rng.integers(256, size=(48, 48), dtype=np.uint8)})
    with pytest.raises(RfsegError, match="does not look like a mask"):
        score("p", "r", "scores.csv")
