import pytest
import torch
from nnunetv2.training.loss.compound_losses import DC_and_BCE_loss, DC_and_CE_loss
from nnunetv2.training.loss.dice import MemoryEfficientSoftDiceLoss

from nnseg.datasets.labels import Label
from nnseg.tasks.segmentation.loss import SegmentationLoss
from nnseg.trainers.recipe import RECIPES
from tests.inference.makers import small_card


def criterion(batch_dice=False, **changes):
    data = small_card().data.model_copy(update=changes)
    return SegmentationLoss.on(torch.device("cpu"), data, RECIPES["nnunet"], batch_dice=batch_dice)


def drawn(outputs, indices):
    torch.manual_seed(0)
    return torch.randn(2, outputs, 4, 8, 8), torch.randint(indices, (2, 4, 8, 8), dtype=torch.uint8)


@pytest.mark.parametrize("batch_dice", [False, True])
@pytest.mark.parametrize("ignore_label", [None, 3])
def test_labels_give_nnunets_loss_plus_one(batch_dice, ignore_label):
    logits, labels = drawn(3, 3 + bool(ignore_label))
    settings = {"batch_dice": batch_dice, "smooth": 1e-5, "do_bg": False, "ddp": False}
    theirs = DC_and_CE_loss(settings, {}, ignore_label=ignore_label, dice_class=MemoryEfficientSoftDiceLoss)
    ours = criterion(batch_dice, ignore_label=ignore_label)
    torch.testing.assert_close(ours(logits, labels), theirs(logits, labels[:, None].long()) + 1)


def test_regions_give_nnunets_loss_plus_one():
    logits, labels = drawn(2, 3)
    regions = (Label(value=1, name="whole", region=(1, 2)), Label(value=2, name="core", region=(2,)))
    theirs = DC_and_BCE_loss({}, {"batch_dice": False, "smooth": 1e-5, "do_bg": True, "ddp": False})
    expected = theirs(logits, torch.stack([labels > 0, labels == 2], dim=1)) + 1
    torch.testing.assert_close(criterion(labels=regions)(logits, labels), expected)


def test_each_coarser_level_counts_half_and_the_coarsest_not_at_all():
    logits, labels = drawn(3, 3)
    coarse, loss = logits[..., ::2, ::2], criterion()
    expected = (2 * loss(logits, labels) + loss(coarse, labels[..., 1::2, 1::2])) / 3
    torch.testing.assert_close(loss([logits, coarse, coarse * torch.nan], labels), expected)


def test_a_patch_with_nothing_labelled_teaches_nothing():
    logits, labels = drawn(3, 3)
    criterion(ignore_label=9)(logits.requires_grad_(), torch.full_like(labels, 3)).backward()
    assert not logits.grad.any()
