import runpy
from pathlib import Path

from made_up_studies import write_study

from rfseg.files import write_json

SCRIPT = Path(__file__).parents[2] / "reports" / "rebuild.py"


def test_a_report_is_rebuilt_in_the_studys_folder_and_nothing_is_trained(tmp_path):
    rebuild, file = runpy.run_path(SCRIPT)["rebuild"], write_study(tmp_path)
    assert "no runs yet" in rebuild(file, train=False) and not (tmp_path / "out").exists()
    write_json(tmp_path / "out/study.json", {"runs": ["waiting"]})
    page = tmp_path / "out/report/report.html"
    assert rebuild(file, train=False) == str(page)
    assert "0 of 1 run finished" in page.read_text(encoding="utf-8")
