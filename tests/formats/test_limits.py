"""Damaged files and false headers get a refusal that names them, before memory is spent."""

import gzip
import struct
import tracemalloc
import zlib

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from made_up_scans import noise, save_dicom, save_picture

from rfseg.data.formats.stored import check_size
from rfseg.data.reading import read_image
from rfseg.errors import RfsegError

NAMES = [
    "a.nii",
    "a.nii.gz",
    "a.mgz",
    "a.nrrd",
    "z.nrrd",
    "a.mha",
    "z.mha",
    "a.tif",
    "z.tif",
    "a.dcm",
    "a.png",
    "a.jpg",
]


def save(path):
    pixels = noise((6, 32, 32))
    if path.suffix == ".dcm":
        save_dicom(path, pixels)
    elif path.suffix in (".png", ".jpg"):
        save_picture(path, pixels[0])
    elif path.suffix == ".mgz":
        nib.save(nib.MGHImage(pixels, np.eye(4)), path)
    else:
        sitk.WriteImage(sitk.GetImageFromArray(pixels), path, useCompression=path.name.startswith("z"))
    return path


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("share", [0, 0.02, 0.5, 0.9])
def test_truncated_file(tmp_path, name, share):
    path = save(tmp_path / name)
    read_image(path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(RfsegError, match=name):
        read_image(path)


@pytest.mark.parametrize("name", ["a.nii.gz", "z.nrrd", "z.mha", "a.png"])
def test_a_changed_byte_in_compressed_data(tmp_path, name):
    content = bytearray(save(tmp_path / name).read_bytes())
    content[-200] ^= 1
    (tmp_path / name).write_bytes(content)
    with pytest.raises(RfsegError, match=name):
        read_image(tmp_path / name)


def false_header(path, side):
    if ".nii" in path.name:
        header = nib.Nifti2Header()
        header.set_data_shape((side,) * 3)
        content = header.binaryblock + bytes(100)
        path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    elif path.suffix == ".dcm":
        save_dicom(path, noise((4, 4)), Rows=min(side, 65535), Columns=min(side, 65535), NumberOfFrames=side)
    elif path.suffix == ".tif":
        with tifffile.TiffFile(save_picture(path, noise((4, 4))), mode="r+") as file:
            for tag in ("ImageWidth", "ImageLength"):
                file.pages.first.tags[tag].overwrite(side, dtype=4)
    elif path.suffix == ".png":
        content = save(path).read_bytes()
        chunk = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
        path.write_bytes(content[:12] + chunk + struct.pack(">I", zlib.crc32(chunk)) + content[33:])
    else:
        path.write_bytes(save(path).read_bytes().replace(b"32 32 6", b"%d %d %d" % ((side,) * 3)))
    return path


@pytest.mark.parametrize("name", [name for name in NAMES if name not in ("a.mgz", "z.tif", "a.jpg")])
@pytest.mark.parametrize(("side", "cause"), [(100_000, "size limit"), (800, "truncated|damaged")])
def test_false_header_costs_no_memory(tmp_path, name, side, cause):
    read_image(save(tmp_path / name))  # imports the reader
    path = false_header(tmp_path / name, side)
    tracemalloc.start()
    try:
        with pytest.raises(RfsegError, match=f"{name} .*({cause})"):
            read_image(path)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ["z.nrrd", "z.mha"])
def test_more_data_than_the_header_says_is_not_unpacked(tmp_path, name):
    sitk.WriteImage(sitk.Image([256, 256, 256], sitk.sitkUInt8), tmp_path / name, useCompression=True)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes().replace(b"256 256 256", b"2 2 2"))
    with pytest.raises(RfsegError, match="more data than its header says"):
        read_image(tmp_path / name)


@pytest.mark.parametrize(("name", "field"), [("a.nrrd", b"type: "), ("a.mha", b"ElementType = ")])
def test_an_overlong_header_field_crashes_nothing(tmp_path, name, field):
    path = save(tmp_path / name)
    path.write_bytes(path.read_bytes().replace(field, field + b"A" * 5000))
    with pytest.raises(RfsegError, match=f"{name} is damaged"):
        read_image(path)


def test_a_long_ct_in_double_precision_is_within_the_limits():
    assert check_size((512, 512, 600), itemsize=8) == 512 * 512 * 600 * 8


@pytest.mark.parametrize(
    ("name", "cause"), [("gone.nii", "does not exist"), ("a.txt", "not in a format"), ("", "is a folder")]
)
def test_what_is_no_scan(tmp_path, name, cause):
    (tmp_path / "a.txt").write_text("notes")
    with pytest.raises(RfsegError, match=cause):
        read_image(tmp_path / name)


@pytest.mark.parametrize("name", ["a.mhd", "a.nhdr", "a.hdr"])
def test_a_header_without_its_data(tmp_path, name):
    save(tmp_path / name)
    next(file for file in tmp_path.iterdir() if file.name != name).unlink()
    with pytest.raises(RfsegError, match="only a header"):
        read_image(tmp_path / name)
