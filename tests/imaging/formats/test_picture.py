import struct
import warnings
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image as Bitmap
from PIL import ImageOps
from scipy import ndimage

from nnseg.datasets.finding import find_images, find_masks
from nnseg.datasets.pairing import pair_masks
from nnseg.imaging.colours import without_repeats
from nnseg.imaging.formats import picture
from nnseg.imaging.io import read_image, read_mask, write_mask
from nnseg.imaging.options import ReadOptions
from nnseg.imaging.sources import VolumeFile
from nnseg.runtime.errors import NnsegError
from tests.plans.making import save

GREY = np.random.default_rng(0).integers(0, 256, (12, 20), np.uint8)
DISC = (np.hypot(*(np.indices((40, 60)) - np.array([18, 25])[:, None, None])) < 13).astype(np.uint8)
TWO = DISC * (1 + (np.arange(60) > 25)).astype(np.uint8)
BLACK, RED, GREEN, WHITE = (0, 0, 0), (255, 0, 0), (0, 255, 0), (255, 255, 255)


def saved(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (pixels if isinstance(pixels, Bitmap.Image) else Bitmap.fromarray(pixels)).save(path, **options)
    return path


def painted(labels, *colours):
    return np.array(colours, np.uint8)[labels]


def indexed(labels, *colours):
    bitmap = Bitmap.fromarray(labels)
    bitmap.putpalette(np.array(colours, np.uint8).tobytes())
    return bitmap


def labels_in(folder):
    return [case.mask.read_mask().labels[0] for case in find_masks(folder).cases]


BINARY_MASKS = {
    "ones": DISC,
    "white": DISC * 255,
    "one bit": DISC > 0,
    "16 bits": DISC.astype(np.uint16) * 65535,
    "table": indexed(DISC, BLACK, RED),
    "table with black second": indexed(1 - DISC, WHITE, BLACK),
    "table without black": indexed(DISC, (68, 1, 84), (253, 231, 36)),
    "table without colours": indexed(DISC, BLACK, BLACK),
    "red": painted(DISC, BLACK, RED),
    "red on white": painted(DISC, WHITE, RED),
    "white as RGB": painted(DISC, BLACK, WHITE),
    "opaque": painted(DISC, (*BLACK, 255), (*RED, 255)),
    "on nothing": painted(DISC, (*WHITE, 0), (*GREEN, 128)),
    "opacity alone": painted(DISC, (*BLACK, 0), (*BLACK, 255)),
}


@pytest.mark.parametrize("ending", [".png", ".tif"])
@pytest.mark.parametrize("kind", BINARY_MASKS)
def test_every_binary_mask_is_label_1_and_survives_writing(kind, ending, tmp_path):
    mask = read_mask(saved(tmp_path / f"a{ending}", BINARY_MASKS[kind]))
    write_mask(mask, tmp_path / f"b{ending}")
    np.testing.assert_array_equal(mask.labels[0], DISC)
    np.testing.assert_array_equal(read_mask(tmp_path / f"b{ending}").labels[0], DISC)


@pytest.mark.parametrize("kind", ["ones", "white", "16 bits", "table", "red", "red on white", "white as RGB"])
def test_a_mask_is_written_with_the_values_that_it_had(kind, tmp_path):
    write_mask(read_mask(saved(tmp_path / "a.png", BINARY_MASKS[kind])), tmp_path / "b.png")
    np.testing.assert_array_equal(Bitmap.open(tmp_path / "b.png"), BINARY_MASKS[kind])


def test_binary_masks_of_different_tools_are_one_label(tmp_path):
    for kind in ("ones", "white", "one bit", "white as RGB", "table with black second"):
        saved(tmp_path / f"{kind}.png", BINARY_MASKS[kind])
    np.testing.assert_array_equal(labels_in(tmp_path), [DISC] * 5)


def test_white_keeps_its_number_beside_other_greys(tmp_path):
    saved(tmp_path / "a.png", DISC * 255)
    saved(tmp_path / "b.png", painted(TWO, 0, 128, 255))
    assert [np.unique(labels).tolist() for labels in labels_in(tmp_path)] == [[0, 255], [0, 128, 255]]


def test_one_colour_is_one_label_across_a_folder(tmp_path):
    saved(tmp_path / "a.png", indexed(DISC, BLACK, GREEN))
    saved(tmp_path / "b.png", indexed(TWO, BLACK, RED, GREEN))
    saved(tmp_path / "c.png", indexed(DISC, BLACK, RED))
    np.testing.assert_array_equal(labels_in(tmp_path), [DISC * 2, TWO, DISC])


def test_a_shared_colour_table_gives_the_numbers(tmp_path):
    for name, labels in (("a", DISC * 2), ("b", TWO)):
        saved(tmp_path / f"{name}.png", indexed(labels, BLACK, GREEN, RED))
    np.testing.assert_array_equal(labels_in(tmp_path), [DISC * 2, TWO])


@pytest.mark.parametrize(
    ("predicted", "reference", "label"),
    [
        (painted(DISC, BLACK, GREEN), painted(TWO, BLACK, RED, GREEN), 2),
        (painted(DISC, BLACK, GREEN), painted(DISC, BLACK, RED), 2),
        (DISC * 255, painted(TWO, 0, 128, 255), 255),
        (DISC * 255, painted(DISC, BLACK, RED), 1),
        (painted(DISC, BLACK, RED), DISC * 255, 1),
        (DISC, DISC * 255, 1),
    ],
)
def test_predictions_take_the_numbers_of_their_references(predicted, reference, label, tmp_path):
    paths = saved(tmp_path / "p" / "a.png", predicted), saved(tmp_path / "r" / "a.png", reference)
    (pair,) = pair_masks(*map(find_masks, paths)).pairs
    np.testing.assert_array_equal(pair.read()[0].labels[0], DISC * label)


SMOOTHED = {
    "lossy.jpg": DISC * 255,
    "lossy red.jpg": painted(DISC, BLACK, RED),
    "blurred.png": ndimage.gaussian_filter(DISC * 255.0, 1.5).astype(np.uint8),
    "five greys.png": (np.kron(DISC, np.ones((2, 2)))[1:-1, 1:-1].reshape(39, 2, 59, 2).mean((1, 3)) * 255).astype("B"),
}


@pytest.mark.parametrize("name", SMOOTHED)
def test_greys_are_never_classes_and_a_threshold_cures_them(name, tmp_path):
    path = saved(tmp_path / name, SMOOTHED[name])
    with pytest.raises(NnsegError, match=f"{name}.*greys.*--mask-threshold"):
        read_mask(path)
    labels = read_mask(path, ReadOptions(mask_threshold=128)).labels
    assert labels.max() == 1 and int(labels.sum()) == pytest.approx(int(DISC.sum()), rel=0.06)


def test_a_threshold_spares_a_mask_of_ones_and_thin_labels_are_no_smoothing(tmp_path):
    assert read_mask(saved(tmp_path / "a.png", DISC), ReadOptions(mask_threshold=128)).labels.sum() == DISC.sum()
    lines = np.diag(np.arange(6, dtype=np.uint8))
    np.testing.assert_array_equal(read_mask(saved(tmp_path / "b.png", lines)).labels[0], lines)


@pytest.mark.parametrize("other", [DISC[:-3], np.pad(DISC, 2), DISC.T])
def test_a_mask_of_another_size_fails(other, tmp_path):
    first, second = saved(tmp_path / "r" / "a.png", DISC), saved(tmp_path / "p" / "a.png", other)
    with pytest.raises(NnsegError, match=r"p/a.png.*60 x 40 pixels"):
        VolumeFile(second).read_mask(read_image(first).grid)
    with pytest.raises(NnsegError, match=r"p/a.png.*60 x 40 pixels"):
        pair_masks(find_masks(second), find_masks(first)).pairs[0].read()


@pytest.mark.parametrize("ending", [".png", ".TIF", ".bmp"])
@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA", "P"])
def test_grey_is_the_same_however_it_is_saved(mode, ending, tmp_path):
    image = read_image(saved(tmp_path / f"a{ending}", Bitmap.fromarray(GREY).convert(mode)))
    np.testing.assert_array_equal(without_repeats(image).voxels, GREY[None, None])
    assert not image.notes


@pytest.mark.parametrize(
    "write", [imagecodecs.imwrite, lambda path, values: tifffile.imwrite(path, values, byteorder=">")]
)
@pytest.mark.parametrize("channels", [1, 3])
def test_all_16_bits_are_kept(write, channels, tmp_path):
    values = np.random.default_rng(0).integers(0, 65536, (12, 20, channels), np.uint16)
    write(tmp_path / "a.png", values.squeeze())
    np.testing.assert_array_equal(read_image(tmp_path / "a.png").voxels[:, 0], values.transpose(2, 0, 1))


@pytest.mark.parametrize("ending", [".jpg", ".png", ".tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_picture_is_read_as_it_is_shown(orientation, ending, tmp_path):
    exif = Bitmap.Exif()
    exif[0x0112] = orientation
    path = saved(tmp_path / f"a{ending}", GREY, exif=exif)
    shown = ImageOps.exif_transpose(
        Bitmap.open(saved(tmp_path / "b.png", GREY, exif=exif) if ending == ".tif" else path)
    )
    np.testing.assert_array_equal(read_image(path).voxels[0, 0], shown)


@pytest.mark.parametrize("ending", [".jpg", ".png", ".tif"])
@pytest.mark.parametrize("share", [0, 0.6])
def test_a_cut_file_fails(share, ending, tmp_path):
    path = saved(tmp_path / f"a{ending}", np.tile(GREY, (9, 9)))
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(NnsegError, match="damaged or cut short"):
        read_image(path)


def test_a_stack_is_no_picture(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.stack([GREY] * 5))
    with pytest.raises(NnsegError, match="5 pages"):
        read_image(tmp_path / "a.tif")


def test_the_limit_on_pixels_is_ours_and_not_pillows(tmp_path, monkeypatch):
    path = saved(tmp_path / "a.png", GREY)
    monkeypatch.setattr(Bitmap, "MAX_IMAGE_PIXELS", 10)
    assert read_image(path).grid.shape == (1, 12, 20)
    content = bytearray(path.read_bytes())
    content[16:24] = struct.pack(">II", 40_000, 40_000)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    path.write_bytes(content)
    with pytest.raises(NnsegError, match="1,600,000,000 pixels is past the limit"):
        read_image(path)


@pytest.mark.parametrize("find", [find_images, find_masks])
def test_a_picture_among_scans_is_left_out_with_a_note(find, tmp_path):
    save(tmp_path / "a.nii.gz", TWO[..., None])
    saved(tmp_path / "notes" / "screenshot.png", GREY)
    found = find(tmp_path)
    assert [case.name for case in found.cases] == ["a"] and not found.failures
    assert "screenshot.png" in found.notes[0]


@pytest.mark.parametrize(
    ("values", "options"),
    [(DISC > 0, {}), (DISC * 255, {"imagej": True, "photometric": "miniswhite"})],
    ids=["tifffile", "ImageJ"],
)
def test_a_mask_that_is_shown_black_on_white_keeps_its_own_numbers(values, options, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", values, **options)
    np.testing.assert_array_equal(read_mask(tmp_path / "a.tif").labels[0], DISC)


def test_white_is_zero_is_otherwise_read_as_shown(tmp_path):
    tifffile.imwrite(tmp_path / "image.tif", 255 - GREY, photometric="miniswhite")
    tifffile.imwrite(tmp_path / "mask.tif", DISC == 0, metadata=None)
    np.testing.assert_array_equal(read_image(tmp_path / "image.tif").voxels[0, 0], GREY)
    np.testing.assert_array_equal(read_mask(tmp_path / "mask.tif").labels[0], DISC)


def test_a_tiff_never_takes_pixels_from_a_file_that_its_header_names(tmp_path):
    tifffile.imwrite(tmp_path / "other.tif", 255 - GREY, compression="zlib")
    path = tmp_path / "in" / "a.tif"
    path.parent.mkdir()
    tifffile.imwrite(path, GREY, ome=True, compression="zlib")
    elsewhere = 'PlaneCount="1"><UUID FileName="../other.tif">urn:uuid:1</UUID></TiffData>'
    tifffile.tiffcomment(path, tifffile.tiffcomment(path).replace('PlaneCount="1"/>', elsewhere))
    with warnings.catch_warnings(action="ignore"):
        np.testing.assert_array_equal(tifffile.imread(path), 255 - GREY)
    np.testing.assert_array_equal(read_image(path).voxels[0, 0], GREY)


@pytest.mark.parametrize("next_page", [8, 10**6], ids=["itself", "past the end"])
def test_a_tiff_whose_pages_lead_nowhere_fails(next_page, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", GREY, metadata=None, byteorder="<")
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as file:
        file.filehandle.seek(file.pages.next_page_offset)
        file.filehandle.write(struct.pack("<I", next_page))
    with pytest.raises(NnsegError, match="damaged or cut short"):
        read_image(tmp_path / "a.tif")


@pytest.mark.parametrize(("side", "cause"), [(5_000, "too short for its pixels"), (20_000, "Save it as TIFF")])
def test_a_jpeg_that_claims_more_pixels_than_it_can_hold_is_never_padded(side, cause, tmp_path):
    path = saved(tmp_path / "a.jpg", GREY)
    path.write_bytes(path.read_bytes().replace(struct.pack(">HH", 12, 20), struct.pack(">HH", side, side)))
    with pytest.raises(NnsegError, match=cause):
        read_image(path)


def test_a_jpeg_shrinks_while_it_is_decoded_but_never_below_what_is_asked(tmp_path):
    large = np.kron(DISC * 200, np.ones((8, 8), np.uint8))
    small = picture.read(saved(tmp_path / "a.jpg", large), least_px=70)
    np.testing.assert_allclose(small.voxels[0, 0], large[::4, ::4], atol=3)
    assert picture.read(saved(tmp_path / "a.png", large), least_px=70).grid.shape[1:] == large.shape


def test_a_hundred_flat_colours_are_labels_and_one_more_fails(tmp_path):
    bands = np.kron(np.arange(101, dtype=np.uint8), np.ones((9, 9), np.uint8))
    np.testing.assert_array_equal(read_mask(saved(tmp_path / "a.png", bands[:, :-9])).labels[0], bands[:, :-9])
    with pytest.raises(NnsegError, match="101 or more greys"):
        read_mask(saved(tmp_path / "a.png", bands))
