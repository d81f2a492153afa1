import re
import subprocess
import sys

import pandas as pd
import pytest
from made_up_runs import case_names, made_up_run, made_up_scores
from typer.testing import CliRunner

from rfseg.cli import app
from rfseg.errors import RfsegError
from rfseg.files import write_json
from rfseg.reporting.table import Column, Table
from rfseg.tables import read_table
from rfseg.workflows.report import report

pytestmark = pytest.mark.filterwarnings("error")
ODD_NAME = r"=<script>$\x$_|%"


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """A study with a run in each state, and its report."""
    study, output = tmp_path_factory.mktemp("study"), tmp_path_factory.mktemp("report")
    data = {"name": ODD_NAME, "labels": {"1": f"left {ODD_NAME}", "2": f"right {ODD_NAME}", "3": "x"}}
    data |= {"pairs": [[1, 2]], "notes": ["scan000x_0 is odd."], "source": f"Scans in {study}"}
    for seed, bundle in enumerate(
        ("unet_trf54", "unet_trf100", "attention_unet_trf54", "attention_unet_trf100")
    ):
        table = made_up_scores(case_names(8), labels=(1, 2, 3), dice=0.8 + 0.03 * seed, seed=seed)
        made_up_run(
            study / f"scan000x-{bundle}", bundle, table, data=data, shape=(24, 32), patient="scan000x"
        )
    made_up_run(study / "running", finished=False, data=data)
    made_up_run(study / "damaged", data=data).summary_file.write_text("{")
    write_json(study / "study.json", {"runs": ["running", "waiting"]})
    result = CliRunner().invoke(app, ["report", str(study), "-o", str(output)], catch_exceptions=False)
    assert result.stdout.strip() == str(output / "report.html")
    return study, output


def test_the_page_is_self_contained_and_shows_what_is_unfinished(written):
    page = (written[1] / "report.html").read_text(encoding="utf-8")
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)', page))
    for text in ("4 of 7 runs finished", "1 unfinished", "1 not started", "1 unreadable", "epochs done: 3"):
        assert text in page
    assert "<script" not in page
    assert "&lt;script&gt;" in page


def test_every_table_and_figure_comes_in_each_format(written):
    tables = ("scores", "saturation", "gates", "all_pairs", "cost", "labels", "groups", "isolated_regions")
    figures = ("dice_by_trf", "erf_rate_by_trf", "object_rate_by_trf", "best_epoch_by_trf", "dice_by_gflop")
    figures += ("dice_by_minutes", "set1_assd_by_group", "dice_gain_by_ratio", "gate_gain", "set1_gallery")
    starts = {f"figures/{name}.pdf": b"%PDF" for name in figures}
    starts |= {f"figures/{name}.png": b"\x89PNG" for name in figures}
    for extension, start in {"csv": b"dataset,", "md": b"**", "tex": b"% Needs"}.items():
        starts |= {f"tables/{name}.{extension}": start for name in tables}
    for name, start in starts.items():
        assert (written[1] / name).read_bytes().startswith(start), name


def test_only_the_keys_hold_names_and_paths(written):
    study, output = written
    for file in output.rglob("*.*"):
        content = file.read_bytes()
        found = any(
            secret.encode() in content for secret in ("scan000x", "person-", str(study), "/home/some")
        )
        assert found == file.name.startswith("private_"), file


def test_the_numbers_lead_back_to_the_runs(written):
    _, output = written
    folders = read_table(output / "private_run_key.csv").set_index("run")["folder"]
    cases = read_table(output / "tables/cases.csv").merge(read_table(output / "private_case_key.csv"))
    scores = read_table(output / "tables/scores.csv").set_index("network")
    assert len(cases) == 4 * 8 * 3
    for (network, run), shown in cases.groupby(["network", "run"]):
        source = pd.read_csv(f"{folders[run]}/metrics.csv")
        assert shown["case"].tolist() == source["case"].tolist()
        assert shown["dice"].tolist() == pytest.approx(source["dice"].tolist())
        assert scores.loc[network, "dice"] == pytest.approx(source["dice"].mean())
    assert set(scores["dataset"]) == {f"'{ODD_NAME}"}


def test_a_new_report_replaces_its_own_files_alone(tmp_path):
    table = made_up_scores(["only"]).assign(status="missed", dice=0.0)
    run = made_up_run(tmp_path / "run", table=table, shape=(8, 8), summary={"trf": None, "flops": None})
    report(run.path, tmp_path)
    assert (tmp_path / "figures/set1_gallery.png").exists()
    (tmp_path / "figures/mine.png").write_text("mine")
    report(run.path, tmp_path, galleries=False)
    assert not (tmp_path / "figures/set1_gallery.png").exists()
    assert (tmp_path / "figures/mine.png").read_text() == "mine"


@pytest.mark.parametrize("name", ["report.html", "tables/runs.csv", "config.json"])
def test_other_work_is_not_overwritten(tmp_path, name):
    write_json(tmp_path / "study/study.json", {"runs": ["waiting"]})
    write_json(tmp_path / "out" / name, "mine")
    with pytest.raises(RfsegError, match="another folder"):
        report(tmp_path / "study", tmp_path / "out")
    assert [file.read_text() for file in (tmp_path / "out").rglob("*.*")] == ['"mine"\n']


def test_a_study_that_has_not_started_has_a_report_and_an_empty_folder_has_none(tmp_path):
    with pytest.raises(RfsegError, match="no run folder"):
        report(tmp_path, tmp_path / "out")
    write_json(tmp_path / "study.json", {"runs": ["a", "b"]})
    assert "0 of 2 runs finished" in report(tmp_path, tmp_path / "out").read_text(encoding="utf-8")


def test_names_stay_text_in_markdown_and_latex():
    row = {"dataset": ODD_NAME, "dice": 0.5, "dice_low": 0.25, "dice_high": 0.75, "assd": None}
    table = Table("t", "Title", "Note", ["dataset", Column("dice", interval=True), "assd"], [row])
    assert r"| =&lt;script&gt;\$\\x\$\_\|% | 0.500 (0.250 to 0.750) |" in table.markdown()
    escaped = r"=\textless{}script\textgreater{}\$\textbackslash{}x\$\_\textbar{}\%"
    assert escaped + r" & 0.500 (0.250 to 0.750) \\" in table.latex()


def test_reports_import_neither_torch_nor_pyplot():
    code = "import sys, rfseg.cli, rfseg.workflows.report, rfseg.reporting.run_report; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"torch", "monai", "matplotlib.pyplot"} & set(modules.split())
