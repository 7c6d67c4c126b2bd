import itertools
import weakref

import numpy as np
import pytest
import torch

from nnseg.imaging.grid import Grid
from nnseg.imaging.image import Image
from nnseg.imaging.io import read_image
from nnseg.imaging.orientation import AxisOrder
from nnseg.inference import tiling
from nnseg.inference.card import RANKING_NAME, Ranking, weights_path
from nnseg.inference.checking import check_intensities
from nnseg.inference.model import Model
from nnseg.networks.compute import choose_compute
from nnseg.plans.plan import Intensities
from nnseg.runtime.errors import NnsegError
from tests.inference.makers import agreement, body_scan, random_network, save_model, small_card, smooth_scan, turned


def model_of(card, precision="auto"):
    return Model(card, [random_network(card)], choose_compute("cpu", precision))


def with_voxels(image, voxels):
    return Image(voxels, image.grid)


@pytest.mark.parametrize("settings", [{}, {"axes": 2, "normalisation": "zscore", "transpose": (1, 2, 0)}])
def test_all_48_axis_layouts_give_one_mask(settings):
    model, scan = model_of(small_card(**settings)), smooth_scan((8, 16, 14), (5.0, 1.2, 1.4))
    expected = model.predict(scan, check=False).labels
    assert len(np.unique(expected)) == 3
    for layout in itertools.product(itertools.permutations(range(3)), itertools.product((False, True), repeat=3)):
        order = AxisOrder(*layout)
        mask = model.predict(turned(scan, order), check=False)
        assert mask.grid == order.apply_to_grid(scan.grid)
        np.testing.assert_array_equal(mask.labels, order.apply(expected))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize(("axes", "mirror_axes"), [(3, (0, 2)), (2, ())])
def test_a_device_in_its_default_precision_gives_the_cpus_float32_result(device, axes, mirror_axes, tmp_path):
    save_model(tmp_path, small_card(axes=axes, mirror_axes=mirror_axes), folds=(0, 1))
    exact, fast = Model.load(tmp_path, device="cpu", precision="fp32"), Model.load(tmp_path, device=device)
    least, most_apart = (0.995, 0.002) if device == "cuda" else (0.97, 0.01)
    assert agreement(exact.predict(body_scan()).labels, fast.predict(body_scan()).labels) > least
    chances = [model.predict_probabilities(body_scan()).voxels for model in (exact, fast)]
    assert np.abs(np.subtract(*chances)).mean() < most_apart


def test_masks_carry_the_users_label_numbers():
    mask = model_of(small_card(labels=(205, 70_000))).predict(body_scan())
    assert np.unique(mask.labels).tolist() == [0, 205, 70_000]
    assert mask.names == {205: "part 205", 70_000: "part 70000"}


def test_a_model_trained_without_mirroring_is_not_mirrored(caplog):
    model = model_of(small_card())
    np.testing.assert_array_equal(model.predict(body_scan(), mirror=True).labels, model.predict(body_scan()).labels)
    assert "Not mirroring" in caplog.text
    mirrored = model_of(small_card(mirror_axes=(1,)))
    assert (mirrored.predict(body_scan()).labels != model.predict(body_scan()).labels).any()
    on_request = model_of(small_card(mirror_axes=(1,), mirrors_by_default=False))
    assert on_request.mirrors(True) and not on_request.mirrors(None)
    np.testing.assert_array_equal(mirrored.predict(body_scan(), mirror=False).labels, model.predict(body_scan()).labels)


def test_nan_is_filled_counted_and_left_out_of_statistics():
    model, scan = model_of(small_card(normalisation="zscore"), "fp32"), body_scan()
    voxels = scan.voxels.copy()
    voxels[0, :10, 0, 0] = [np.nan] * 8 + [np.inf, -np.inf]
    mask = model.predict(with_voxels(scan, voxels))
    assert mask.notes[0].startswith("10 NaN")
    assert agreement(mask.labels, model.predict(scan).labels) > 0.99


def test_nan_around_the_body_is_air():
    model, scan = model_of(small_card()), body_scan()
    voxels = np.where(scan.voxels < -500, np.nan, scan.voxels)
    voxels[0, 0, 0, 0] = -1000
    np.testing.assert_array_equal(model.predict(with_voxels(scan, voxels)).labels, model.predict(scan).labels)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda hu: hu + 1024, "plus 1024"),
        (lambda hu: np.where(hu < -1010, -2000, hu + 1024), "plus 1024"),
        (lambda hu: (hu + 1024)[..., 10:20, 8:18], "plus 1024"),
        (lambda hu: ((hu + 160) / 400 * 255).clip(0, 255).astype(np.uint8), "8-bit"),
        (lambda hu: 255 * (hu - hu.min()) / np.ptp(hu), "8-bit"),
        (lambda hu: ((hu + 1024) / 8).clip(0).astype(np.int16), "8-bit"),
    ],
)
def test_a_ct_model_refuses_other_units(spoil, cause):
    voxels = spoil(body_scan().voxels)
    image, model = Image(voxels, Grid.from_spacing(voxels.shape[1:], spacing_mm=(2, 2, 2))), model_of(small_card())
    with pytest.raises(NnsegError, match=f"from {voxels.min():.0f} to {voxels.max():.0f}.*{cause}.*-100 to 250"):
        model.predict(image)
    assert model.predict(image, check=False).labels.shape == image.grid.shape


