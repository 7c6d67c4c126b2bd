import numpy as np
import pytest

from nnseg.imaging.grid import Box
from nnseg.imaging.image import Image
from nnseg.imaging.opening import open_images
from nnseg.inference.checking import check_intensities
from nnseg.runtime.errors import NnsegError
from tests.inference.makers import body_scan, small_card


def is_refused(hu, like, window=None, card=None):
    values = hu if window is None else np.rint(np.interp(hu, window, (0, 255)))
    try:
        check_intensities(Image(values.astype(np.int16), like.grid), card or small_card(), "crop")
    except NnsegError:
        return True
    return False


@pytest.mark.parametrize("window", [(-160, 240), (-125, 225), (-1024, 1024)])
@pytest.mark.parametrize("fat_share", [0, 0.4])
def test_soft_tissue_in_a_window_is_refused_though_it_is_stored_in_16_bits(window, fat_share):
    scan, random = body_scan(), np.random.default_rng(0)
    hu = random.normal(np.where(random.random(scan.voxels.shape) < fat_share, -105, 60), 12)
    assert is_refused(hu, scan, window) and not is_refused(hu, scan)


def test_a_bright_organ_passes_for_a_model_of_it_and_so_does_a_masked_one():
    scan, card = body_scan(), small_card()
    (channel,) = card.data.channels
    channel = channel.model_copy(update={"foreground": channel.foreground.model_copy(update={"median": 130})})
    card = card.model_copy(update={"data": card.data.model_copy(update={"channels": (channel,)})})
    noise = np.random.default_rng(0).normal(0, 12, scan.voxels.shape)
    assert not is_refused(noise + 150, scan, card=card)
    assert not is_refused((noise + 90) * (scan.voxels > 0), scan)


def test_real_soft_tissue_crops_pass_and_nearly_all_fail_once_windowed(shared_data):
    scan = open_images(shared_data / "body_ct/example_ct_dicom")[0].read_image()
    starts = np.random.default_rng(0).integers(0, (10, 470, 470), (400, 3))
    crops = [scan.cropped(Box(tuple(start), tuple(start + (10, 40, 40)))) for start in starts]  # noqa: RUF005
    crops = [crop for crop in crops if crop.voxels.min() > -400]
    assert len(crops) > 50 and not any(is_refused(crop.voxels, crop) for crop in crops)
    assert np.mean([is_refused(crop.voxels, crop, (-160, 240)) for crop in crops]) > 0.9
