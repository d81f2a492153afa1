"""The public sample files, against the figures that other readers give for them."""

import numpy as np
import pytest

from rfseg.data.alignment import align_mask
from rfseg.data.names import find_scans, mask_name
from rfseg.data.pairs import read_pair
from rfseg.data.reading import read_image, read_mask
from rfseg.data.writing import write_mask
from rfseg.errors import RfsegError

CHEST = ((1, 128, 128, 34), (3.0469, 3.0469, 10))
# (channels, *shape), spacing, and the range of values where it is known.
READABLE = {
    "nifti/anatomical.nii": ((1, 33, 41, 25), (2, 2, 2), (-610, 30393)),
    "nifti/anatomical_label.nii.gz": ((1, 33, 41, 25), (2, 2, 2), (0, 1)),
    "nifti/functional.nii": ((20, 17, 21, 3), (4, 4, 8), (629.83, 5571.62)),
    "nifti/someones_epi.nii.gz": ((1, 53, 61, 33), (3, 3, 3), (7.743, 103.767)),
    "nifti/example_nifti2.nii.gz": ((2, 32, 20, 12), (2, 2, 2.2), (46, 757)),
    "nifti/resampled_anat_moved.nii": ((1, 17, 21, 3), (4, 4, 8), (409.3, 13361)),
    "nifti/standard.nii.gz": ((1, 4, 5, 7), (1, 3, 2), (0, 255)),
    "nifti/r16slice.nii.gz": ((1, 256, 256), (1, 1), (0, 183.488)),
    "nifti/air.hdr.gz": ((1, 79, 67, 64), (2.3898, 2.3665, 2.3852), (0, 92.554)),
    "nrrd/CTChest4.nrrd": (*CHEST, (-3024, 3070)),
    "nrrd/Segmentation.seg.nrrd": (*CHEST, (0, 7)),
    "nrrd/SegmentationOverlapping.seg.nrrd": ((2, 128, 128, 34), CHEST[1], (0, 7)),
    "nrrd/BallBinary30x30x30.nhdr": ((1, 30, 30, 30), (1, 1, 1), (0, 257)),
    "meta/3DCT_lung_baseline_small.mha": ((1, 57, 78, 64), (2.732, 2.732, 5), (-1130, 1379)),
    "meta/3DCT_lung_baseline_mask.mha": ((1, 115, 157, 129), (1.366, 1.366, 2.5), (0, 1)),
    "meta/BrainT1SliceBorder20DirectionPlus30.mhd": ((1, 257, 221), (1, 1), (1, 210)),
    "meta/ResampleImageFilterInput2x3.mha": ((1, 72, 90), (3, 2), (0, 249)),
    "mgz/tiny.mgh": ((1, 3, 3, 3), None, (1, 9)),
    "dicom/ct_five_slices": ((1, 16, 16, 5), (0.488281, 0.488281, 2.5), (-888, 85)),
    "dicom/CT_small.dcm": ((1, 128, 128), (0.661468, 0.661468), (-896, 1167)),
    "dicom/MR_small_bigendian.dcm": ((1, 64, 64), (0.3125, 0.3125), (127, 2145)),
    "dicom/eCT_Supplemental.dcm": ((1, 512, 512, 2), (0.388672, 0.388672, 10), (-1024, 172)),
    "dicom/emri_small.dcm": ((1, 64, 64, 10), None, (0, 467)),
    "dicom/6154": ((1, 16, 16), (0.1, 0.1), (1084.4, 1637.1)),
    "dicom/examples_palette.dcm": ((1, 350, 800), (0.262288, 0.262288), (0, 65280)),
    "dicom/OBXXXX1A_rle_2frame.dcm": ((1, 600, 800, 2), None, (0, 65280)),
    "dicom/examples_rgb_color.dcm": ((1, 240, 320), None, (0, 255)),
    "dicom/SC_ybr_full_422_uncompressed.dcm": ((1, 100, 100), (1, 1), (0, 255)),
    "images2d/femur_input.png": ((1, 512, 476), None, (0, 198)),
    "images2d/1_trns.png": ((1, 64, 64), None, (0, 1)),
    "images2d/i_trns.png": ((1, 64, 64), None, (0, 255)),
    "images2d/pil123p.png": ((1, 150, 162), None, None),
    "images2d/pil123rgba.png": ((1, 150, 162), None, None),
    "images2d/imagedraw_outline_shape_RGB.png": ((1, 100, 100), None, (0, 76)),
    "images2d/16bit.MM.cropped.tif": ((1, 64, 64), None, (291, 694)),
    "images2d/16_bit_noise.tif": ((1, 32, 32), (0.0016252, 0.0016252), (106, 285)),
}
REFUSED = {
    "mgz/test.mgz": "sheared",
    "dicom/ct_uneven_gaps": "uneven gaps.*1.25 to 202.5",
    "images2d/multipage.tiff": "unequal size",
}
# The count of each value from the lowest label up.
MASKS = {
    "nifti/anatomical_label.nii.gz": {1: 330},
    "nifti/standard.nii.gz": {255: 30},
    "nrrd/Segmentation.seg.nrrd": dict(enumerate([8487, 1216, 2712, 3259, 34450, 33700, 154589], 1)),
    "nrrd/BallBinary30x30x30.nhdr": {257: 14328},
    "meta/3DCT_lung_baseline_mask.mha": {1: 721043},
    "images2d/1_trns.png": {1: 1994},
    "images2d/imagedraw_outline_shape_RGB.png": {255: 2517},
}


