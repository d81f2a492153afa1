import itertools

import matplotlib
import numpy as np
import pytest
from made_up_runs import case_names, made_up_field, made_up_scan, made_up_scores
from nibabel import orientations

from rfseg.data.scan import Geometry
from rfseg.reporting.erf_figure import ErfView, erf_figure, load_erf, save_erf
from rfseg.reporting.examples import choose_examples, example_figure, load_example, save_example
from rfseg.reporting.study_figures import chart, series_looks
from rfseg.reporting.style import bitmap
from rfseg.run_folder import RunFolder

ORIENTATIONS = list(itertools.product(itertools.permutations(range(3)), itertools.product((1, -1), repeat=3)))


def test_planes_show_the_patient_the_same_way_in_all_48_orientations(tmp_path):
    run = RunFolder(tmp_path)
    mask = np.zeros((10, 12, 8), np.uint8)
    mask[8, 10, 6] = 17  # right, anterior and superior
    affine = np.diag([1.0, 2.0, 3.0, 1.0])
    for axes, signs in ORIENTATIONS:
        turn = np.column_stack([axes, signs])
        turned = orientations.apply_orientation(mask, turn)
        moved = affine @ orientations.inv_ornt_aff(turn, mask.shape)
        geometry = Geometry(turned.shape, tuple(np.linalg.norm(moved[:3, :3], axis=0)), moved.tolist())
        save_example(run, "best", "a", turned[None], turned, turned, geometry)
        planes = load_example(run, "best").planes
        assert [(plane.name, plane.sides, plane.size) for plane in planes] == [
            ("axial", "RLAP", [24, 10]),
            ("coronal", "RLSI", [24, 10]),
            ("sagittal", "APSI", [24, 24]),
        ]
        for plane in planes:  # R, A and S all lie at the left or the top
            assert np.argwhere(plane.reference == 17).tolist() == [[1, 1]]
            assert plane.image[1, 1] == 255


def test_sides_are_not_marked_without_an_orientation(tmp_path):
    run, shape = RunFolder(tmp_path), (8, 9, 10)
    save_example(run, "worst", "a", *made_up_scan(shape, [1]), Geometry(shape))
    assert [plane.sides for plane in load_example(run, "worst").planes] == [""] * 3


def test_a_large_picture_is_kept_small_with_its_aspect_and_label_values(tmp_path):
    run, shape = RunFolder(tmp_path), (500, 1000)
    save_example(run, "best", "007", *made_up_scan(shape, [1003, 53]), Geometry(shape, (0.2, 0.1)))
    example = load_example(run, "best")
    (plane,) = example.planes
    assert (example.case, plane.image.shape, plane.size) == ("007", (192, 384), [100, 100])
    assert set(np.unique(plane.prediction)) == {0, 53, 1003}


def test_the_prediction_is_filled_where_it_lies_and_the_reference_outlined(tmp_path):
    run = RunFolder(tmp_path)
    reference, prediction = np.zeros((2, 20, 20), int)
    reference[2:6, 12:18] = prediction[12:18, 2:6] = 255
    save_example(run, "best", "a", np.zeros((1, 20, 20)), reference, prediction, Geometry((20, 20)))
    pixels = np.asarray(bitmap(example_figure(load_example(run, "best"), {255: "#0000FF"}))).astype(int)
    red, _, blue = np.moveaxis(pixels, -1, 0)
    for found, box in ((blue > red + 50, [[12, 2], [18, 6]]), (red > blue + 50, [[2, 12], [6, 18]])):
        places = np.argwhere(found) * 20 / len(pixels)
        np.testing.assert_allclose([places.min(0), places.max(0)], box, atol=0.2)


def test_examples_are_chosen_by_dice_and_the_first_by_name():
    table = made_up_scores(case_names(4)).assign(dice=[None, 0.5, 0.9, 0.1])
    table["status"] = ["absent", "ok", "ok", "ok"]
    _, second, third, fourth = case_names(4)
    assert choose_examples(table) == {"best": third, "median": second, "worst": fourth, "first": second}


def test_the_field_is_cut_through_its_point(tmp_path):
    field = np.zeros((3, 5, 7))
    field[1, 3, 2] = 4
    view = ErfView(
        np.zeros((9, 9, 9)), None, field, [(3, 5), (1, 5), (2, 8)], (4, 4, 4), (3, 1, 1), None, None
    )
    save_erf(RunFolder(tmp_path), view)
    planes = load_erf(RunFolder(tmp_path)).planes
    peaks = [np.argwhere(plane.heat["after"]).tolist() for plane in planes]
    assert peaks == [[[1, 3]], [[1, 2]], [[3, 2]]]
    assert [plane.aspect for plane in planes] == [3, 3, 1]
    assert len(erf_figure(view).axes) == 5


@pytest.mark.filterwarnings("error")
def test_the_erf_figure_draws_the_box_and_the_threshold_and_leaves_matplotlib_alone():
    settings = dict(matplotlib.rcParams.copy().items()) | {"backend": None}
    figure = erf_figure(made_up_field(np.zeros((40, 60)), 10))
    bitmap(figure)
    assert figure.axes[0].patches[0].get_bbox().extents.tolist() == [25, 15, 36, 26]
    assert figure.axes[1].lines[1].get_xdata() == [0.15, 0.15]
    assert dict(matplotlib.rcParams.copy().items()) | {"backend": None} == settings


def texts_of(figure):
    return [text.get_text().strip() for panel in figure.axes for text in panel.texts]


def test_a_cost_chart_names_the_cheapest_arm_near_the_best():
    points = {"poor": (1, 0.80), "enough": (2, 0.895), "best": (3, 0.90)}
    rows = [
        {"dataset": "d", "series": "s", "network": name, "gflop": cost, "dice": dice}
        for name, (cost, dice) in points.items()
    ]
    figure = chart(rows, "gflop", "dice", series_looks(["s"]), joined=False)
    assert texts_of(figure) == ["\N{WHITE CIRCLE} enough"]
    assert figure.axes[0].lines[-1].get_xydata().tolist() == [[2, 0.895]]


def test_structures_are_named_where_there_is_room():
    rows = [
        {"dataset": "d", "series": "s", "label_name": name, "volume_to_surface": ratio, "dice_gain": 0.1}
        for name, ratio in {"thick": 3.0, "thin": 1.0, "nearly as thin": 1.001}.items()
    ]
    assert texts_of(chart(rows, "volume_to_surface", "dice_gain", series_looks(["s"]))) == ["thin", "thick"]
