import nibabel as nib
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from rfseg.data.description import read_description
from rfseg.data.synthetic.cohort import vary_subject
from rfseg.data.synthetic.nuclei import draw_nuclei
from rfseg.data.synthetic.random_fields import smooth_field
from rfseg.errors import RfsegError
from rfseg.workflows.synth import synth

AFFINE = np.array([[0, -1.0, 0, 9], [1.5, 0, 0, -4], [0, 0, 2, 7], [0, 0, 0, 1]])


def subject(folder, index=0):
    return [nib.load(sorted((folder / kind).iterdir())[index]) for kind in ("images", "labels")]


@pytest.fixture
def scan(tmp_path):
    mask = np.zeros((24, 30, 20), np.int16)
    mask[6:12, 8:22, 6:14], mask[12:18, 8:22, 6:14] = 17, 53
    paths = {"image": tmp_path / "t1.nii.gz", "label": tmp_path / "mask.nii.gz"}
    for pixels, path in zip((mask * 10, mask), paths.values(), strict=True):
        nib.save(nib.Nifti1Image(pixels, AFFINE), path)
    return paths


def test_a_smooth_field_has_the_stated_variance_and_slope():
    field = smooth_field((400, 600), (4, 8), np.random.default_rng(0))
    assert field.std() == pytest.approx(1, rel=0.05)
    assert [np.diff(field, axis=axis).std() for axis in (0, 1)] == pytest.approx([0.177, 0.088], rel=0.06)


def test_nuclei_with_left_labels_lie_on_the_left(tmp_path):
    description = read_description(synth("nuclei", tmp_path, count=1))
    image, mask = subject(tmp_path)
    assert (image.shape, nib.aff2axcodes(image.affine)) == ((64, 64, 64), ("R", "A", "S"))
    assert image.header.get_zooms() == (1, 1, 1)
    assert description.pairs == [(1, 5), (2, 6), (3, 7), (4, 8)]
    for left, right in description.pairs:
        assert description.labels[left].replace("left", "right") == description.labels[right]
        assert np.nonzero(mask.get_fdata() == left)[0].max() < np.nonzero(mask.get_fdata() == right)[0].min()


@pytest.mark.parametrize(("side", "seed"), [*((32, seed) for seed in range(8)), (47, 0), (64, 0), (96, 0)])
def test_nuclei_are_small_touching_faint_and_near_their_landmarks(side, seed):
    image, mask = draw_nuclei(side, np.random.default_rng(seed))
    volumes = np.bincount(mask.ravel())[1:]
    assert len(volumes) == 8 and volumes.min() > 20 and volumes.max() < 1200
    assert volumes[0] > 2 * volumes[2]
    assert ndimage.label(mask)[1] == 2
    contrast = ndimage.mean(image, mask, range(1, 9)) - np.median(image)
    assert np.abs(contrast).max() < 35
    assert np.ptp(np.nonzero(mask)[0]) < 50  # So that no voxel is over 25 from the midline.


@pytest.mark.parametrize("side", [32, 64])
def test_brightness_alone_cannot_tell_a_nucleus_from_a_decoy(side):
    inside = outside = 0
    for seed in range(5):
        image, mask = draw_nuclei(side, np.random.default_rng(seed))
        smooth = ndimage.gaussian_filter(image.astype(float), 1)
        bright = smooth > ndimage.mean(smooth, mask, 3)
        inside += bright[mask > 0].sum()
        outside += bright[~ndimage.binary_dilation(mask, iterations=2)].sum()
    assert outside > 0.1 * inside


def test_a_cohort_keeps_the_grid_and_the_label_values(scan, tmp_path):
    description = read_description(synth("cohort", tmp_path / "cohort", **scan))
    assert description.synthetic and "synthetic" in description.name
    assert list(description.labels) == [17, 53]
    assert len(list((tmp_path / "cohort" / "images").iterdir())) == 14
    (image, mask), (_, other_mask) = subject(tmp_path / "cohort"), subject(tmp_path / "cohort", 1)
    assert np.allclose(image.affine, AFFINE) and np.allclose(mask.affine, AFFINE)
    assert np.unique(mask.get_fdata()).tolist() == [0, 17, 53]
    assert not np.array_equal(mask.get_fdata(), other_mask.get_fdata())


def test_a_subject_s_image_and_mask_move_together():
    mask = (smooth_field((40, 40, 40), (3, 3, 3), np.random.default_rng(0)) > 0).astype(np.uint8)
    image, moved = vary_subject(mask * 200, mask, (1, 1, 1), np.random.default_rng(1))
    assert (moved != mask).mean() > 0.15
    assert ((image > np.median(image[moved == 1]) / 2) != moved).mean() < 0.03
    assert (image[ndimage.distance_transform_edt(moved == 0) > 2] == 0).mean() > 0.99


def test_a_cohort_takes_its_labels_from_a_description(scan, tmp_path):
    mine = tmp_path / "mine.yaml"
    mine.write_text("labels: {17: left, 53: right}\npairs: [[17, 53]]\nunscored: [53]\npatient: folder")
    written = read_description(synth("cohort", tmp_path / "cohort", 1, description=mine, **scan))
    assert (written.labels, written.pairs, written.unscored) == ({17: "left", 53: "right"}, [(17, 53)], [53])
    assert written.patient is None
    with pytest.raises(RfsegError, match=r"\[17, 53\], which the description lacks"):
        synth("cohort", tmp_path / "other", 1, description="amygdala", **scan)


def test_a_cohort_needs_a_volume(tmp_path):
    Image.fromarray(np.eye(8, dtype=np.uint8)).save(picture := tmp_path / "picture.png")
    with pytest.raises(RfsegError, match=r"picture\.png is not one volume"):
        synth("cohort", tmp_path / "cohort", image=picture, label=picture)
