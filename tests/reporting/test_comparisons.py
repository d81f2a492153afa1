import shutil

import numpy as np
import pandas as pd
import pytest
from made_up_runs import case_names, made_up_run, made_up_scores
from scipy import stats

from rfseg.files import write_json
from rfseg.reporting.arms import dataset_names, find_arms
from rfseg.reporting.comparisons import gate_pairs, holm, paired_tests, saturation, structure_gains
from rfseg.reporting.study_runs import read_runs, without_paths
from rfseg.resources import PUBLISHED


def datasets_in(folder):
    return find_arms(dataset_names(read_runs([folder])))


def arms_in(folder):
    (arms,) = datasets_in(folder).values()
    return arms


def scored(dice, cases=4, start=0):
    return made_up_scores(case_names(cases, start)).assign(dice=dice)


def test_folds_are_pooled_and_seeds_give_the_spread(tmp_path):
    for seed, dice in enumerate((0.7, 0.9)):
        for fold, cases in enumerate((2, 6)):
            table = scored(dice - 0.2 * fold, cases, start=2 * fold)
            # Training fits the epochs to each fold, and a study spreads runs over devices.
            made_up_run(
                tmp_path / f"{seed}{fold}",
                table=table,
                seed=seed,
                fold=fold,
                epochs=3 + fold,
                device=f"cuda:{seed}",
            )
    (arm,) = arms_in(tmp_path)
    assert arm.row["dice"] == pytest.approx(0.8 - 0.2 * 6 / 8)
    assert arm.row["dice_seed_sd"] == pytest.approx(np.std([0.7, 0.9], ddof=1))
    assert [arm.row[key] for key in ("cases", "patients", "seeds", "folds")] == [8, 4, 2, "2 of 3"]


def test_a_copy_and_a_seed_that_lacks_folds_are_not_counted(tmp_path):
    for name, seed, fold, dice in (("a", 0, 0, 0.5), ("b", 0, 1, 0.7), ("c", 1, 0, 0.1)):
        made_up_run(tmp_path / name, table=scored(dice, start=4 * fold), seed=seed, fold=fold)
    shutil.copytree(tmp_path / "a", tmp_path / "d")
    runs = read_runs([tmp_path, tmp_path / "a"])
    ((arm,),) = find_arms(dataset_names(runs)).values()
    assert arm.row["dice"] == pytest.approx(0.6)
    assert ["not counted" in run.remark for run in runs] == [False, False, True, True]


@pytest.mark.parametrize(
    ("setting", "variant"),
    [
        ({"epochs": 9}, "epochs 9"),
        ({"split_seed": 1}, "split_seed 1"),
        ({"fold": 0}, "cross_validation True"),
        ({"recipe": "paper", "batch_size": 2}, "recipe paper"),
        ({"loss": {"_target_": "monai.losses.DiceLoss", "weight": "/home/me/w.pt"}}, "loss DiceLoss no. 1"),
        ({"network_def": {"_target_": "Other"}}, "network_def Other no. 2"),
    ],
)
def test_any_other_setting_makes_another_arm(tmp_path, setting, variant):
    made_up_run(tmp_path / "a", table=scored(0.5))
    made_up_run(tmp_path / "b", table=scored(0.9), seed=1, **setting)
    arms = {arm.name: arm.row["dice"] for arm in arms_in(tmp_path)}
    assert len(arms) == 2
    assert arms[f"unet_trf54, {variant}"] == pytest.approx(0.9)


def test_folds_given_different_epochs_are_not_pooled(tmp_path):
    for fold in (0, 1):
        run = made_up_run(tmp_path / str(fold), fold=fold, epochs=2 + fold)
        write_json(run.config_file, run.config() | {"command": f"rfseg train unet_trf54 --epochs {2 + fold}"})
    assert [arm.variant for arm in arms_in(tmp_path)] == ["epochs 2", "epochs 3"]


def test_data_of_one_name_and_other_contents_is_another_set(tmp_path):
    made_up_run(tmp_path / "a")
    made_up_run(tmp_path / "b", seed=1, data={"hashes": {"a": "changed"}})
    assert list(datasets_in(tmp_path)) == ["phantoms (1)", "phantoms (2)"]


@pytest.mark.parametrize("cases", [20, 120])
def test_paired_tests_agree_with_scipy_and_need_the_same_cases(tmp_path, cases):
    tables = [made_up_scores(case_names(cases), dice=0.9 + 0.002 * seed, seed=seed) for seed in range(3)]
    for trf, table in zip((54, 100, 146), tables, strict=True):
        made_up_run(tmp_path / str(trf), f"unet_trf{trf}", table.sample(frac=1, random_state=trf))
    made_up_run(tmp_path / "other", "unet_trf204", made_up_scores(case_names(cases, start=2)))
    *arms, other = arms_in(tmp_path)
    tests = paired_tests([*arms, other])
    assert len(tests) == 6
    assert not any(other in pair for pair in tests)
    first, _, third = (table.groupby("patient")["dice"].mean() for table in tables)
    row = tests[arms[2], arms[0]]
    assert row["dice_gain"] == pytest.approx(third.mean() - first.mean())
    assert row["dice_gain_low"] < row["dice_gain"] < row["dice_gain_high"]
    assert row["dice_p"] == pytest.approx(stats.wilcoxon(third, first).pvalue)
    least = min(tests.values(), key=lambda row: row["dice_p"])
    assert least["dice_p_holm"] == pytest.approx(min(1, 3 * least["dice_p"]))


