import csv
import json

import numpy as np
import pytest
from PIL import Image as Bitmap

from nnseg.cli.app import run
from nnseg.imaging.grid import Grid
from nnseg.imaging.image import Image
from nnseg.inference import strips
from nnseg.inference.model import Model
from nnseg.plans.plan import Pictures
from nnseg.preprocessing.resampling import Resampling
from nnseg.runtime.errors import NnsegError
from nnseg.workflows.export import export
from nnseg.workflows.train import train
from tests.imaging.formats.test_picture import BLACK, DISC, GREEN, RED, SMOOTHED, TWO, painted, saved
from tests.inference.makers import agreement, nnunet_predicts, save_model, save_results, small_card, smooth_scan
from tests.plans.making import save

COLOUR = smooth_scan((1, 37, 45), channels=3).voxels[:, 0].transpose(1, 2, 0).astype(np.uint8)


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def write_tiles(folder, *, image=lambda number, pixels: pixels, mask=lambda labels: painted(labels, BLACK, RED, GREEN)):
    for number in range(5):
        labels = np.roll(TWO, 4 * number, axis=1)
        noise = np.random.default_rng(number).integers(0, 30, labels.shape, np.uint8)[..., None]
        pixels = painted(labels, (200, 190, 200), (140, 40, 90), (40, 60, 150)) + noise
        saved(folder / "images" / f"t{number}.png", image(number, pixels))
        saved(folder / "masks" / f"t{number}.png", mask(labels))
    return folder


def picture_model(folder, channels=3):
    card = small_card(axes=2, normalisation="zscore", channels=channels)
    data = card.data.model_copy(update={"pictures": Pictures(is_colour=channels == 3), "orientation": "stored"})
    return save_model(folder, card.model_copy(update={"data": data}))


def test_colour_pictures_go_from_plan_to_evaluate_in_their_own_colours(plan, tmp_path):
    data, out = write_tiles(tmp_path / "data"), tmp_path / "out"
    project = plan(data).project
    assert list(project.plan.configurations) == ["2d"]
    assert [channel.name for channel in project.plan.data.channels] == ["red", "green", "blue"]
    (model,) = train(project.folder, folds=[0], steps=40).models
    assert model.validation_dice > 0.9 and len(list((model.folder / "validation").glob("t?.png"))) == 1
    assert run(["predict", str(project.folder), str(data), "-o", str(out)]) == 0
    assert {colour for _, colour in Bitmap.open(out / "t0.png").getcolors()} == {BLACK, RED, GREEN}
    assert float(rows_of(out / "results.csv")[0]["area_2_px"]) == pytest.approx((TWO == 2).sum(), rel=0.15)
    assert run(["evaluate", str(out), str(data), "-o", str(tmp_path / "scores")]) == 0
    assert min(float(row["dice"]) for row in rows_of(tmp_path / "scores" / "cases.csv")) > 0.9
    for folder in (out, tmp_path / "scores"):
        assert not any("_mm" in path.read_text() for path in [*folder.glob("*.csv"), *folder.glob("*.json")])
    for folder in (project.folder, out, tmp_path / "scores"):
        assert "mm³" not in (folder / "report.html").read_text()


def test_grey_saved_in_colour_plans_as_grey_does(plan, tmp_path):
    def mixed(number, pixels):
        return Bitmap.fromarray(pixels[..., 1]).convert(["L", "RGB", "RGBA"][number % 3])

    clean = plan(write_tiles(tmp_path / "a", image=lambda number, pixels: pixels[..., 1]), tmp_path / "pa")
    other = plan(write_tiles(tmp_path / "b", image=mixed), tmp_path / "pb")
    assert other.project.plan == clean.project.plan and not other.failures
    assert len(clean.project.plan.data.channels) == 1


def test_a_grey_tile_among_colour_ones_is_kept_and_a_bad_mask_fails_alone(plan, tmp_path):
    data = write_tiles(tmp_path / "data", image=lambda number, pixels: pixels if number else pixels[..., 0])
    saved(data / "masks" / "t3.png", SMOOTHED["blurred.png"])
    saved(data / "masks" / "t4.png", DISC[:-1])
    planned = plan(data)
    assert [failure.case for failure in planned.failures] == ["t3", "t4"]
    assert len(planned.project.plan.data.channels) == 3


@pytest.mark.parametrize(("declared", "label"), [(None, 1), (1, 1), (255, 255)])
def test_white_is_label_1_unless_it_is_declared(declared, label, plan, tmp_path):
    data = write_tiles(tmp_path / "data", mask=lambda labels: np.uint8(255) * (labels > 0))
    if declared:
        (data / "dataset.json").write_text(json.dumps({"labels": {"background": 0, "tuft": declared}}))
    made = plan(data).project.plan.data
    assert [each.value for each in made.labels] == [label] and made.pictures.palette.colour_of(label) == (255,) * 3


