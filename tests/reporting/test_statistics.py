import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from rfseg.reporting.statistics import summarise


def scores(dice, **columns):
    cases = [f"c{index}" for index in range(len(dice))]
    return pd.DataFrame({"case": cases, "label": 1, "status": "ok", "dice": dice, "unit": "mm", **columns})


def test_means_count_misses_and_leave_out_absent_labels():
    status = ["ok", "missed", "spurious", "absent"]
    summary = summarise(scores([0.9, 0, 0, None], status=status, assd=[1, 100, 100, None]))
    assert summary["dice"] == pytest.approx(0.3)
    assert summary["assd"] == pytest.approx(67)
    assert summary["counts"] == dict.fromkeys(status, 1)
    assert (summary["cases"], summary["patients"], summary["unit"]) == (4, 4, "mm")


def test_interval_agrees_with_scipy():
    dice = np.random.default_rng(1).beta(8, 2, 60)
    expected = stats.bootstrap([dice], np.mean, method="percentile", random_state=0).confidence_interval
    assert summarise(scores(dice))["intervals"]["dice"] == pytest.approx(list(expected), abs=0.003)


def test_repeated_scans_of_a_patient_do_not_narrow_the_interval():
    dice = np.random.default_rng(1).beta(8, 2, 10)
    once = summarise(scores(dice, patient=np.arange(10)))
    often = summarise(scores(np.repeat(dice, 9), patient=np.repeat(np.arange(10), 9)).sample(frac=1))
    assert often["intervals"]["dice"] == pytest.approx(once["intervals"]["dice"])
    assert (often["cases"], often["patients"]) == (90, 10)


@pytest.mark.parametrize(
    "table", [scores([]), scores([None], status="absent"), scores([0.5, 0.7], patient="one")]
)
def test_what_is_undefined_is_none(table):
    summary = json.loads(json.dumps(summarise(table), allow_nan=False))
    assert summary["intervals"]["dice"] is None


def test_millimetres_and_pixels_are_not_averaged():
    summary = summarise(scores([0.2, 0.4, 0.9], unit=["mm", "mm", "px"], assd=[1, 3, 50]))
    assert summary["dice"] == pytest.approx(0.5)
    assert summary["assd"] is summary["unit"] is summary["labels"]["1"]["assd"] is None
    assert {unit: part["assd"] for unit, part in summary["by_unit"].items()} == {"mm": 2, "px": 50}


def test_groups_join_left_and_right_and_put_the_largest_first():
    table = scores(
        [0.5, 0.9, 0.7, 0.8], label=[1, 2, 5, 6], reference_volume=[10, 60, 20, 60], reference_surface=10
    )
    summary = summarise(table, pairs=[(1, 5), (2, 6), (3, 7)])
    assert list(summary["groups"]) == ["2+6", "1+5"]
    assert summary["groups"]["1+5"]["dice"] == pytest.approx(0.6)
    assert summary["groups"]["1+5"]["volume_to_surface"] == pytest.approx(1.5)
    assert summary["labels"]["6"]["dice"] == 0.8


def test_memory_is_bounded_on_many_cases():
    table = scores(np.random.default_rng(0).random(10_000))
    tracemalloc.start()
    summarise(table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60e6
