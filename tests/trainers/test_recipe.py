import pytest
import torch
from torch.nn import functional

from nnseg.plans.plan import Plan
from nnseg.tasks.segmentation import settling
from nnseg.tasks.segmentation.loss import SegmentationLoss
from nnseg.tasks.segmentation.survey import Survey
from nnseg.trainers.recipe import RECIPES
from nnseg.trainers.settings import Settings
from tests.inference.makers import small_card

RECIPE = RECIPES["covhuseg"]


def test_covhusegs_loss_is_seven_parts_dice_and_three_parts_binary_cross_entropy():
    random = torch.Generator().manual_seed(0)
    logits, labels = torch.randn(2, 2, 8, 8, generator=random), torch.randint(2, (2, 8, 8), generator=random)
    chances = (logits[:, 1] - logits[:, 0]).sigmoid()
    dice = 2 * (chances * labels).sum() / (chances.sum() + labels.sum())
    expected = 0.7 * (1 - dice) + 0.3 * functional.binary_cross_entropy(chances, labels.float())
    loss = SegmentationLoss.on(torch.device("cpu"), small_card(labels=(1,)).data, RECIPE, batch_dice=True)
    assert loss(logits, labels.to(torch.uint8)).item() == pytest.approx(expected.item(), abs=1e-5)


@pytest.mark.parametrize(("steps", "expected"), [(None, 150 * 10 * 4 // 2), (30, 30)])
def test_covhuseg_takes_150_passes_over_the_training_pixels_unless_it_is_shortened(monkeypatch, steps, expected):
    card = small_card(axes=2)
    four_patches = card.configuration.model_copy(update={"median_shape": (32, 24)})
    monkeypatch.setattr(settling, "survey_labels", lambda *_: Survey((4, 4, 4), (9, 9, 9), (False,) * 3))
    settings = Settings(configuration="2d", network="unet", recipe=RECIPE, inputs="", steps=steps)
    plan = Plan(data=card.data, configurations={"2d": four_patches})
    assert settling.settle(plan, settings, [None], None, training_count=10).steps == expected
