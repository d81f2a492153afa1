import itertools
import shutil

import nibabel as nib
import numpy as np
import pytest
from made_up_scans import save_dicom, save_series
from PIL import Image
from tiny_runs import two_balls, volume_run, write_two_channels
from typer.testing import CliRunner

from rfseg.cli import app
from rfseg.data.synthetic import cached_synthetic
from rfseg.errors import RfsegError
from rfseg.tables import read_table
from rfseg.workflows.predict import predict


@pytest.fixture
def picture():
    return min(cached_synthetic("shapes_a", 14, 32).parent.glob("images/*.png"))


def voxels(path):
    return np.asarray(nib.load(path).dataobj)


def test_a_moved_run_repeats_its_test_masks(tmp_path, balls_run):
    moved = shutil.copytree(balls_run.path, tmp_path / "moved")
    result = predict(moved, balls_run.path.parent / "data" / "images", tmp_path / "out")
    assert (len(result.written), result.failures, result.unlike_training) == (8, {}, {})
    volumes = read_table(tmp_path / "out" / "volumes.csv").set_index(["case", "label"])
    for row in balls_run.metrics().itertuples():
        name = f"{row.case}.nii.gz"
        np.testing.assert_array_equal(voxels(tmp_path / "out" / name), voxels(balls_run.predictions / name))
        assert volumes.volume[row.case, row.label] == pytest.approx(row.predicted_volume)
    assert set(volumes.unit) == {"mm^3"}


def test_48_orientations_give_one_segmentation(tmp_path, balls_run):
    image, _ = two_balls((21, 13, 15), np.random.default_rng(5))
    scan = nib.Nifti1Image(image, np.diag([0.9, 1.1, 1.2, 1]))
    (tmp_path / "in").mkdir()
    turns = itertools.product(itertools.permutations(range(3)), itertools.product((1, -1), repeat=3))
    for index, turn in enumerate(turns):
        nib.save(scan.as_reoriented(np.transpose(turn)), tmp_path / "in" / f"{index}.nii")
    written = predict(balls_run, tmp_path / "in", tmp_path / "out").written
    assert len(written) == 48
    expected = voxels(tmp_path / "out" / "0.nii")
    assert set(np.unique(expected)) == {0, 17, 53}
    for path in written:
        np.testing.assert_allclose(nib.load(path).affine, nib.load(tmp_path / "in" / path.name).affine)
        np.testing.assert_array_equal(nib.as_closest_canonical(nib.load(path)).dataobj, expected)


def test_an_ensemble_averages_probabilities(tmp_path, balls_run):
    data = balls_run.path.parent / "data"
    other = volume_run(tmp_path / "other", data / "manifest.csv", "unet_trf204", epochs=1)
    chances, masks = {}, {}
    for name, runs in {"a": [balls_run], "b": [other], "both": [balls_run, other]}.items():
        predict(
            runs, data / "images" / "scan1.nii.gz", tmp_path / name, probabilities=True, remove_isolated=False
        )
        chances[name] = voxels(tmp_path / name / "probabilities" / "scan1.nii.gz")
        masks[name] = voxels(tmp_path / name / "scan1.nii.gz")
        np.testing.assert_array_equal(masks[name], np.take([0, 17, 53], chances[name].argmax(-1)))
    np.testing.assert_allclose(chances["both"], (chances["a"] + chances["b"]) / 2, atol=1e-6)
    predict(balls_run, data / "images" / "scan1.nii.gz", tmp_path / "plain", remove_isolated=False)
    np.testing.assert_array_equal(voxels(tmp_path / "plain" / "scan1.nii.gz"), masks["a"])


def test_runs_with_other_labels_form_no_ensemble(tmp_path, balls_run, shapes_run, picture):
    with pytest.raises(RfsegError, match="same labels"):
        predict([shapes_run, balls_run], picture, tmp_path)


