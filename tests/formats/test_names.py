import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from made_up_scans import noise, save_dicom, save_nifti, save_series

from rfseg.data.names import find_scans, mask_name, scan_files, stem
from rfseg.errors import RfsegError


@pytest.mark.parametrize(
    ("name", "expected_stem", "mask"),
    [
        ("a.v1.2.NII.GZ", "a.v1.2", "a.v1.2.NII.GZ"),
        ("a.seg.nrrd", "a", "a.seg.nrrd"),
        ("a.mha", "a", "a.mha"),
        ("é b~.PNG", "é b~", "é b~.PNG"),
        ("a.hdr.gz", "a", "a.nii.gz"),
        ("a.mhd", "a", "a.nii.gz"),
        ("a.JPEG", "a", "a.png"),
        ("1.2.840.10", "1.2.840.10", "1.2.840.10.png"),
    ],
)
def test_names_of_a_2d_scan(name, expected_stem, mask):
    assert (stem(Path("x") / name), mask_name(Path("x") / name, 2)) == (expected_stem, mask)


def test_a_stack_gets_a_nifti_mask():
    assert mask_name(Path("a.tif"), 3) == mask_name(Path("a.dcm"), 3) == "a.nii.gz"


def test_junk_and_data_halves_are_ignored_and_links_do_not_loop(tmp_path):
    scans = ["A/x.PNG", "a b/x.png", "p.hdr", "q.mhd"]
    junk = ["._x.png", ".DS_Store", "Thumbs.db", "p.img", "q.raw", "t.csv", "__MACOSX/x.png", ".git/x.png"]
    for name in scans + junk:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "A/up").symlink_to(tmp_path)
    assert find_scans(tmp_path) == [tmp_path / name for name in scans]
    with pytest.raises(RfsegError, match="missing cannot be listed"):
        find_scans(tmp_path / "missing")


def test_a_series_is_one_scan_and_other_dicom_files_one_each(tmp_path):
    series = save_series(tmp_path / "ct", noise((3, 4, 5)), [0, 1, 2])
    loop = save_dicom(series / "loop.dcm", noise((3, 4, 5)), SeriesInstanceUID="1.2.3")
    stills = [save_dicom(tmp_path / "us" / name, noise((4, 5)), SeriesInstanceUID="1.9") for name in "ab"]
    assert find_scans(tmp_path) == [series, loop, *stills]


def test_scan_files_names_both_halves(tmp_path):
    volume = noise((3, 4, 5))
    save_nifti(tmp_path / "a.hdr", volume, np.eye(4))
    for name in ("b c.mhd", "d.nhdr", "e.mha"):
        sitk.WriteImage(sitk.GetImageFromArray(volume), tmp_path / name)
    assert [[file.name for file in scan_files(scan)] for scan in find_scans(tmp_path)] == [
        ["a.hdr", "a.img"],
        ["b c.mhd", "b c.raw"],
        ["d.nhdr", "d.raw"],
        ["e.mha"],
    ]


def test_libraries_load_only_when_a_file_needs_them():
    script = """
import sys, rfseg.data.names
assert "numpy" not in sys.modules
import rfseg.data.pairs, rfseg.data.writing
print(*{"torch", "monai", "nibabel", "SimpleITK", "pydicom", "scipy", "PIL"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""
