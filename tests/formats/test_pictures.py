import imagecodecs
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from made_up_scans import disc, noise, save_picture
from PIL import Image, ImageOps

from rfseg.data.pairs import read_pair
from rfseg.data.reading import read_image, read_mask
from rfseg.data.writing import write_mask
from rfseg.errors import RfsegError

PIXELS = noise((6, 9))


@pytest.mark.parametrize(
    ("name", "options"), [("a.png", {}), ("a.bmp", {}), ("a.tif", {}), ("a.tif", {"compression": "tiff_lzw"})]
)
def test_a_picture_that_is_not_square_and_its_mask(tmp_path, name, options):
    source = save_picture(tmp_path / name, PIXELS, **options)
    image = read_image(source)
    assert np.array_equal(image.pixels[0], PIXELS) and image.geometry.spacing is None
    write_mask((PIXELS > 99) * 1000, tmp_path / "m.png", source, image.geometry)
    assert np.array_equal(Image.open(tmp_path / "m.png"), (PIXELS > 99) * 1000)
    with pytest.raises(RfsegError, match="up to 65535"):
        write_mask((PIXELS > 99) * 70000, tmp_path / "m.png", source, image.geometry)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P", "LA"])
def test_colour_becomes_grey(tmp_path, name, mode):
    picture = Image.fromarray(noise((6, 9, 3))).convert(mode)
    picture.save(tmp_path / name)
    pixels = read_image(tmp_path / name).pixels
    assert pixels.dtype == np.uint8 and pixels.shape == (1, 6, 9)
    assert np.abs(pixels[0] - np.array(picture.convert("L"), int)).max() <= 1


@pytest.mark.parametrize("samples", [1, 3])
def test_16_bit_png_keeps_its_low_byte(tmp_path, samples):
    deep = noise((6, 9), 4000, np.uint16)
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(np.dstack([deep] * samples)))
    assert np.array_equal(read_image(tmp_path / "a.png").pixels[0], deep)


@pytest.mark.parametrize("name", ["a.jpg", "a.tif"])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_tagged_picture_is_read_as_viewers_show_it(tmp_path, name, orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    source = save_picture(tmp_path / name, PIXELS, exif=tags)
    stored = Image.open(source) if name == "a.jpg" else Image.fromarray(PIXELS)
    stored.getexif()[0x0112] = orientation
    scan = read_image(source)
    assert np.array_equal(scan.pixels[0], ImageOps.exif_transpose(stored)) and "upright" in scan.notes[0]


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize(
    ("dpi", "spacing"), [((72, 72), None), ((96, 96), None), ((300, 300), None), ((254, 127), (0.2, 0.1))]
)
def test_screen_dpi_is_not_anatomy(tmp_path, name, dpi, spacing):
    geometry = read_image(save_picture(tmp_path / name, PIXELS, dpi=dpi)).geometry
    assert geometry.spacing == (spacing and pytest.approx(spacing))


def test_png_spacing_from_itk_reaches_the_mask(tmp_path):
    image = sitk.GetImageFromArray(PIXELS)
    image.SetSpacing((0.3, 0.7))
    sitk.WriteImage(image, tmp_path / "a.png")
    geometry = read_image(tmp_path / "a.png").geometry
    write_mask(PIXELS > 9, tmp_path / "m.png", tmp_path / "a.png", geometry)
    assert geometry.spacing == pytest.approx((0.7, 0.3))
    assert sitk.ReadImage(tmp_path / "m.png").GetSpacing() == pytest.approx((0.3, 0.7))


@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True, "resolution": (0.5, 0.25), "metadata": {"axes": "ZCYX", "unit": "um", "spacing": 9}},
        {
            "ome": True,
            "metadata": {"axes": "ZCYX", "PhysicalSizeX": 2, "PhysicalSizeY": 4, "PhysicalSizeZ": 9},
        },
    ],
)
def test_tiff_stack_with_channels_and_a_scale(tmp_path, options):
    stack = noise((5, 2, 6, 9))
    tifffile.imwrite(tmp_path / "a.tif", stack, **options)
    scan = read_image(tmp_path / "a.tif")
    assert np.array_equal(scan.pixels, stack.transpose(1, 2, 3, 0))
    assert scan.geometry.spacing == pytest.approx((0.004, 0.002, 0.009)) and scan.geometry.frames


def test_pages_saved_one_by_one_are_a_stack_whose_mask_overlays(tmp_path):
    stack, source = noise((3, 6, 9)), tmp_path / "a.tif"
    for page in stack:
        tifffile.imwrite(source, page, append=True)
    image = read_image(source)
    write_mask(image.pixels[0] > 99, tmp_path / "m.nii.gz", source, image.geometry)
    assert np.array_equal(sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "m.nii.gz")), stack > 99)
    assert np.array_equal(read_pair([source], [tmp_path / "m.nii.gz"])[1].pixels, image.pixels[0] > 99)


def test_white_is_high_in_a_tiff_that_stores_it_low(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", PIXELS, photometric="miniswhite")
    assert np.array_equal(read_image(tmp_path / "a.tif").pixels[0], 255 - PIXELS)
    tifffile.imwrite(tmp_path / "m.tif", disc())
    assert np.array_equal(read_mask(tmp_path / "m.tif").pixels, disc())
