import json
from dataclasses import asdict

import nibabel as nib
import numpy as np
import pytest
from monai.bundle import ConfigParser
from PIL import Image
from typer.testing import CliRunner

from rfseg.advice import learner, needs
from rfseg.advice.source import Source
from rfseg.cli import app
from rfseg.data.synthetic import write_synthetic
from rfseg.errors import RfsegError
from rfseg.receptive_field import theoretical_field
from rfseg.run_folder import find_runs
from rfseg.tables import write_table
from rfseg.workflows import measure
from rfseg.workflows.cohort import load_cohort
from rfseg.workflows.recommend import recommend


@pytest.fixture
def quick(monkeypatch):
    monkeypatch.setattr(learner, "_STEPS", 60)
    monkeypatch.setattr(needs, "SAMPLED_PIXELS", 3000)


def write_cases(folder, cases, spacing=None):
    """A manifest whose last two cases are for validation and test."""
    rows = []
    for index, arrays in enumerate(cases):
        names = [f"{kind}{index}.{'nii' if spacing else 'png'}" for kind in ("image", "mask")]
        for name, array in zip(names, arrays, strict=True):
            pixels = array.astype(np.uint8)
            if spacing:
                nib.save(nib.Nifti1Image(pixels, np.diag([*spacing, 1])), folder / name)
            else:
                Image.fromarray(pixels).save(folder / name)
        split = {1: "test", 2: "val"}.get(len(cases) - index, "train")
        rows.append({"image": names[0], "label": names[1], "patient": index, "split": split})
    write_table(folder / "manifest.csv", rows, list(rows[0]))
    return folder / "manifest.csv"


def bright_square(rng, side=32):
    mask = np.zeros((side, side), np.uint8)
    row, column = rng.integers(4, side - 12, 2)
    mask[row : row + 8, column : column + 8] = 1
    return 150 * mask + rng.integers(40, size=mask.shape), mask


def largest_field(bundle, shape):
    parser = ConfigParser(json.loads(bundle.read_text()))
    return theoretical_field(parser.get_parsed_content("network_def"), shape, 1).largest


def test_telling_shapes_apart_needs_the_published_field(tmp_path):
    write_synthetic("shapes_b_large", tmp_path, count=48, image_size=96, seed=5)
    advice = recommend(tmp_path)
    assert 100 <= advice.trf * 576 / 96 <= 219
    assert advice.labels[0].basis == "evidence"


def test_the_field_reaches_a_cue_at_a_known_distance_in_anisotropic_volumes(tmp_path, monkeypatch):
    monkeypatch.setattr(learner, "_STEPS", 200)
    monkeypatch.setattr(needs, "SAMPLED_PIXELS", 12_000)
    rng, spacing = np.random.default_rng(0), (0.5, 0.5, 1.5)
    places = np.indices((40, 40, 14)).T * spacing
    cases = []
    for _ in range(34):
        radius = np.linalg.norm(places - rng.uniform(7, 13, 3), axis=-1).T
        # Nothing shows the labelled ball but a shell whose wall is 4 mm from its surface.
        cases.append((150 * (abs(radius - 8) < 1) + rng.integers(20, size=radius.shape), radius < 3))
    advice = recommend(write_cases(tmp_path, cases, spacing), output=tmp_path / "net.json")
    assert 2 * 4 < advice.trf_mm < 2 * 12
    assert advice.trf_mm == advice.trf * 0.5
    assert advice.trf_per_axis == (advice.trf, advice.trf, round(advice.trf / 3))
    assert largest_field(tmp_path / "net.json", (64, 64, 32)) == pytest.approx(advice.trf_per_axis, abs=2)


