"""NIfTI, NRRD, MetaImage and MGZ: what is read, and where the mask lands in other readers."""

import gzip
from concurrent.futures import ThreadPoolExecutor
from itertools import permutations, product

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from made_up_scans import affine_of, noise, save_nifti, save_picture

from rfseg.data.alignment import align_mask
from rfseg.data.names import mask_name
from rfseg.data.reading import read_image, read_mask
from rfseg.data.writing import write_mask, write_probabilities, write_volume
from rfseg.errors import RfsegError

VOLUME = noise((5, 6, 7))
ORIENTATIONS = [np.column_stack(pair) for pair in product(permutations(range(3)), product((1, -1), repeat=3))]


def segment(source):
    """Threshold an image into labels 17 and 300, and write the mask."""
    image = read_image(source)
    path = source.parent / "out" / mask_name(source, len(image.geometry.shape))
    write_mask(np.where(image.pixels[0] > 100, 300, 17), path, source, image.geometry)
    return path


def assert_overlays_in_itk(mask_path, source):
    mask, image = sitk.ReadImage(mask_path), sitk.ReadImage(source)
    for part in ("GetSize", "GetOrigin", "GetSpacing", "GetDirection"):
        assert getattr(mask, part)() == pytest.approx(getattr(image, part)(), abs=1e-4)
    assert np.array_equal(
        sitk.GetArrayFromImage(mask), np.where(sitk.GetArrayFromImage(image) > 100, 300, 17)
    )


@pytest.mark.parametrize("degrees", [0, 17])
def test_48_orientations_give_one_mask_in_world_space(tmp_path, degrees):
    upright = nib.Nifti1Image(VOLUME, affine_of(degrees=degrees))
    nib.save(upright, tmp_path / "upright.nii")
    grid = read_image(tmp_path / "upright.nii").geometry
    assert len(ORIENTATIONS) == 48
    for orientation in ORIENTATIONS:
        nib.save(upright.as_reoriented(orientation), tmp_path / "a.nii.gz")
        path = segment(tmp_path / "a.nii.gz")
        assert np.array_equal(nib.load(path).affine, nib.load(tmp_path / "a.nii.gz").affine)
        assert_overlays_in_itk(path, tmp_path / "a.nii.gz")
        assert np.array_equal(align_mask(read_mask(path), grid).pixels, np.where(VOLUME > 100, 300, 17))


@pytest.mark.parametrize("name", ["a.nrrd", "é ~a.mha", "a.mhd", "a.nhdr", "a.hdr", "a.nii"])
@pytest.mark.parametrize("shape", [(5, 6, 7), (5, 6, 1), (5, 1, 7), (1, 6, 7), (5, 6)])
def test_mask_overlays_its_source_and_holds_no_names(tmp_path, name, shape):
    turn = affine_of(degrees=20) if len(shape) == 3 else affine_of()
    original = save_nifti(tmp_path / "original.nii", noise(shape), turn)
    image = sitk.ReadImage(original)
    image.SetMetaData("descrip", "SECRET")
    sitk.WriteImage(image, tmp_path / name)
    scan, expected = read_image(tmp_path / name), read_image(original)
    assert np.array_equal(scan.pixels, expected.pixels)
    assert scan.pixels.ndim == 1 + sum(side > 1 for side in shape)
    assert scan.geometry.spacing == pytest.approx(expected.geometry.spacing)
    path = segment(tmp_path / name)
    assert_overlays_in_itk(path, tmp_path / name)
    assert b"SECRET" not in (
        gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    )


@pytest.mark.parametrize(
    ("plain", "name"),
    [("a.nii.gz", "A.Nii.GZ"), ("a.mha", "A.MHA"), ("a.nrrd", "A.NRRD")],
)
def test_upper_case_extensions(tmp_path, plain, name):
    sitk.WriteImage(sitk.GetImageFromArray(VOLUME.T), tmp_path / plain)
    path = segment((tmp_path / plain).rename(tmp_path / name))
    assert [file.name for file in path.parent.iterdir()] == [name]
    assert np.array_equal(read_mask(path).pixels == 300, VOLUME > 100)