@pytest.mark.parametrize("bone_share", [0, 0.2, 0.6])
def test_a_true_crop_without_air_passes(bone_share):
    random = np.random.default_rng(0)
    hu = random.normal(60, 12, (1, 12, 20, 20))
    hu = np.where(random.random(hu.shape) < bone_share, random.uniform(150, 1400, hu.shape), hu).astype(np.int16)
    assert model_of(small_card()).predict(Image(hu, Grid.from_spacing(hu.shape[1:], spacing_mm=(2, 2, 2)))).notes == ()


def test_real_lung_crops_pass_and_nearly_all_fail_once_shifted(shared_data):
    known = Intensities(
        mean=-317, median=-362, std=369, min=-1380, max=2355, percentile_00_5=-926, percentile_99_5=1548
    )
    card = small_card()
    channel = card.data.channels[0].model_copy(update={"foreground": known})
    card = card.model_copy(update={"data": card.data.model_copy(update={"channels": (channel,)})})
    crops, refused = [read_image(path) for path in sorted((shared_data / "lung_nodules" / "images").iterdir())[::5]], 0
    for crop in crops:
        check_intensities(crop, card, "crop")
        try:
            check_intensities(with_voxels(crop, crop.voxels + 1024), card, "crop")
        except NnsegError:
            refused += 1
    assert refused >= 0.95 * len(crops)


def test_an_outlying_spacing_is_a_note_and_an_absurd_one_fails():
    model = model_of(small_card())
    assert "far from the model's 1.6 x 1.7 x 2.4 mm" in model.predict(body_scan(spacing_mm=(0.002,) * 3)).notes[0]
    with pytest.raises(NnsegError, match=r"past the limit.*spacing"):
        model.predict(body_scan(spacing_mm=(2000,) * 3))


def test_only_one_patchs_depth_of_logits_is_held():
    tiles, alive, most = tiling.Tiling((200, 20, 20), (8, 16, 12)), weakref.WeakSet(), 0
    voxels, predicted = torch.rand(1, *tiles.shape), []

    def predict(batch):
        predicted.append(len(batch))
        return batch.movedim(1, -1)

    planes = tiling.stream_logits(voxels, tiles, predict, batch_size=2, device="cpu", on_share=lambda share: None)
    for z, plane in enumerate(planes):
        alive.add(plane)
        most = max(most, len(alive))
        torch.testing.assert_close(plane[..., 0], voxels[0, z])
        assert sum(predicted) <= 6 * (z // 4 + 1) + 2
    assert (z, most) == (199, 1)


def test_sums_in_float16_give_the_same_mask(monkeypatch):
    model = model_of(small_card(labels=range(1, 101)), "fp32")
    expected = model.predict(body_scan()).labels
    monkeypatch.setattr(tiling, "_MOST_FLOAT32_BYTES", 0)
    assert 0.99 < agreement(model.predict(body_scan()).labels, expected) < 1


@pytest.mark.parametrize("room_for", [1, 0])
def test_when_memory_runs_out_it_goes_on_in_smaller_pieces(room_for):
    model = model_of(small_card(mirror_axes=(0, 1)), "fp32")
    expected = model.predict(body_scan()).labels

    def refuse(network, arguments):
        if len(arguments[0]) > room_for:
            raise torch.OutOfMemoryError

    model.networks[0].register_forward_pre_hook(refuse)
    if room_for:
        assert agreement(model.predict(body_scan()).labels, expected) > 0.999
    else:
        with pytest.raises(NnsegError, match=r"one tile needs about .* GB"):
            model.predict(body_scan())


def test_what_cannot_fit_fails_early_with_the_memory_needed():
    card = small_card(labels=range(1, 1001))
    card = card.model_copy(update={"configuration": card.configuration.model_copy(update={"patch_size": (640,) * 3})})
    with pytest.raises(NnsegError, match=r"needs \d+\.\d GB of memory"):
        model_of(card).predict(body_scan())


def test_nan_weights_give_no_mask():
    model = model_of(small_card())
    next(model.networks[0].parameters()).data.fill_(np.nan)
    with pytest.raises(NnsegError, match="gave NaN"):
        model.predict(body_scan())


def test_folds_are_averaged_but_never_with_all(tmp_path):
    save_model(tmp_path, folds=(0, 2, "all"))
    (tmp_path / "fold_1").mkdir()
    assert [len(Model.load(tmp_path, folds=folds).networks) for folds in (None, [2], ["all"])] == [2, 1, 1]
    for folds, cause in (([0, "all"], "never averaged"), ([1], "no finished fold 1")):
        with pytest.raises(NnsegError, match=cause):
            Model.load(tmp_path, folds=folds)
    weights_path(tmp_path, 0).write_bytes(weights_path(tmp_path, 0).read_bytes()[:-9])
    with pytest.raises(NnsegError, match=r"weights\.safetensors.*cut short"):
        Model.load(tmp_path)


def test_a_project_gives_its_best_model_or_its_only_one_or_asks(tmp_path):
    (tmp_path / "plan.json").write_text("{}")
    save_model(tmp_path / "models" / "unfinished", folds=())
    with pytest.raises(NnsegError, match="no trained model yet"):
        Model.load(tmp_path)
    save_model(tmp_path / "models" / "a", small_card(axes=2))
    assert Model.load(tmp_path).card.configuration_name == "2d"
    save_model(tmp_path / "models" / "b")
    with pytest.raises(NnsegError, match=r"several models.*a, b"):
        Model.load(tmp_path)
    Ranking(order=("removed", "b", "a")).save(tmp_path / "models" / RANKING_NAME)
    assert Model.load(tmp_path).card.configuration_name == "3d_fullres"