def test_predict_takes_every_form_of_one_picture_alike(tmp_path):
    grey, exif = COLOUR[..., 0], Bitmap.Exif()
    exif[0x0112] = 6
    saved(tmp_path / "in" / "frame_0000.png", grey)
    saved(tmp_path / "in" / "frame_0001.png", Bitmap.fromarray(grey).convert("RGBA"))
    saved(tmp_path / "in" / "deep.tif", grey.astype(np.uint16) * 256)
    saved(tmp_path / "in" / "turned.png", np.rot90(grey), exif=exif)
    save(tmp_path / "in" / "scan.nii.gz", grey[..., None])
    assert run(["predict", str(picture_model(tmp_path / "m", 1)), str(tmp_path / "in"), "-o", str(tmp_path / "o")]) == 1
    assert "trained on pictures" in next(
        r["message"] for r in rows_of(tmp_path / "o" / "results.csv") if r["case"] == "scan"
    )
    masks = [np.asarray(Bitmap.open(path)) for path in (tmp_path / "o").glob("*.png")]
    np.testing.assert_array_equal(masks, [masks[0]] * 4)


def test_a_model_of_scans_refuses_a_picture(tmp_path):
    model = Model.load(save_model(tmp_path / "m", small_card(axes=2)))
    with pytest.raises(NnsegError, match="no spacing"):
        model.predict(saved(tmp_path / "a.png", COLOUR[..., 0]))


def test_a_picture_model_of_nnunet_gives_nnunets_mask_and_goes_back(tmp_path):
    dataset = {"channel_names": dict(zip("012", "RGB", strict=True)), "file_ending": ".png"}
    schemes = ("ZScoreNormalization", "RGBTo01Normalization", "ZScoreNormalization")
    options = {"patch": (16, 24), "spacing": (1, 1), "schemes": schemes, "mirror_axes": (0, 1), "dataset": dataset}
    results = save_results(tmp_path / "results", reader="NaturalImage2DIO", **options)
    path = saved(tmp_path / "a_0000.png", COLOUR)
    assert run(["predict", str(results), str(path), "-o", str(tmp_path / "out"), "--precision", "fp32"]) == 0
    for folder in (results, export(results, tmp_path / "exported").folder):
        nnunet_predicts(folder, [path], tmp_path / "theirs.png")
        assert agreement(*(np.asarray(Bitmap.open(tmp_path / each)) for each in ("theirs.png", "out/a.png"))) > 0.995


def test_strips_give_the_probabilities_of_the_whole(tmp_path, monkeypatch):
    model = Model.load(picture_model(tmp_path / "m"), precision="fp32")
    image = Image(COLOUR.transpose(2, 0, 1)[:, None], Grid.of_picture(37, 45), is_colour=True)
    whole = model.predict_probabilities(image).voxels, model.predict(image).labels
    monkeypatch.setattr(strips, "_MOST_WHOLE_PIXELS", 100)
    np.testing.assert_allclose(model.predict_probabilities(image).voxels, whole[0], atol=1e-4)
    np.testing.assert_array_equal(model.predict(image).labels, whole[1])


def test_a_picture_shrinks_as_in_pillow():
    grey = np.random.default_rng(0).random((90, 120), np.float32)
    shrunk = Resampling((1, 90, 120), (1, 21, 33), None, averages=True).cubic(grey[None], np.asarray)[0]
    expected = np.asarray(Bitmap.fromarray(grey).resize((33, 21), Bitmap.Resampling.BILINEAR))
    np.testing.assert_allclose(shrunk[1:-1, 1:-1], expected[1:-1, 1:-1], atol=1e-5)


def test_tune_postprocess_and_compare_work_in_pixels_and_keep_the_colours(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for number in range(6):
        truth = DISC * (number < 3)
        saved(tmp_path / "true" / f"{number}.png", painted(truth, BLACK, GREEN))
        truth[:2, :2] = number >= 3
        saved(tmp_path / "raw" / f"{number}.png", painted(truth, BLACK, GREEN))
    assert run(["tune", "raw", "true", "-o", "steps.json"]) == 0
    assert f"{(4 + DISC.sum()) / 2} px" in capsys.readouterr().out
    assert run(["postprocess", "raw", "-o", "clean", "--steps", "steps.json"]) == 0
    for name in ("0.png", "5.png"):
        np.testing.assert_array_equal(*(Bitmap.open(tmp_path / folder / name) for folder in ("clean", "true")))
    assert rows_of(tmp_path / "clean" / "changes.csv")[5]["removed_px"] == "4.0"
    assert [run(["evaluate", name, "true", "-o", f"of_{name}"]) for name in ("raw", "clean")] == [0, 0]
    assert run(["compare", "of_raw", "of_clean", "-o", "both"]) == 0
    assert {row["measure"] for row in rows_of(tmp_path / "both" / "paired.csv")} == {"dice", "hd95_px"}


def test_published_glomeruli_score_their_known_dice(shared_data, tmp_path):
    folder = shared_data / "glomeruli_predictions"
    assert run(["evaluate", str(folder / "predictions"), str(folder / "references"), "-o", str(tmp_path)]) == 0
    assert json.loads((tmp_path / "summary.json").read_text())["mean_dice"] == pytest.approx(0.876, abs=5e-4)
