"""Runs the `rfseg` commands of the manual, page by page, on tiny stand-ins for the files that they name."""

import re
import shlex
import shutil

import nibabel as nib
import numpy as np
import pytest
from typer.testing import CliRunner

from rfseg.cli import app
from rfseg.resources import BUNDLES

ROOT = BUNDLES.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("reports/*.md"))]


def commands(page):
    text = page.read_text()
    code = "\n".join([*re.findall(r"```sh\n(.*?)```", text, re.S), *re.findall(r"^    (\S.*)", text, re.M)])
    return [shlex.split(line, comments=True) for line in re.findall(r"^rfseg (.*)", code, re.M)]


def shortened(words):
    """A later option overrides an earlier one."""
    match words:
        case ["train", "auto", *_]:
            return [*words, *(["--minutes", "0.01"] if "--minutes" in words else ["--epochs", "1"])]
        case ["train", bundle, *_]:
            narrow = [] if bundle.endswith(".json") else ["--network_def#channels", "[4,8]"]
            own = ["--dataset", "shapes_a", "--dataset_dir", "none"] * any("hc18" in word for word in words)
            return [*words, *narrow, *own, "--epochs", "1", "--count", "7", "--image_size", "32"]
        case ["synth", "cohort", *_]:
            return [*words, "--count", "2"]
        case ["synth", *_]:
            return [*words, "--count", "7", "--image_size", "48"]
        case ["erf", *_] if "scan.nii.gz" in words:
            return [*words, "--at", "5,5,5"]
        case ["study", file, *_]:
            return ["study", str(ROOT / file), "--plan"]
    return [word for word in words if word != "--measure"]


@pytest.fixture
def stand_ins(tmp_path, monkeypatch, balls_run):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("rfseg.advice.learner._STEPS", 20)
    monkeypatch.setattr("rfseg.advice.needs.SAMPLED_PIXELS", 2000)
    monkeypatch.setattr("rfseg.workflows.auto._time", lambda *_: (0.1, 0.1))
    data = balls_run.path.parent / "data"
    copies = {
        "scans": data,
        "new_scans": data / "images",
        "predictions": data / "masks",
        "labels": data / "masks",
    }
    for name, source in copies.items():
        shutil.copytree(source, name)
    for name in ("scan.nii.gz", "t1.nii.gz"):
        shutil.copy(data / "images" / "scan0.nii.gz", name)
    shutil.copy(BUNDLES / "unet3d.json", "my_config.json")
    scan = nib.load("scan.nii.gz")
    labels = nib.Nifti1Image((np.indices(scan.shape)[0] // 2).astype(np.uint8), scan.affine)
    for name in ("labels.nii.gz", "out/a.nii.gz", "data/a_mask.nii.gz"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        nib.save(labels, name)

    def add_runs(words):
        trained_here = words[0] == "train"
        for folder in (tmp_path / word for word in words if word.startswith("runs/") and not trained_here):
            if not folder.exists():
                shutil.copytree(balls_run.path, folder)

    return add_runs


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=lambda page: page.name)
def test_the_commands_run(page, stand_ins, tmp_path):
    for words in commands(page):
        stand_ins(words)
        if words[0] == "predict":
            shutil.rmtree(tmp_path / "masks", ignore_errors=True)  # each example stands alone
        result = CliRunner().invoke(app, shortened(words), catch_exceptions=False)
        assert result.exit_code == 0, (words, result.output)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
