import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from css_wsss.data import images
from css_wsss.data.augment import Appearance, restain
from css_wsss.data.images import read_image, white_background
from css_wsss.data.masks import read_mask, write_mask
from css_wsss.data.spec import DatasetSpec, load_spec
from css_wsss.errors import UserError
from tests.helpers import noise, save

RGB = noise(0, 20, 30)
GREY = RGB[..., 0]
MASK = np.array([[0, 1, 2], [3, 255, 0]], np.uint8)
BINARY = np.array([[0, 1, 1], [1, 0, 0]], np.uint8)
LUAD, BCSS, GLAS = map(load_spec, ("luad", "bcss", "glas"))


@pytest.mark.parametrize(("mode", "suffix"), [("RGB", "png"), ("RGB", "bmp"), ("RGBA", "png"), ("CMYK", "tif")])
def test_colour_modes(tmp_path, mode, suffix):
    Image.fromarray(RGB).convert(mode).save(tmp_path / f"a.{suffix}")
    assert np.array_equal(read_image(tmp_path / f"a.{suffix}"), RGB)


def test_grey_palette_and_jpeg(tmp_path):
    assert np.array_equal(read_image(save(tmp_path / "grey.png", GREY)), np.dstack([GREY] * 3))
    few = RGB // 128 * 200
    Image.fromarray(few).quantize(8).save(tmp_path / "palette.png")
    assert np.array_equal(read_image(tmp_path / "palette.png"), few)
    Image.new("RGB", (9, 9), (200, 90, 160)).convert("CMYK").save(tmp_path / "print.jpg")
    assert read_image(tmp_path / "print.jpg")[4, 4].tolist() == pytest.approx([200, 90, 160], abs=2)


def test_sixteen_bits(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", RGB.astype(np.uint16) * 257)
    cv2.imwrite(tmp_path / "a.png", RGB[..., ::-1].astype(np.uint16) * 257)
    assert np.array_equal(read_image(tmp_path / "a.tif"), RGB)
    assert np.array_equal(read_image(tmp_path / "a.png"), RGB)
    assert np.array_equal(read_image(save(tmp_path / "grey.png", GREY.astype(np.uint16) * 257))[..., 1], GREY)
    for pixels in (RGB, GREY):
        tifffile.imwrite(tmp_path / "camera.tif", pixels.astype(np.uint16) * 16)
        with pytest.raises(UserError, match="12 bits"):
            read_image(tmp_path / "camera.tif")


def test_transparent_is_glass(tmp_path):
    assert (read_image(save(tmp_path / "a.png", np.zeros((4, 4, 4), np.uint8))) == 255).all()


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_exif_rotation_applies_to_images_and_masks(tmp_path, suffix):
    exif = Image.Exif()
    exif[0x0112] = 6
    assert np.array_equal(read_image(save(tmp_path / f"a.{suffix}", np.rot90(RGB), exif=exif)), RGB)
    assert np.array_equal(read_mask(save(tmp_path / f"m.{suffix}", np.rot90(BINARY), exif=exif), GLAS), BINARY)


def test_an_image_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(images, "MAX_PIXELS", 599)
    with pytest.raises(UserError, match="more than 599 pixels"):
        read_image(save(tmp_path / "a.png", RGB))


def test_a_written_mask_shows_colour_and_reads_back_in_every_form(tmp_path):
    write_mask(tmp_path / "a.png", MASK, LUAD)
    with Image.open(tmp_path / "a.png") as written:
        assert np.asarray(written).tolist() == [[0, 1, 2], [3, 4, 0]]
        assert np.asarray(written.convert("RGB"))[1].tolist() == [
            [255, 165, 0],
            [255, 255, 255],
            [205, 51, 51],
        ]
        written.save(tmp_path / "four-bit.png", bits=4)
        written.convert("RGB").save(tmp_path / "rgb.png")
        written.convert("RGBA").save(tmp_path / "rgba.png")
        indices = np.asarray(written)
    save(tmp_path / "grey.png", indices)
    save(tmp_path / "deep.png", indices.astype(np.uint16))
    save(tmp_path / "grey-as-rgb.png", np.dstack([indices] * 3))
    Image.fromarray(indices).convert("P").save(tmp_path / "grey-palette.png")
    assert [path.name for path in tmp_path.iterdir() if not np.array_equal(read_mask(path, LUAD), MASK)] == []


@pytest.mark.parametrize("mode", ["1", "L", "P", "RGB"])
@pytest.mark.parametrize("mask", [BINARY, np.ones_like(BINARY)])
def test_two_classes_as_black_and_white(tmp_path, mode, mask):
    Image.fromarray(mask * 255).convert(mode).save(tmp_path / "a.png")
    assert np.array_equal(read_mask(tmp_path / "a.png", GLAS), mask)


def test_a_mask_that_is_all_ignored_reads_back(tmp_path):
    write_mask(tmp_path / "a.png", np.full((2, 2), 255, np.uint8), GLAS)
    assert (read_mask(tmp_path / "a.png", GLAS) == 255).all()


def test_masks_that_do_not_fit_the_data_set(tmp_path):
    write_mask(tmp_path / "luad.png", MASK, LUAD)
    write_mask(tmp_path / "glas.png", BINARY, GLAS)
    for path, spec, message in [
        (tmp_path / "luad.png", BCSS, "another data set"),
        (tmp_path / "glas.png", load_spec("wsss4luad"), "another data set"),
        (save(tmp_path / "seven.png", BINARY * 7), LUAD, "the value 7"),
        (save(tmp_path / "deep.png", BINARY.astype(np.uint16) * 257), LUAD, "the value 257"),
        (save(tmp_path / "photo.png", RGB), LUAD, "600 colours"),
    ]:
        with pytest.raises(UserError, match=message):
            read_mask(path, spec)
    without_colours = DatasetSpec(classes=tuple("abcd"), ignore_index=4)
    assert np.array_equal(read_mask(tmp_path / "luad.png", without_colours), MASK)


def test_white_counts_as_background_from_fifty_pixels():
    pixels = np.full((30, 30, 3), 200, np.uint8)
    pixels[:7, :7] = pixels[20:25, 10:20] = 201
    assert np.argwhere(white_background(pixels)).tolist() == [[y, x] for y in range(20, 25) for x in range(10, 20)]


def test_stain_jitter_is_neutral_at_one_and_follows_beer_lambert():
    assert np.array_equal(restain(RGB, (1, 1, 1)), RGB)
    assert restain(np.full((1, 1, 3), 127, np.uint8), (2, 2, 2)).tolist() == [[[63] * 3]]
    assert (restain(np.full((4, 4, 3), 255, np.uint8), (1.5, 0.5, 1)) == 255).all()


def test_appearance_follows_its_seed_alone():
    first, again, other = (Appearance(0.2, 0.5)(RGB, np.random.default_rng(seed)) for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
