import numpy as np
import pytest
import SimpleITK as sitk
from made_up_scans import disc, noise, save_nifti, save_picture
from PIL import Image
from scipy import ndimage

from rfseg.data.reading import read_mask
from rfseg.errors import RfsegError

DISC = disc()
WHITE = DISC * np.uint8(255)
RED = np.dstack([WHITE, 0 * WHITE, 0 * WHITE])
OTHER = disc(centre=(12, 12), radius=8)


def with_palette(indices, palette):
    picture = Image.fromarray(indices.astype(np.uint8))
    picture.putpalette(palette)
    return picture


@pytest.mark.parametrize("name", ["m.png", "m.tif"])
@pytest.mark.parametrize(
    ("picture", "value"),
    [
        (Image.fromarray(WHITE), 255),
        (Image.fromarray(DISC), 1),
        (Image.fromarray(DISC * np.uint16(65535)), 65535),
        (with_palette(DISC * 2, [0, 0, 0, 9, 0, 0, 0, 128, 0]), 2),
        (with_palette(~DISC, [255, 255, 255, 0, 0, 0]), 255),
        (Image.fromarray(WHITE).convert("RGB"), 255),
        (Image.fromarray(WHITE // 255).convert("RGBA"), 1),
        (Image.fromarray(RED // 2), 255),
        (Image.fromarray(np.dstack([RED.max() + 0 * RED, WHITE])), 255),
        (Image.fromarray(np.dstack([0 * RED, WHITE])), 255),
        (Image.fromarray(np.dstack([RED, WHITE // 2])), 255),
    ],
)
def test_ways_to_store_one_label(tmp_path, name, picture, value):
    picture.save(tmp_path / name)
    assert np.array_equal(read_mask(tmp_path / name).pixels, DISC * value)


@pytest.mark.parametrize("fill", [0, 255])
@pytest.mark.parametrize("name", ["m.png", "m.jpg"])
def test_empty_and_full_masks(tmp_path, name, fill):
    assert (read_mask(save_picture(tmp_path / name, np.full((9, 9, 3), fill, np.uint8))).pixels == fill).all()


@pytest.mark.parametrize("quality", [30, 75, 95])
@pytest.mark.parametrize("pixels", [WHITE, WHITE // 2, RED], ids=["white", "grey", "red"])
def test_jpeg_mask_is_thresholded(tmp_path, pixels, quality):
    mask = read_mask(save_picture(tmp_path / "m.jpg", pixels, quality=quality))
    assert set(np.unique(mask.pixels)) == {0, 255} and "thresholded" in mask.notes[-1]
    assert np.count_nonzero((mask.pixels > 0) != DISC) <= 0.04 * DISC.sum()


def test_jpeg_mask_converted_to_png(tmp_path):
    Image.open(save_picture(tmp_path / "m.jpg", WHITE)).save(tmp_path / "m.png")
    assert np.array_equal(read_mask(tmp_path / "m.png").pixels, WHITE)


@pytest.mark.parametrize("resampling", ["BILINEAR", "BICUBIC", "LANCZOS"])
@pytest.mark.parametrize("size", [(40, 30), (100, 77), (160, 120), (640, 480)])
@pytest.mark.parametrize(
    "pixels", [WHITE, np.pad(np.full((20, 30), 255, np.uint8), ((20, 20), (24, 26)))], ids=["disc", "box"]
)
def test_smoothly_resized_mask_is_thresholded(tmp_path, pixels, size, resampling):
    smooth = np.array(Image.fromarray(pixels).resize(size, Image.Resampling[resampling]))
    mask = read_mask(save_picture(tmp_path / "m.png", smooth))
    assert np.array_equal(mask.pixels, (smooth > 127) * 255) and "smoothing" in mask.notes[0]


def test_smoothed_float_volume_is_thresholded(tmp_path):
    smooth = ndimage.gaussian_filter(np.pad(np.ones((12, 12, 12), np.float32), 8), 1)
    assert np.array_equal(read_mask(save_nifti(tmp_path / "m.nii", smooth)).pixels, smooth >= 0.5)


@pytest.mark.parametrize("values", [(1, 2, 4), (17, 53, 1035), (1, 2, 255), (85, 170, 255), (128, 128, 255)])
@pytest.mark.parametrize("widths", [(5, 5), (1, 5), (1, 1)], ids=str)
def test_nested_labels_stay_as_they_are(tmp_path, values, widths):
    labels = np.zeros(DISC.shape, np.uint16)
    for value, radius in zip(values, 24 - np.cumsum([0, *widths]), strict=True):
        labels[disc(radius=radius)] = value
    if widths == (1, 1) and values[0] > 50:  # indistinguishable from a soft edge, unless it is partly open
        labels[disc(radius=24) & (np.arange(80) > 35)] = values[2]
    mask = read_mask(save_picture(tmp_path / "m.png", labels))
    assert np.array_equal(mask.pixels, labels) and not mask.notes


def test_an_atlas_of_many_labels_stays_as_it_is(tmp_path):
    atlas = np.kron(np.arange(256).reshape(4, 8, 8), np.ones((4, 4, 4))).astype(np.uint8)
    assert np.array_equal(read_mask(save_nifti(tmp_path / "m.nii", atlas)).pixels, atlas)


def test_float_labels_are_rounded(tmp_path):
    labels = noise((5, 6, 7), 5)
    mask = read_mask(save_nifti(tmp_path / "m.nii", labels + np.float32(1e-4)))
    assert mask.pixels.dtype == np.uint8 and np.array_equal(mask.pixels, labels)


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("noise.png", noise((60, 80), 256)),
        ("dark.png", noise((60, 80), 50)),
        ("blob.png", (WHITE * 0.7 + noise((60, 80), 77)).astype(np.uint8)),
        ("colour.png", noise((60, 80, 3))),
        ("levels.jpg", WHITE // 2 + OTHER * np.uint8(255)),
        ("blurred_levels.png", ndimage.gaussian_filter(WHITE // 2 + OTHER * np.uint8(255), 1)),
        ("blurred_labels.tif", ndimage.gaussian_filter(DISC + OTHER * np.float32(2), 1)),
    ],
)
def test_what_is_no_mask_is_refused(tmp_path, name, pixels):
    with pytest.raises(RfsegError, match=f"{name} does not look like a mask"):
        read_mask(save_picture(tmp_path / name, pixels))


def test_several_colours_need_a_value_each(tmp_path):
    path = save_picture(tmp_path / "m.png", np.dstack([WHITE, OTHER * np.uint8(128), 0 * WHITE]))
    with pytest.raises(RfsegError, match="#ff0000, #008000"):
        read_mask(path)
    assert np.array_equal(read_mask(path, {"#FF0000": 7, "#008000": 3}).pixels, DISC * 7 + OTHER * 3)


def save_segments(path, layers, segments):
    image = sitk.GetImageFromArray(np.stack([np.stack(layers, -1)] * 2).astype(np.uint8), isVector=True)
    for index, fields in enumerate(segments):
        for key, value in zip(("Name", "Layer", "LabelValue"), fields, strict=False):
            image.SetMetaData(f"Segment{index}_{key}", str(value))
    sitk.WriteImage(image, path)
    return path


def test_segments_are_matched_by_name(tmp_path):
    files = [
        save_segments(tmp_path / "a.seg.nrrd", [DISC + 2 * OTHER], [("liver", 0, 1), ("kyste é", 0, 2)]),
        save_segments(tmp_path / "b.seg.nrrd", [DISC * 5 + OTHER], [("Kyste É", 0, 1), ("Liver", 0, 5)]),
        save_segments(tmp_path / "c.seg.nrrd", [OTHER, DISC], [("kyste é", 0, 1), ("liver", 1, 1)]),
        save_segments(tmp_path / "old.seg.nrrd", [OTHER, DISC], [("kyste é",), ("liver",)]),
    ]
    for file in files:
        assert np.array_equal(read_mask(file, {"liver": 1, "kyste é": 2}).pixels[..., 0].T, DISC + 2 * OTHER)
    assert read_mask(files[1]).segment_names == {1: "Kyste É", 5: "Liver"}
    layered = read_mask(files[2])
    assert layered.segment_names == {1: "kyste é", 2: "liver"} and "read as 2" in layered.notes[0]
    with pytest.raises(RfsegError, match="'kyste é' that is not among the labels"):
        read_mask(files[0], {"liver": 1})
