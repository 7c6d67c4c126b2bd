import numpy as np
import pytest
import torch
from scipy.special import softmax
from torch import nn

from nnseg.inference.classes.calibration import fit_temperature, probabilities_of
from nnseg.inference.classes.features import extract_features
from nnseg.inference.classes.heat import heat_maps
from nnseg.networks.backbones import import_timm
from nnseg.networks.classifiers import BACKBONES, build_classifier, locate_backbone
from nnseg.networks.compute import choose_compute
from nnseg.networks.folding import for_inference
from nnseg.networks.pretrained import WeightsUnavailableError

EXACT = choose_compute("cpu", "fp32")
PIXELS = np.random.default_rng(0).integers(0, 256, (3, 1, 64, 64), dtype=np.uint8)


@pytest.mark.parametrize(
    ("name", "head"), [*((name, "linear") for name in BACKBONES), ("vgg16-bn", "dense"), ("resnet50", "dense")]
)
def test_every_backbone_fits_its_head(name, head):
    with torch.device("meta"):
        network = build_classifier(name, 5, weights=None, head=head).eval()
        assert network.head(network.body(torch.empty(2, 1, 96, 96))).shape == (2, 5)


@pytest.mark.parametrize("name", ["tiny-scratch", "resnet50", "densenet121", "vgg16-bn"])
def test_folding_the_norms_changes_no_feature(name):
    if name.startswith("vgg"):  # Without its dense layers, which are slow to make.
        body = nn.Sequential(nn.Conv2d(1, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2), nn.BatchNorm2d(8))
    else:
        body = build_classifier(name, 2, weights=None).body
    for norm in body.modules():
        if isinstance(norm, nn.BatchNorm2d):
            for tensor in (norm.weight.data, norm.bias.data, norm.running_mean, norm.running_var):
                tensor.uniform_(0.5, 1, generator=torch.Generator().manual_seed(len(tensor)))
    pictures = torch.from_numpy(PIXELS[:1]) / 255
    expected = body.eval()(pictures).detach()
    torch.testing.assert_close(for_inference(body, EXACT)(pictures), expected, rtol=0, atol=1e-4 * expected.abs().max())


def test_imagenets_outputs_are_timms():
    try:
        weights = locate_backbone("resnet18")
    except WeightsUnavailableError:
        pytest.skip("the model hub is out of reach")
    timm = import_timm()
    oracle = timm.create_model(
        "resnet18.a1_in1k", pretrained=True, pretrained_cfg_overlay={"file": str(weights)}
    ).eval()
    mean, spread = (torch.tensor(oracle.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
    expected = oracle((torch.from_numpy(PIXELS) / 255 - mean) / spread).detach()
    features = extract_features(build_classifier("resnet18", None, weights=weights), PIXELS, EXACT)
    np.testing.assert_allclose(features.logits, expected, atol=1e-3)


def test_the_cache_follows_the_pixels_and_the_weights_and_survives_damage(tmp_path):
    for seed, rows in ((0, [0, 1]), (0, [2, 0, 0]), (1, [0])):
        network = build_classifier("tiny-scratch", 2, weights=None, seed=seed)
        expected = network.eval().body(torch.from_numpy(PIXELS[rows]) / 255).detach()
        np.testing.assert_allclose(
            extract_features(network, PIXELS[rows], EXACT, cache=tmp_path).pooled, expected, atol=1e-5
        )
    for path in tmp_path.iterdir():
        path.write_bytes(b"")
    np.testing.assert_allclose(extract_features(network, PIXELS[:1], EXACT, cache=tmp_path).pooled, expected, atol=1e-5)


def test_under_a_linear_head_the_heat_map_is_the_class_activation_map():
    network = build_classifier("tiny-scratch", 2, weights=None).eval()
    with torch.no_grad():
        maps = network.body.maps(torch.from_numpy(PIXELS) / 255)
        network.head.weight[0] = network.head.weight[1] - torch.rand(maps.shape[1])
        activation = torch.einsum("c,nchw->nhw", network.head.weight[1] - network.head.weight[0], maps).relu()
        expected = nn.functional.interpolate(activation[:, None], 64, mode="bilinear")[:, 0]
    expected /= expected.amax(dim=(1, 2), keepdim=True)
    np.testing.assert_allclose(heat_maps(network, PIXELS, [1, 1, 1], EXACT), expected, atol=1e-4)


@pytest.mark.parametrize("temperature", [0.4, 3])
def test_a_known_temperature_is_found(temperature):
    random = np.random.default_rng(0)
    logits = random.normal(0, 2, (5000, 4))
    truth = random.multinomial(1, softmax(logits, axis=1)).argmax(axis=1)
    assert fit_temperature(logits * temperature, truth) == pytest.approx(temperature, rel=0.05)


def test_a_few_right_calls_promise_no_certainty():
    logits = np.tile([5.0, -5.0], (8, 1))
    assert probabilities_of(logits, fit_temperature(logits, [0] * 8))[0, 0] == pytest.approx(9 / 10, abs=1e-3)