def test_the_command_prints_json_and_writes_a_bundle_that_names_the_data(tmp_path, monkeypatch, quick):
    rng = np.random.default_rng(0)
    manifest = write_cases(tmp_path, [bright_square(rng) for _ in range(34)])
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(app, ["recommend", "manifest.csv", "--json", "-o", "out/net.json"])
    printed = json.loads(result.stdout)
    assert (printed["trf"], printed["trf_mm"], printed["image_size"]) == (10, None, [32, 32])
    assert "Local appearance" in printed["labels"][0]["reason"]
    assert json.loads((tmp_path / "out/net.json").read_text())["dataset"] == str(manifest)
    assert tuple(largest_field(tmp_path / "out/net.json", (32, 32))) == (10, 10)
    assert Image.open(tmp_path / "out/net.advice.png").width > 500

    # Neither a second call nor other held-out cases change the advice.
    for index in (32, 33):
        Image.fromarray(rng.integers(255, size=(32, 32), dtype=np.uint8)).save(f"image{index}.png")
    assert json.loads(json.dumps(asdict(recommend(manifest))))["labels"] == printed["labels"]


def test_empty_masks_mixed_sizes_and_labels_that_cannot_be_judged(tmp_path, quick):
    rng = np.random.default_rng(1)
    cases = [bright_square(rng, side) for side in (32, 40, 48) * 6]
    for _, mask in cases:
        mask[(rng.random(mask.shape) < 0.01) & (mask == 0)] = 2  # Nothing in the image shows these.
    cases[0] = (rng.integers(40, size=(32, 32)), np.zeros((32, 32)))
    cases[1][1][:2, :9] = 5
    cases[-1][1][:2, :9] = 7
    advice = recommend(write_cases(tmp_path, cases))
    bases = {label.label: label.basis for label in advice.labels}
    assert bases == {1: "evidence", 2: "not_learned", 5: "one_patient", 7: "absent"}
    assert (advice.trf, advice.deciding.label, advice.labels[-1].trf) == (18, 5, None)


def test_a_large_scan_is_coarsened_along_its_fine_axes_and_keeps_its_extent(tmp_path):
    rng = np.random.default_rng(0)
    cases = [(rng.integers(99, size=(48, 48, 6)), np.indices((48, 48, 6))[0] < 24) for _ in range(3)]
    cohort = load_cohort(str(write_cases(tmp_path, cases, (0.5, 0.5, 4))))
    example = next(Source.of(cohort.subset("train"), [1]).examples(most_pixels=12 * 12 * 6))
    assert (example.classes.shape, example.pixel) == ((12, 12, 6), (4, 4, 8))
    assert example.classes.mean() == 0.5


def test_measure_reports_source_pixels_and_validation_dice_and_reuses_its_runs(tmp_path, monkeypatch, quick):
    monkeypatch.setattr(measure, "NETWORKS", 2)
    monkeypatch.setattr(measure, "coarsest_faithful", lambda *_: 16**2)
    rng = np.random.default_rng(0)
    manifest = write_cases(tmp_path, [bright_square(rng) for _ in range(34)])
    arguments = ["recommend", str(manifest), "--measure", "--epochs", "1", "--runs", str(tmp_path / "runs")]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert "saturation" in result.stdout
    assert "Test Dice" not in result.output
    runs = find_runs([tmp_path / "runs"])
    written = [run.model_file.stat().st_mtime_ns for run in runs]

    measured = recommend(manifest, measure=True, runs=tmp_path / "runs", epochs=1).measured
    assert [run.model_file.stat().st_mtime_ns for run in find_runs([tmp_path / "runs"])] == written
    assert measured.grid == (16, 16)
    assert measured.fields == tuple(
        2 * largest_field(run.path.with_suffix(".json"), (64, 64))[0] for run in runs
    )
    assert measured.dice == pytest.approx([run.history()["val_dice"].max() for run in runs], abs=1e-4)


def test_bad_requests_are_refused(tmp_path, quick):
    with pytest.raises(RfsegError, match="Did you mean 'shapes_a'"):
        recommend("shape_a")
    with pytest.raises(RfsegError, match="--measure"):
        recommend("shapes_a", epochs=3)
    rng = np.random.default_rng(0)
    manifest = write_cases(tmp_path, [bright_square(rng) for _ in range(3)])
    (tmp_path / "mine.json").write_text("{}")
    with pytest.raises(RfsegError, match="--overwrite"):
        recommend(manifest, output=tmp_path / "mine.json")
    assert (tmp_path / "mine.json").read_text() == "{}"
