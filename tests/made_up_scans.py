"""Small made-up scans, saved by the formats' own libraries."""

import nibabel as nib
import numpy as np
import pydicom
from PIL import Image
from pydicom import uid


def disc(shape=(60, 80), centre=(28, 44), radius=17):
    rows, columns = np.indices(shape)
    return (rows - centre[0]) ** 2 + (columns - centre[1]) ** 2 <= radius**2


def noise(shape, top=200, dtype=np.uint8):
    return np.random.default_rng(0).integers(0, top, shape).astype(dtype)


def affine_of(spacing=(1, 2, 3), origin=(-10, 20, 5), degrees=0):
    turn = nib.eulerangles.euler2mat(np.radians(degrees), np.radians(degrees / 2))
    return nib.affines.from_matvec(turn * spacing, np.array(origin, float))


def save_nifti(path, pixels, affine=None):
    nib.save(nib.Nifti1Image(pixels, affine, dtype=pixels.dtype), path)
    return path


def save_picture(path, pixels, **options):
    Image.fromarray(pixels).save(path, **options)
    return path


def dicom(pixels, photometric="MONOCHROME2", **attributes):
    """A data set of ([frames,] rows, columns[, 3]) pixels."""
    scan = pydicom.Dataset()
    scan.SOPClassUID = uid.UltrasoundMultiFrameImageStorage
    scan.PatientName = "SECRET^NAME"
    scan.set_pixel_data(pixels, photometric, 8 * pixels.itemsize)
    scan.update(attributes)
    return scan


def save_dicom(path, pixels, photometric="MONOCHROME2", **attributes):
    path.parent.mkdir(parents=True, exist_ok=True)
    dicom(pixels, photometric, **attributes).save_as(path, enforce_file_format=True)
    return path


def save_series(folder, slices, depths, series="1.2.3", **attributes):
    """Axial slices, named against their order."""
    for index, (pixels, depth) in enumerate(zip(slices, depths, strict=True)):
        place = {"ImagePositionPatient": [3, 4, depth], "ImageOrientationPatient": [1, 0, 0, 0, 1, 0]}
        name = f"{series}.{len(depths) - index}"
        save_dicom(
            folder / name,
            pixels,
            SOPClassUID=uid.CTImageStorage,
            SeriesInstanceUID=series,
            PixelSpacing=[0.5, 0.75],
            **(place | attributes),
        )
    return folder
