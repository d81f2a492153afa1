"""Laying a label on its image: headers, grids, several files and outlines."""

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up_scans import affine_of, disc, noise, save_nifti, save_picture
from nibabel.processing import resample_from_to
from scipy import ndimage
from skimage.morphology import convex_hull_image

from rfseg.data.outlines import filled
from rfseg.data.pairs import read_pair
from rfseg.errors import RfsegError

LABELS = np.pad(noise((6, 7, 8), 3), 3)
AFFINE = affine_of((0.97656, 0.97656, 2.5), (-120.123, 80.456, -30.789), degrees=12)


@pytest.fixture
def pair(tmp_path):
    def read(labels, affine, **settings):
        image = save_nifti(tmp_path / "image.nii", noise(LABELS.shape), AFFINE)
        return read_pair([image], [save_nifti(tmp_path / "label.nii", labels, affine)], **settings)[1]

    return read


def test_rounding_is_accepted(pair):
    mask = pair(LABELS, AFFINE.round(3), spacing=2)
    assert np.array_equal(mask.pixels, LABELS) and not mask.notes and mask.geometry.spacing == (2, 2, 2)


@pytest.mark.parametrize(
    "affine",
    [None, np.eye(4), AFFINE + np.eye(4, k=3) * 50, AFFINE + np.eye(4, k=3), AFFINE @ np.diag([-1, 1, 1, 1])],
    ids=["blank", "identity", "far", "one voxel", "mirrored"],
)
def test_a_header_that_disagrees_is_refused_unless_the_image_is_trusted(pair, affine):
    with pytest.raises(RfsegError, match=r"label\.nii .*trust_image_header"):
        pair(LABELS, affine)
    mask = pair(LABELS, affine, trust_image_header=True)
    assert np.array_equal(mask.pixels, LABELS) and "ignored" in mask.notes[0]


def test_a_finer_or_cropped_label_is_resampled(pair):
    label = nib.Nifti1Image(LABELS, AFFINE)
    finer = nib.affines.from_matvec(np.eye(3) / 3, [-1 / 3] * 3)
    for other in (
        label.slicer[2:10, 3:, 1:12],
        resample_from_to(label, ((36, 39, 42), AFFINE @ finer), order=0),
        label.slicer[3:9, 3:10, 3:11].as_reoriented([[1, -1], [2, 1], [0, 1]]),
    ):
        mask = pair(np.asarray(other.dataobj), other.affine)
        assert np.array_equal(mask.pixels, LABELS) and "resampled" in mask.notes[0]


@pytest.mark.parametrize("affine", [AFFINE, None, np.eye(4), AFFINE + np.eye(4, k=3) * 9])
def test_a_label_of_another_size_and_place_is_refused(pair, affine):
    with pytest.raises(RfsegError, match=r"label\.nii has another size.*11 x 13 x 14.*12 x 13 x 14"):
        pair(LABELS[1:], affine, trust_image_header=True)


def test_a_2d_mask_of_another_size_is_refused(tmp_path):
    image = save_picture(tmp_path / "a.png", noise((60, 80)))
    for pixels in (disc().T, disc()[::2, ::2]):
        with pytest.raises(RfsegError, match=r"m\.png has another size"):
            read_pair([image], [save_picture(tmp_path / "m.png", pixels)])


def test_a_single_slice_label_in_another_orientation(tmp_path):
    labels = nib.Nifti1Image(noise((5, 5, 1), 3), AFFINE)
    nib.save(labels, tmp_path / "a.nii")
    nib.save(labels.as_reoriented([[2, -1], [0, 1], [1, 1]]), tmp_path / "m.nii")
    image, mask = read_pair([tmp_path / "a.nii"], [tmp_path / "m.nii"])
    assert np.array_equal(mask.pixels, image.pixels[0])


def test_label_files_are_joined_unless_they_clash(tmp_path):
    image = save_picture(tmp_path / "a.png", noise((60, 80)))
    left, right = disc(centre=(30, 30)), disc(centre=(30, 50))
    labels = [save_picture(tmp_path / "left.png", left), save_picture(tmp_path / "right.png", right)]
    assert np.array_equal(read_pair([image], labels)[1].pixels, left | right)
    save_picture(labels[1], right * np.uint8(2))
    with pytest.raises(RfsegError, match=r"right\.png overlaps"):
        read_pair([image], labels)


def outline(solid, width=1):
    """A shape's edge, left open where the shape leaves the picture."""
    return (solid & ~ndimage.binary_erosion(solid, iterations=width, border_value=1)).astype(np.uint8)


@given(st.integers(10, 50), st.integers(20, 60), st.integers(20, 34), st.integers(1, 3))
def test_a_circle_fills_to_its_hull_wherever_the_picture_cuts_it(row, column, radius, width):
    lines = outline(disc(centre=(row, column), radius=radius), width)
    hull = convex_hull_image(lines)
    assert np.count_nonzero(filled(lines) != hull) < 0.04 * hull.sum()


@pytest.mark.parametrize(
    "solid",
    [
        disc(radius=25) & ~disc(centre=(28, 58), radius=22),
        disc(centre=(15, 15), radius=10) | disc(centre=(40, 55), radius=14),
        disc(centre=(30, 10), radius=20) | disc(centre=(30, 69), radius=20),
    ],
    ids=["crescent", "two closed", "two open"],
)
def test_concave_and_separate_outlines_keep_their_shapes(solid):
    assert np.count_nonzero(filled(outline(solid)) != solid) < 0.02 * solid.sum()
    assert np.count_nonzero(filled(solid.astype(np.uint8)) != solid) < 0.02 * solid.sum()


def test_an_outline_within_another_and_an_empty_slice():
    outer, inner = disc(radius=25), disc(radius=9)
    volume = np.dstack([outline(outer) * 7 + outline(inner) * 2, np.zeros_like(outer)])
    assert np.array_equal(filled(volume), np.dstack([np.where(inner, 2, outer * 7), np.zeros_like(outer)]))
