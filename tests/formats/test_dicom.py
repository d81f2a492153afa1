import gzip

import imagecodecs
import nibabel as nib
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from made_up_scans import dicom, noise, save_dicom, save_series
from pydicom import uid

from rfseg.data.alignment import align_mask
from rfseg.data.pairs import read_pair
from rfseg.data.reading import read_image, read_mask
from rfseg.data.writing import write_mask
from rfseg.errors import RfsegError

SLICES = noise((4, 6, 9), 2000, np.int16)


def test_series_is_ordered_by_position_and_its_mask_overlays(tmp_path):
    folder = save_series(tmp_path / "ct", SLICES, [0, 2, 4, 6], RescaleSlope=1, RescaleIntercept=-1024)
    image = read_image(folder)
    assert image.pixels.dtype == np.int16 and np.array_equal(image.pixels[0], SLICES.T - 1024)
    assert image.geometry.spacing == (0.75, 0.5, 2)
    write_mask(image.pixels[0] > 0, tmp_path / "m.nii.gz", folder, image.geometry)
    mask = sitk.ReadImage(tmp_path / "m.nii.gz")
    reference = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)))
    assert np.array_equal(sitk.GetArrayFromImage(mask * 1 - (reference > 0)), np.zeros(SLICES.shape))
    assert b"SECRET" not in gzip.decompress((tmp_path / "m.nii.gz").read_bytes())


@pytest.mark.parametrize(("depths", "cause"), [([0, 2, 4, 8], "uneven gaps"), ([0, 0, 2, 2], "one position")])
def test_slices_that_are_no_volume(tmp_path, depths, cause):
    with pytest.raises(RfsegError, match=cause):
        read_image(save_series(tmp_path, SLICES, depths))


def test_mask_of_a_tilted_series_lies_on_its_slices(tmp_path):
    tilt = [1, 0, 0, 0, 0.939693, 0.342020]
    folder = save_series(tmp_path / "ct", SLICES, [0, 2, 4, 6], ImageOrientationPatient=tilt)
    image = read_image(folder)
    write_mask(image.pixels[0] > 0, tmp_path / "m.nii.gz", folder, image.geometry)
    assert "sheared by 20" in image.notes[0]
    assert nib.load(tmp_path / "m.nii.gz").affine @ [0, 0, 3, 1] == pytest.approx([-3, -4, 6, 1])
    assert sitk.ReadImage(tmp_path / "m.nii.gz").GetSize() == (9, 6, 4)


def test_rounded_positions_are_even(tmp_path):
    assert read_image(save_series(tmp_path, SLICES, [0, 0.6, 1.3, 1.9])).geometry.spacing[2] == pytest.approx(
        1.9 / 3
    )


def test_two_series_in_a_folder_are_refused(tmp_path):
    for series in ("1.1", "1.2"):
        save_series(tmp_path, SLICES, range(4), series)
    with pytest.raises(RfsegError, match="2 DICOM series"):
        read_image(tmp_path)


@pytest.mark.parametrize("kept", [0, 140, 420, -20])
def test_a_damaged_last_slice_is_named_not_dropped(tmp_path, kept):
    last = (save_series(tmp_path, SLICES, range(4)) / "1.2.3.1").rename(tmp_path / "last.dcm")
    last.write_bytes(last.read_bytes()[:kept])
    with pytest.raises(RfsegError, match=r"last\.dcm"):
        read_image(tmp_path)


def test_ultrasound_frames_as_image_and_as_mask(tmp_path):
    frames = noise((4, 6, 9))
    scale = {"PixelSpacing": [0.2, 0.1], "SpacingBetweenSlices": 0.5}
    source = save_dicom(tmp_path / "data.dcm", np.stack([frames] * 3, axis=-1), "RGB", **scale)
    label = save_dicom(tmp_path / "truth.dcm", (frames > 99).astype(np.uint8))
    image, mask = read_pair([source], [label])
    assert np.array_equal(image.pixels[0], np.moveaxis(frames, 0, -1))
    assert np.array_equal(mask.pixels, image.pixels[0] > 99)
    assert (image.geometry.spacing, image.geometry.affine) == ((0.2, 0.1, 0.5), None)

    write_mask(mask.pixels, tmp_path / "m.nii.gz", source, image.geometry)
    written = sitk.ReadImage(tmp_path / "m.nii.gz")
    assert np.array_equal(sitk.GetArrayFromImage(written), frames > 99)
    assert written.GetSpacing() == pytest.approx((0.1, 0.2, 0.5))
    assert written.GetDirection() == sitk.ReadImage(source).GetDirection()
    assert np.array_equal(
        align_mask(read_mask(tmp_path / "m.nii.gz"), read_mask(label).geometry).pixels, mask.pixels
    )


@pytest.mark.parametrize(("dtype", "darkest"), [(np.uint16, 65535), (np.int16, -1)])
def test_monochrome1_is_inverted(tmp_path, dtype, darkest):
    source = save_dicom(tmp_path / "a", SLICES[0].astype(dtype), "MONOCHROME1")
    assert np.array_equal(read_image(source).pixels[0], darkest - SLICES[0].astype(int))


@pytest.mark.parametrize(
    ("syntax", "encode"),
    [
        (
            uid.JPEGLosslessSV1,
            lambda pixels: imagecodecs.jpeg8_encode(pixels, lossless=True, bitspersample=16),
        ),
        (uid.JPEGLSLossless, imagecodecs.jpegls_encode),
        (uid.JPEG2000Lossless, lambda pixels: imagecodecs.jpeg2k_encode(pixels, codecformat="j2k")),
    ],
)
def test_compressed_pixels(tmp_path, syntax, encode):
    pixels = (SLICES[0] - 500).view(np.uint16) if syntax == uid.JPEGLSLossless else SLICES[0].view(np.uint16)
    expected = pixels.view(np.int16) if syntax == uid.JPEGLSLossless else pixels
    scan = dicom(expected)
    scan.PixelData = pydicom.encaps.encapsulate([bytes(encode(pixels))])
    scan["PixelData"].VR = "OB"
    scan.file_meta.TransferSyntaxUID = syntax
    scan.save_as(tmp_path / "a.dcm", enforce_file_format=True)
    assert np.array_equal(read_image(tmp_path / "a.dcm").pixels[0], expected)


def test_contours_are_refused_with_a_remedy(tmp_path):
    contours = pydicom.Dataset()
    contours.update(
        {"SOPClassUID": uid.RTStructureSetStorage, "SOPInstanceUID": "1.2", "Modality": "RTSTRUCT"}
    )
    contours.save_as(tmp_path / "a.dcm", implicit_vr=True, little_endian=True, enforce_file_format=True)
    with pytest.raises(RfsegError, match=r"RTSTRUCT.*label map"):
        read_mask(tmp_path / "a.dcm")