@pytest.mark.parametrize("sform_code", [1, 2, 4])
def test_sform_wins_and_the_mask_overlays_in_both_readers(tmp_path, sform_code):
    image = nib.Nifti1Image(VOLUME, None)
    image.set_qform(affine_of(origin=(50, 0, 0), degrees=10), 1)
    image.set_sform(affine_of(), sform_code)
    nib.save(image, tmp_path / "a.nii")
    scan = read_image(tmp_path / "a.nii")
    assert np.allclose(scan.geometry.affine, affine_of()) and "sform was used" in scan.notes[0]
    path = segment(tmp_path / "a.nii")
    assert np.allclose(nib.load(path).affine, affine_of())
    assert_overlays_in_itk(path, tmp_path / "a.nii")


def test_big_endian_scaled_sheared_nifti_in_metres_with_a_fourth_axis(tmp_path):
    affine = affine_of() / [[1000], [1000], [1000], [1]]
    affine[0, 1] = 0.0002
    image = nib.Nifti1Image(
        VOLUME[..., None] * 0.37 - 5, affine, nib.Nifti1Header(endianness=">"), dtype=">i2"
    )
    image.header.set_xyzt_units("meter")
    nib.save(image, tmp_path / "a.nii.gz")
    scan = read_image(tmp_path / "a.nii.gz")
    assert scan.pixels.dtype == np.float32
    assert np.allclose(scan.pixels, nib.load(tmp_path / "a.nii.gz").get_fdata()[None, ..., 0], atol=1e-4)
    assert scan.geometry.spacing == pytest.approx((1, 2.01, 3), abs=1e-3) and "sheared by 6" in scan.notes[0]


def test_nan_and_infinity_never_come_out(tmp_path):
    pixels = VOLUME + 5.0
    pixels[0, 0, :3] = np.nan, np.inf, 1e300
    scan = read_image(save_nifti(tmp_path / "a.nii", pixels))
    assert list(scan.pixels[0, 0, 0, :3]) == [5, 204, 204] and "NaN" in scan.notes[0]
    with pytest.raises(RfsegError, match="nothing but NaN"):
        read_image(save_nifti(tmp_path / "a.nii", pixels * np.nan))


@pytest.mark.parametrize(
    ("top", "stored", "read"), [(200, "u1", "u1"), (200, "i2", "i2"), (4000, "i4", "i2"), (10**6, "i8", "f4")]
)
def test_types_are_small_and_faithful(tmp_path, top, stored, read):
    pixels = noise((5, 6, 7), top, stored)
    scan = read_image(save_nifti(tmp_path / "a.nii", pixels))
    assert scan.pixels.dtype == read and np.array_equal(scan.pixels[0], pixels)


def test_channels_from_a_fourth_axis_from_vectors_or_from_files(tmp_path):
    pixels = noise((2, 5, 6, 7))
    files = [save_nifti(tmp_path / f"{index}.nii", pixels[index], affine_of()) for index in range(2)]
    parts = [sitk.ReadImage(file) for file in files]
    sitk.WriteImage(sitk.Compose(parts), tmp_path / "vector.nrrd")
    sitk.WriteImage(sitk.Compose(parts), tmp_path / "vector.nii")
    sitk.WriteImage(sitk.JoinSeries(parts), tmp_path / "series.mha")
    nib.save(nib.MGHImage(np.moveaxis(pixels, 0, -1), affine_of()), tmp_path / "series.mgz")
    for source in (files, *tmp_path.glob("[vs]*")):
        scan = read_image(source)
        assert np.array_equal(scan.pixels, pixels) and np.allclose(scan.geometry.affine, affine_of())
    with pytest.raises(RfsegError, match="different grids"):
        read_image([files[0], save_nifti(files[1], pixels[1], affine_of(origin=(0, 0, 0)))])