@pytest.fixture
def samples(real_data):
    return real_data / "format_samples"


def test_every_sample_is_found_once(samples):
    assert sorted(path.relative_to(samples).as_posix() for path in find_scans(samples)) == sorted(
        READABLE | REFUSED
    )


@pytest.mark.parametrize("name", READABLE)
def test_sample_reads_and_takes_a_mask(samples, tmp_path, name):
    shape, spacing, values = READABLE[name]
    image = read_image(samples / name)
    assert image.pixels.shape == shape
    assert image.geometry.spacing == (spacing and pytest.approx(spacing, rel=1e-4))
    assert values is None or (image.pixels.min(), image.pixels.max()) == pytest.approx(values, rel=1e-4)
    assert image.pixels.dtype.isnative and image.pixels.flags.writeable

    mask = (image.pixels[0] > image.pixels[0].mean()) * 300
    path = tmp_path / mask_name(samples / name, mask.ndim)
    write_mask(mask, path, samples / name, image.geometry)
    again = align_mask(read_mask(path), image.geometry)
    assert np.array_equal(again.pixels, mask) and not again.notes
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("name", REFUSED)
def test_sample_is_refused_by_name(samples, name):
    with pytest.raises(RfsegError, match=f"{name} .*{REFUSED[name]}"):
        read_image(samples / name)


@pytest.mark.parametrize("name", MASKS)
def test_sample_mask_keeps_its_values(samples, name):
    pixels = read_mask(samples / name).pixels
    assert dict(zip(*np.unique(pixels[pixels > 0], return_counts=True), strict=True)) == MASKS[name]


@pytest.mark.parametrize("name", sorted(set(READABLE) - set(MASKS) - {"mgz/tiny.mgh"}))
def test_sample_image_is_no_mask(samples, name):
    with pytest.raises(RfsegError, match=r"does not look like a mask|segments that overlap"):
        read_mask(samples / name)


def test_lung_mask_on_a_finer_grid(samples):
    image, mask = read_pair(
        [samples / "meta/3DCT_lung_baseline_small.mha"], [samples / "meta/3DCT_lung_baseline_mask.mha"]
    )
    assert mask.pixels.sum() == 90245
    assert np.median(image.pixels[0][mask.pixels == 1]) == -915
    assert "resampled" in mask.notes[0]


def test_overlapping_segments_are_refused_until_one_is_left_out(samples):
    plain = read_mask(samples / "nrrd/Segmentation.seg.nrrd")
    assert (plain.segment_names[5], plain.segment_names[6]) == ("right lung", "left lung")
    overlapping = samples / "nrrd/SegmentationOverlapping.seg.nrrd"
    with pytest.raises(RfsegError, match="'overlapping sphere' shares 15,514 voxels"):
        read_mask(overlapping)
    values = {name: value for value, name in plain.segment_names.items()}
    assert np.array_equal(read_mask(overlapping, values | {"overlapping sphere": 0}).pixels, plain.pixels)


def test_ultrasound_loop_tells_its_pixel_size_and_gives_it_to_its_mask(samples, tmp_path):
    source = samples / "dicom/OBXXXX1A_rle_2frame.dcm"
    image = read_image(source)
    assert "0.262288 x 0.262288 mm" in image.notes[0]
    write_mask(np.zeros(image.geometry.shape, np.uint8), tmp_path / "m.nii.gz", source, image.geometry)
    assert read_mask(tmp_path / "m.nii.gz").geometry.spacing[:2] == pytest.approx((0.262288,) * 2, rel=1e-5)


@pytest.mark.parametrize("case", ["000_HC", "186_HC", "346_HC"])
def test_hc18_outline_fills_to_its_convex_hull(real_data, case):
    from skimage.morphology import convex_hull_image

    image, label = (real_data / "hc18/training_set" / f"{case}{end}.png" for end in ("", "_Annotation"))
    mask = read_pair([image], [label], fill_outlines=True)[1].pixels
    hull = convex_hull_image(read_mask(label).pixels)
    assert set(np.unique(mask)) == {0, 255}
    assert np.count_nonzero((mask > 0) != hull) < 0.012 * hull.sum()
