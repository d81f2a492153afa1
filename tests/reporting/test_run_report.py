import re

import pandas as pd
import pytest
from made_up_runs import case_names, made_up_run, made_up_scores

from rfseg.reporting.run_report import write_run_report
from rfseg.reporting.statistics import summarise

pytestmark = pytest.mark.filterwarnings("error")


def page_of(run):
    return write_run_report(run).read_text(encoding="utf-8")


def test_the_page_is_whole_and_self_contained(tmp_path):
    table = made_up_scores(case_names(8), labels=(1, 2))
    data = {"labels": {"1": "left basal", "2": "right basal"}, "pairs": [[1, 2]], "synthetic": True}
    before = summarise(table.assign(assd=77.25))
    run = made_up_run(
        tmp_path, "amygnet", table, data=data, shape=(12, 14, 10), summary={"before_removal": before}
    )
    page = page_of(run)
    low, high = run.summary()["intervals"]["dice"]
    for text in (f"{table['dice'].mean():.3f}", f"{low:.3f} to {high:.3f}", "16 ok", "8 cases of 4 patients"):
        assert text in page
    for text in (">basal<", "77.25", "Synthetic data", "research use only", run.config()["command"]):
        assert text in page
    links = re.findall(r'(?:src|href)="([^"]{5})', page)
    assert links == ["data:"] * 6  # the icon, three cases, the curves and the field


def test_names_stay_text(tmp_path):
    name = r"<script>$\x$"
    table = made_up_scores([name, "=1+1"])
    data = {"name": name, "labels": {"255": name}, "notes": [name], "source": name}
    page = page_of(made_up_run(tmp_path, name, table, data=data, shape=(8, 8), patient=name))
    assert "<script" not in page
    assert r"&lt;script&gt;$\x$" in page
    assert ">=1+1<" in page


def test_a_run_that_went_badly_still_has_a_page(tmp_path, caplog):
    table = made_up_scores(["only"], labels=range(1, 101)).assign(status="missed", dice=0.0, precision=None)
    failed = dict.fromkeys(("trf", "trf_per_axis", "trf_centre", "erf_rate", "object_rate", "flops"))
    run = made_up_run(
        tmp_path, table=table, epochs=1, demo=True, summary=failed | {"field_error": "It uses an FFT."}
    )
    run.figures.mkdir()
    (run.figures / "best.npz").write_bytes(b"PK\x03\x04 cut short")
    page = page_of(run)
    for text in (
        "100 missed",
        "found none",
        "It uses an FFT.",
        "This is the demo",
        "no pictures",
        "part 100",
    ):
        assert text in page
    assert not re.search(r">\s*(nan|None)\b", page)
    assert "best.npz" in caplog.text


def test_each_unit_has_its_own_distances(tmp_path):
    parts = (made_up_scores(["a"]).assign(assd=2.0), made_up_scores(["b"]).assign(assd=50.0, unit="px"))
    page = page_of(made_up_run(tmp_path, table=pd.concat(parts)))
    assert "2.00 <span>mm" in page
    assert "50.00 <span>px" in page
    assert "26.00" not in page