def test_a_slice_is_rows_and_columns_in_every_format(tmp_path):
    picture = save_picture(tmp_path / "a.png", noise((4, 6)))
    for name in ("a.nii", "a.nrrd", "a.mha"):
        sitk.WriteImage(sitk.ReadImage(picture), tmp_path / name)
        assert np.array_equal(read_image(tmp_path / name).pixels[0], noise((4, 6)))


def test_nrrd_in_microns(tmp_path):
    header = (
        "NRRD0004\ntype: uchar\ndimension: 3\nspace: RAS\nsizes: 5 6 7\nencoding: raw\n"
        'space directions: (10,0,0) (0,20,0) (0,0,30)\nspace units: "um" "um" "um"\nspace origin: (5,0,0)\n\n'
    )
    (tmp_path / "a.nrrd").write_bytes(header.encode() + VOLUME.tobytes("F"))
    grid = read_image(tmp_path / "a.nrrd").geometry
    assert grid.spacing == pytest.approx((0.01, 0.02, 0.03))
    path = segment(tmp_path / "a.nrrd")
    assert_overlays_in_itk(path, tmp_path / "a.nrrd")
    assert np.allclose(read_mask(path).geometry.affine, grid.affine)


def test_given_spacing_overrides_the_file_but_does_not_move_the_mask(tmp_path):
    source = save_nifti(tmp_path / "a.nii", VOLUME, affine_of())
    assert read_image(source, 0.5).geometry.spacing == (0.5, 0.5, 0.5)
    grid = read_image(source, (4, 5, 6)).geometry
    write_mask(VOLUME > 9, tmp_path / "m.nii", source, grid)
    assert grid.spacing == (4, 5, 6) and np.allclose(nib.load(tmp_path / "m.nii").affine, affine_of())
    for wrong in ((1, 2), 0, float("nan")):
        with pytest.raises(RfsegError, match="spacing"):
            read_image(source, wrong)


@pytest.mark.parametrize("shape", [(5, 6, 7), (5, 6)])
def test_probabilities_have_classes_on_the_fourth_axis(tmp_path, shape):
    source = save_nifti(tmp_path / "a.nii", noise(shape), affine_of())
    image = read_image(source)
    write_probabilities(
        np.concatenate([image.pixels / 256, 1 - image.pixels / 256]),
        tmp_path / "p.nii.gz",
        source,
        image.geometry,
    )
    written = nib.load(tmp_path / "p.nii.gz")
    assert written.shape == (*(*shape, 1)[:3], 2) and np.allclose(written.affine, affine_of())
    assert np.array_equal(written.get_fdata()[..., 0].reshape(shape), noise(shape) / 256)


def test_a_volume_is_written_the_same_every_time_and_never_over_its_source(tmp_path):
    for name in ("a.nii.gz", "b.nii.gz"):
        write_volume(VOLUME, tmp_path / name, affine_of(degrees=9))
    source = tmp_path / "a.nii.gz"
    with pytest.raises(RfsegError, match="image itself"):
        write_mask(VOLUME, source, source, read_image(source).geometry)
    assert source.read_bytes() == (tmp_path / "b.nii.gz").read_bytes()
    assert np.array_equal(nib.load(source).dataobj, VOLUME)
    assert np.allclose(nib.load(source).affine, affine_of(degrees=9), atol=1e-5)


def test_threads_read_and_write_at_once(tmp_path):
    sources = [tmp_path / f"{index}{end}" for index in range(8) for end in (".nrrd", ".mha", ".nii.gz")]
    for index, source in enumerate(sources):
        sitk.WriteImage(sitk.GetImageFromArray(VOLUME + index), source, True)
    with ThreadPoolExecutor(6) as pool:
        for source, path in zip(sources, list(pool.map(segment, sources)), strict=True):
            assert_overlays_in_itk(path, source)
