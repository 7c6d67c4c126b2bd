import huggingface_hub
import pytest
import timm
import torch
from safetensors.torch import save_file

from nnseg.networks.catalogue import build_network
from nnseg.networks.pretrained import locate_pretrained, read_pretrained
from nnseg.runtime.errors import NnsegError
from tests.inference.makers import small_card

NAME = "unet++-pretrained"


def test_a_file_of_timms_weights_fills_the_whole_encoder_and_grey_input_gets_the_sum_of_the_colours(tmp_path):
    theirs, configuration = timm.create_model("resnet18").state_dict(), small_card(axes=2).configuration
    save_file(theirs, tmp_path / "weights")
    weights = read_pretrained(NAME, locate_pretrained(NAME, tmp_path / "weights"), configuration, 1)
    own = build_network(NAME, configuration, input_channels=1, output_count=2).state_dict()
    assert {key: each.shape for key, each in own.items() if key.startswith("encoder.")} == {
        key: each.shape for key, each in weights.items()
    }
    torch.testing.assert_close(weights["encoder.conv1.weight"], theirs["conv1.weight"].sum(1, keepdim=True))
    assert torch.equal(weights["encoder.layer4.1.conv2.weight"], theirs["layer4.1.conv2.weight"])


@pytest.mark.parametrize("content", [None, {}, {"conv1.weight": torch.zeros(64, 3, 7, 7)}])
def test_a_file_of_other_weights_is_refused(tmp_path, content):
    path = tmp_path / "weights"
    path.write_text("text") if content is None else save_file(content, path)
    with pytest.raises(NnsegError, match="no safetensors file of timm's resnet18"):
        read_pretrained(NAME, path, small_card(axes=2).configuration, 3)


def test_weights_that_cannot_be_had_are_an_error_with_the_cure(monkeypatch, tmp_path):
    def offline(*arguments):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    for given in (None, tmp_path / "absent"):
        with pytest.raises(NnsegError, match="--encoder-weights, or train 'transunet'"):
            locate_pretrained("transunet-pretrained", given)
