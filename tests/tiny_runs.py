"""Settings and data for runs that finish in about a second."""

import nibabel as nib
import numpy as np

from rfseg.workflows.train import train

NARROW = {"network_def#channels": [4, 8]}
TINY_SHAPES = {**NARROW, "dataset": "shapes_a", "count": 14, "image_size": 32, "epochs": 2}


def tiny_run(folder, bundle="unet_trf204", **settings):
    return train(bundle, **{**TINY_SHAPES, "output_dir": folder, **settings})


def as_words(settings):
    return [word for name, value in settings.items() for word in (f"--{name}", str(value))]


def two_balls(shape, rng):
    """A RAS volume with a bright ball (17) on the left and a dark one (53) on the right."""
    mask = np.zeros(shape, np.uint8)
    for value, share in ((17, 0.3), (53, 0.7)):
        centre = np.multiply(shape, (share, 0.5, 0.5)) + rng.uniform(-1, 1, 3)
        mask[np.linalg.norm(np.moveaxis(np.indices(shape), 0, -1) - centre, axis=-1) < 3.2] = value
    image = 100 + 60 * (mask == 17) - 60 * (mask == 53) + rng.normal(0, 3, shape)
    return image.astype(np.float32), mask


def write_volumes(folder, count=8, spacing=(1, 1, 1.5)):
    """Volumes of mixed sizes, every other one stored in another orientation. Returns their manifest."""
    rng = np.random.default_rng(0)
    rows = ["image,label,patient"]
    for index in range(count):
        for kind, voxels in zip(("images", "masks"), two_balls((18 + index % 3, 14, 12), rng), strict=True):
            volume = nib.Nifti1Image(voxels, np.diag([*spacing, 1]))
            (folder / kind).mkdir(parents=True, exist_ok=True)
            turned = volume.as_reoriented([[2, -1], [0, 1], [1, -1]]) if index % 2 else volume
            nib.save(turned, folder / kind / f"scan{index}.nii.gz")
        rows.append(f"images/scan{index}.nii.gz,masks/scan{index}.nii.gz,p{index}")
    (folder / "manifest.csv").write_text("\n".join(rows))
    return folder / "manifest.csv"


def write_two_channels(folder):
    """Five cases in nnU-Net's layout."""
    rng = np.random.default_rng(0)
    for case in "abcde":
        image, mask = two_balls((16, 12, 12), rng)
        files = {"imagesTr/c{}_0000": image, "imagesTr/c{}_0001": -image, "labelsTr/c{}": mask // 17}
        for name, content in files.items():
            path = folder / f"{name.format(case)}.nii.gz"
            path.parent.mkdir(parents=True, exist_ok=True)
            nib.save(nib.Nifti1Image(content, np.eye(4)), path)


def volume_run(folder, manifest, bundle="unet3d", **settings):
    quick = {"epochs": 25, "learning_rate": 0.03, "recipe": "tuned", "augment": False}
    return train(bundle, **{**NARROW, **quick, "dataset": manifest, "output_dir": folder, **settings})