def test_equal_scores_give_p_1_and_distances_in_other_units_no_test(tmp_path):
    made_up_run(tmp_path / "a", "unet_trf54", scored(0.5))
    made_up_run(tmp_path / "b", "unet_trf100", scored(0.5).assign(unit="px"))
    arms = arms_in(tmp_path)
    row = paired_tests(arms)[tuple(arms)]
    assert (row["dice_gain"], row["dice_p"], row.get("assd_p")) == (0, 1, None)


def test_holm():
    expected = [0.03, 0.06, np.nan, 0.06, 0.02]
    assert holm([0.01, 0.04, np.nan, 0.03, 0.005]) == pytest.approx(expected, nan_ok=True)


def test_gates_are_compared_where_nothing_else_differs(tmp_path):
    made_up_run(tmp_path / "a", "unet_trf54")
    made_up_run(tmp_path / "b", "attention_unet_trf54")
    made_up_run(tmp_path / "c", "attention_unet_trf54", recipe="paper")
    made_up_run(tmp_path / "d", "attention_unet_trf100")
    names = [(gated.name, plain.name) for gated, plain in gate_pairs(arms_in(tmp_path))]
    assert names == [("attention_unet_trf54, recipe tuned", "unet_trf54, recipe tuned")]


def test_gates_that_a_setting_adds_are_compared_too(tmp_path):
    for gate in (None, "study", "oktay"):
        made_up_run(tmp_path / str(gate), "mine", gate=gate)
    pairs = {(gated.variant, plain.variant) for gated, plain in gate_pairs(arms_in(tmp_path))}
    assert pairs == {("gate study", "gate none"), ("gate oktay", "gate none")}


def test_gains_are_per_group_over_the_smallest_field(tmp_path):
    table = made_up_scores(case_names(4), labels=(1, 2, 3))
    better = table.assign(dice=table["dice"] + 0.01 * table["label"])
    made_up_run(tmp_path / "a", "amygnet", better, data={"pairs": [[1, 2]]})
    made_up_run(tmp_path / "b", "amygnet_normal", table, data={"pairs": [[1, 2]]}, summary={"trf": 19})
    gains = {row["label_name"]: row["dice_gain"] for row in structure_gains(arms_in(tmp_path))}
    assert gains == pytest.approx({"part 1 + part 2": 0.015, "part 3": 0.03})


def test_saturation_of_the_published_kidney_scores_is_the_papers(tmp_path):
    results = pd.read_csv(PUBLISHED / "loos_results.csv").query("network == 'unet' and dataset == 'kidneys'")
    for trf, dice in zip(results["trf"], results["dice"], strict=True):
        made_up_run(tmp_path / str(trf), f"unet_trf{trf}", scored(dice))
    (row,) = saturation(arms_in(tmp_path))
    assert (row["saturates_from"], row["saturates_to"], row["published"]) == (298, 360, None)


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"image_size": [96]},
        {"epochs": 4},
        {"recipe": "tuned"},
        {"gate": "oktay"},
        {"loss": {"_target_": "DiceLoss"}},
        {"data": {"name": "hc18"}},
        {"summary": {"parameters": 7557}},
        {"train": 30},
    ],
)
def test_the_published_value_needs_the_papers_set_up(tmp_path, change):
    paper = {
        "recipe": "paper",
        "epochs": 200,
        "image_size": [576, 576],
        "batch_size": 2,
        "train": 350,
        "val": 74,
    }
    paper |= {"data": {"name": "hc18_paper"}, "summary": {"parameters": 31_042_369}}
    made_up_run(tmp_path, "unet_trf204", scored(0.9, 76), **paper | change)
    (arm,) = arms_in(tmp_path)
    found = [arm.row.get(key) for key in ("published_dice", "corrected_dice", "published_precision")]
    assert found == ([None] * 3 if change else pytest.approx([0.9527, 0.965, 0.9508], abs=5e-4))


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("Copied from /home/ann/my scans/x.csv", "Copied from [path]"),
        (r"(C:\Users\ann) and \\server\share", "([path]"),
        ("At ~/scans", "At [path]"),
        ("https://zenodo.org/records/1 and/or 70/15/15, CC BY / MIT", None),
    ],
)
def test_paths_are_dropped_from_free_text(text, shown):
    assert without_paths(text) == (shown or text)
