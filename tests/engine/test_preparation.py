import nibabel as nib
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from tiny_runs import write_volumes

from rfseg.data.preparation import Preparation, plan_preparation
from rfseg.data.prepared import prepare_cases
from rfseg.data.scan import Geometry
from rfseg.data.sides import find_mirror
from rfseg.data.transforms import mask_on_source, preparing_transform, resample, to_source
from rfseg.errors import RfsegError
from rfseg.workflows.cohort import load_cohort


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    return load_cohort(str(write_volumes(tmp_path_factory.mktemp("volumes"), spacing=(1, 3, 1)))).cases


@given(
    order=st.permutations(range(3)),
    signs=st.tuples(*[st.sampled_from([1, -1])] * 3),
    slice_axis=st.sampled_from([None, 0, 1, 2]),
)
def test_any_orientation_gives_the_ras_stack_and_comes_back(order, signs, slice_axis):
    ras = np.random.default_rng(0).permutation(120).reshape(4, 5, 6).astype(np.float32) / 119
    stored = nib.Nifti1Image(ras, np.diag([1, 2, 3, 1])).as_reoriented(np.column_stack([order, signs]))
    voxels, geometry = stored.get_fdata(), Geometry(stored.shape, None, stored.affine.tolist())
    preparation = Preparation(
        source_dims=3, channels=1, labels=(1,), intensity="range", slice_axis=slice_axis
    )
    stack = preparing_transform(preparation)({"image": voxels[None], "geometry": geometry})["image"]
    np.testing.assert_allclose(
        stack[:, 0], ras[None] if slice_axis is None else np.moveaxis(ras, slice_axis, 0)
    )
    placement = preparation.place(geometry)
    np.testing.assert_allclose(to_source(stack, placement)[0], voxels)
    image, pixel = placement.locate((1, 2, 3))
    assert stack[image, 0][pixel] == voxels[1, 2, 3]


@pytest.mark.parametrize("shape", [(13, 50), (11, 9, 45), (40, 41, 42)])
def test_resampling_moves_nothing(shape):
    blob = np.exp(-np.square((np.moveaxis(np.indices((30,) * len(shape)), 0, -1) - 13) / 4).sum(-1))
    moved = resample(torch.tensor(blob)[None, None], shape)[0, 0].numpy()
    centre = (np.array(ndimage.center_of_mass(moved)) + 0.5) * 30 / shape - 0.5
    np.testing.assert_allclose(centre, 13, atol=0.03)


def test_the_mask_is_the_argmax_of_the_resampled_logits():
    preparation = Preparation(
        source_dims=2, channels=1, labels=(4, 300), intensity="range", image_size=(5, 6)
    )
    logits = torch.randn(1, 3, 5, 6)
    mask = mask_on_source(logits, preparation.place(Geometry((17, 23))), preparation.labels)
    smooth = ndimage.zoom(logits[0], (1, 17 / 5, 23 / 6), order=1, grid_mode=True, mode="nearest")
    np.testing.assert_array_equal(mask, np.take([0, 4, 300], smooth.argmax(0)))


def test_the_grid_keeps_the_anisotropy_of_the_training_scans(cases):
    assert plan_preparation(cases, [17, 53], 3, "zscore").spacing == (1, 3, 1)
    sliced = plan_preparation(cases, [17, 53], 2, "zscore")
    assert (sliced.slice_axis, sliced.spacing) == (1, (1, 1))
    finer = plan_preparation(cases, [17, 53], 3, "zscore", spacing=(0.5,))
    assert finer.place(cases[0].geometry).shape == (36, 84, 24)
    with pytest.raises(RfsegError, match="larger spacing"):
        plan_preparation(cases, [17, 53], 3, "zscore", spacing=(0.001,)).place(cases[0].geometry)


def test_ct_values_keep_their_meaning_from_scan_to_scan(cases):
    transform = preparing_transform(plan_preparation(cases, [17, 53], 3, "ct"))
    geometry = Geometry((1, 1, 3), (1, 3, 1))
    first, second = (
        transform({"image": np.reshape(values, (1, 1, 1, 3)), "geometry": geometry})["image"].flatten()
        for values in ([100, 160, -1000], [100, 3000, -3000])
    )
    assert first[0] == second[0] < first[1] < second[1] < 3
    assert first[2] == second[2]


def test_cases_are_prepared_once_and_a_damaged_cache_is_rebuilt(cases):
    preparation = plan_preparation(cases, [17, 53], 3, "zscore")
    first, second = prepare_cases(cases[:2], preparation)
    assert (first.image().mean(), first.image().std()) == pytest.approx((0, 1), abs=1e-3)
    assert first.label().unique().tolist() == [0, 1, 2]
    expected, written = second.image().clone(), first.image_file.stat().st_mtime_ns
    second.image_file.write_bytes(second.image_file.read_bytes()[:200])
    assert prepare_cases(cases[:2], preparation)[1].image().equal(expected)
    assert first.image_file.stat().st_mtime_ns == written
    assert (
        prepare_cases(cases[:1], preparation.model_copy(update={"intensity": "range"}))[0].image().min() == 0
    )


def test_a_flip_swaps_paired_labels_or_is_not_applied(cases):
    def mirror(pairs, **options):
        preparation = plan_preparation(cases, [17, 53], 2 if options else 3, "zscore", **options)
        return find_mirror(prepare_cases(cases, preparation), preparation, pairs)

    assert mirror([]) is None
    assert mirror([(17, 53)]).model_dump() == {"axis": 0, "classes": (0, 2, 1)}
    assert mirror([(17, 53)], slice_axis="axial").axis == 0
    assert mirror([(17, 53)], slice_axis="sagittal") is None