def test_a_tree_is_mirrored_and_a_bad_file_stops_nothing_else(tmp_path, shapes_run, picture):
    for name in ("a/x.png", "b/x.png", "b/x.bmp", "b/=1+1.PNG"):
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.open(picture).save(tmp_path / "in" / name)
    (tmp_path / "in" / "a" / "cut.png").write_bytes(picture.read_bytes()[:90])
    nib.save(nib.Nifti1Image(np.ones((4, 4, 4), np.uint8), np.eye(4)), tmp_path / "in" / "volume.nii")
    words = ["predict", str(shapes_run.path), "--input", str(tmp_path / "in"), "-o", str(tmp_path / "out")]
    error = CliRunner().invoke(app, words).exception
    assert isinstance(error, RfsegError)
    assert all(text in str(error) for text in ("2 scan(s)", "cut.png", "volume.nii", "3D"))
    masks = {path.relative_to(tmp_path / "out").as_posix() for path in (tmp_path / "out").rglob("*.*")}
    assert masks == {"a/x.png", "b/x.png", "b/x.bmp.png", "b/=1+1.PNG", "volumes.csv"}


def test_nothing_is_replaced_by_accident(tmp_path, shapes_run, picture):
    scan = shutil.copy(picture, tmp_path / "scan.png")
    for source in (scan, tmp_path):
        with pytest.raises(RfsegError, match="would replace"):
            predict(shapes_run, source, tmp_path, overwrite=True)
    assert scan.read_bytes() == picture.read_bytes()
    predict(shapes_run, tmp_path, tmp_path / "masks")
    table = (tmp_path / "masks" / "volumes.csv").read_text()
    with pytest.raises(RfsegError, match="skip_existing"):
        predict(shapes_run, tmp_path, tmp_path / "masks")
    again = predict(shapes_run, tmp_path, tmp_path / "masks", skip_existing=True)
    assert (again.written, again.skipped) == ([], [tmp_path / "masks" / "scan.png"])
    assert (tmp_path / "masks" / "volumes.csv").read_text() == table


def test_a_dicom_series_is_one_scan_and_is_said_to_be_unlike_the_training_data(tmp_path, balls_run):
    slices = np.random.default_rng(0).integers(0, 200, (5, 10, 12)).astype(np.uint16)
    save_series(tmp_path / "series", slices, range(0, 25, 5))
    result = predict(balls_run, tmp_path / "series", tmp_path / "out")
    assert result.written == [tmp_path / "out" / "series.nii.gz"]
    assert "spacing is 0.75 x 0.5 x 5" in result.unlike_training[tmp_path / "series"]


def test_numbered_files_are_the_channels_of_one_scan(tmp_path):
    write_two_channels(tmp_path / "data")
    run = volume_run(tmp_path / "run", tmp_path / "data", epochs=1)
    assert run.config()["network_def"]["in_channels"] == 2
    result = predict(run, tmp_path / "data" / "imagesTr", tmp_path / "out")
    assert (len(result.written), result.failures) == (5, {})


def test_ultrasound_clips_in_the_thyroid_layout_train_a_2d_bundle(tmp_path):
    rng = np.random.default_rng(0)
    for number in range(1, 7):
        image, mask = two_balls((18, 16, 16), rng)
        for folder, frames in (("data", image), ("groundtruth", 255 * (mask == 17))):
            save_dicom(tmp_path / "thyroid" / folder / f"D{number:02}.dcm", frames.astype(np.uint8))
    run = volume_run(tmp_path / "run", "thyroid", "unet_trf54", dataset_dir=tmp_path / "thyroid", epochs=8)
    assert run.split().patient.is_unique
    assert run.summary()["dice"] > 0.8
    assert "slice_dice" in run.metrics()
    assert voxels(next(run.predictions.iterdir())).size == 18 * 16 * 16


def test_a_scans_scale_changes_nothing_and_a_constant_one_stays_finite(tmp_path, balls_run):
    image, _ = two_balls((18, 14, 12), np.random.default_rng(5))
    (tmp_path / "in").mkdir()
    for name, pixels in {"dim": image, "bright": 10_000 * image, "constant": 0 * image + 7}.items():
        nib.save(nib.Nifti1Image(pixels, np.diag([1, 1, 1.5, 1])), tmp_path / "in" / f"{name}.nii")
    assert not predict(balls_run, tmp_path / "in", tmp_path / "out", probabilities=True).failures
    dim, bright = (voxels(tmp_path / "out" / f"{name}.nii") for name in ("dim", "bright"))
    assert set(np.unique(dim)) == {0, 17, 53}
    np.testing.assert_array_equal(dim, bright)
    chances = voxels(tmp_path / "out" / "probabilities" / "constant.nii.gz")
    np.testing.assert_allclose(chances.sum(-1), 1, atol=0.01)
