"""Folders of tiny scans, each image with pixels of its own."""

import zlib

import numpy as np
from made_up_scans import affine_of, save_dicom, save_nifti, save_picture


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    if ".nii" in path.name.lower():
        return save_nifti(path, pixels, affine_of((1, 1, 2)))
    if path.suffix == ".dcm":
        return save_dicom(path, pixels)
    return save_picture(path, pixels)


def shape_for(path):
    return (4, 10, 12) if ".nii" in path.name.lower() or path.suffix == ".dcm" else (10, 12)


def put_image(path, seed=None):
    rng = np.random.default_rng(zlib.crc32("/".join(path.parts[-4:]).encode()) if seed is None else seed)
    return save(path, rng.integers(0, 250, shape_for(path), dtype=np.uint8))


def put_mask(path, values=(1,), column=2):
    """Each value fills three rows and three columns, in every slice."""
    mask = np.zeros(shape_for(path), np.uint8)
    for index, value in enumerate(values):
        mask[..., 1 + 3 * index : 4 + 3 * index, column : column + 3] = value
    return save(path, mask)


def put_pairs(root, names, image="images/{}.png", label="masks/{}.png", values=(1,)):
    for name in names:
        put_image(root / image.replace("{}", str(name)))
        put_mask(root / label.replace("{}", str(name)), values)
    return root


def touch(root, *names):
    """Empty files, for code that must not decode them."""
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def pairs_of(dataset, root):
    return {
        tuple(path.relative_to(root).as_posix() for path in (*case.images, *case.labels))
        for case in dataset.cases
    }
