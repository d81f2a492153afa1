"""The harness, at toy sizes. No time is compared with anything."""

from rfseg.files import read_json
from rfseg.resources import BUNDLES


def test_rows_run_and_join_one_table(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(BUNDLES.parent)
    monkeypatch.setenv("RFSEG_CACHE", str(tmp_path / "cache"))  # a row changes it
    from benchmarks import __main__ as command
    from benchmarks.job import Job, Result
    from benchmarks.worker import describe_machine, measure_row

    output, machine = tmp_path / "results", describe_machine("cpu")
    for row in "unets_gpu", "epoch_overhead", "score_organ", "nnunet", "hc18_minute":
        record = {"row": row, "size": "toy", "machine": machine, "state": "", "results": []}
        measure_row(row, Job("toy", "cpu", 2, output, tmp_path / "inputs", tmp_path), record)
    monkeypatch.setattr(command, "_machine", lambda device: machine)  # spares a second import of torch
    monkeypatch.setattr("sys.argv", ["benchmarks", "--toy", "--only", "manifest", "-o", str(output)])
    command.main()

    plain, stock, _ = read_json(output / "unets_gpu.json")["results"]
    assert (plain["baseline"], stock["baseline"]) == ("plain", "stock MONAI")
    assert len(plain["seconds"]) == len(stock["baseline_seconds"]) == 2
    epoch, _ = read_json(output / "epoch_overhead.json")["results"]
    assert len(epoch["seconds"]) == len(epoch["baseline_seconds"]) == 2
    # This process holds torch, and the command does not.
    assert 1e7 < read_json(output / "manifest.json")["results"][0]["peak_bytes"] < 2e8
    table = (output / "results.md").read_text()
    for words in "| stock MONAI |", "| MONAI |", "`rfseg manifest`", "needs --nnunet", "needs --data":
        assert words in table

    twice = {"work": "", "seconds": [1, 2, 9], "baseline_seconds": [4]}
    judged = {"target": 2}, {"target": 2.1}, {"limit": 1.9}, {"target": 2, "holds": False}, {}
    assert [Result(**twice, **each).verdict for each in judged] == ["met", "missed", "missed", "missed", ""]
