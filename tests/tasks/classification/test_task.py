from collections import Counter

import numpy as np
import pytest
import torch
from torch import nn

from nnseg.datasets.squares import Look
from nnseg.networks.compute import choose_compute
from nnseg.networks.team import Team
from nnseg.plans.classes.plan import ClassPlan
from nnseg.tasks.classification import settling
from nnseg.tasks.classification.recipes import CLASS_RECIPES, ClassRecipe
from nnseg.tasks.classification.settling import ClassSettings, Workload, settle
from nnseg.tasks.classification.task import ClassTask, Examples
from nnseg.tasks.classification.varying import vary

CPU = choose_compute("cpu", "fp32")
PLAIN = ClassRecipe(name="plain", batch_size=16, mirror="none")


def task(counts, *, balances, team=None):
    targets = np.repeat(range(len(counts)), counts)
    rows = np.arange(len(targets))
    return ClassTask(
        examples=Examples(np.zeros((len(rows), 1), np.float32), targets, [*map(str, rows)], rows, rows[:0]),
        recipe=PLAIN,
        class_count=len(counts),
        mirror_axes=(),
        balances=balances,
        seeds=(0,),
        compute=CPU,
        team=team or Team(),
    )


def test_each_pass_shows_every_picture_once_and_two_processes_split_each_batch():
    alone = task([14, 10], balances=False)
    assert set(Counter(name for step in range(3) for name in alone.read(step).cases).values()) == {2}
    halves = [task([14, 10], balances=False, team=Team(rank, 2)).read(1).cases for rank in (0, 1)]
    assert halves[0] + halves[1] == alone.read(1).cases


def test_rare_classes_are_drawn_more_often_but_the_true_shares_are_learnt():
    balanced, head = task([36, 4], balances=True), nn.Linear(1, 2)
    batches = [balanced.read(step) for step in range(3)]
    assert np.bincount(np.concatenate([batch.targets for batch in batches])).tolist() == [36, 12]
    head.bias.data = torch.tensor([0.9, 0.1]).log()
    sum(balanced.loss(head, batch) for batch in batches).backward()
    assert head.bias.grad.abs().max() < 1e-6


@pytest.mark.parametrize("axis", [0, 1])
def test_only_the_allowed_axis_is_mirrored(axis):
    picture = torch.arange(48.0).view(1, 1, 6, 8)
    varied = vary(picture.expand(20, -1, -1, -1), PLAIN, np.random.default_rng(0), mirror_axes=[axis]) * 255
    kinds = [
        [torch.allclose(each, form[0], atol=1e-3) for form in (picture, picture.flip(2 + axis))] for each in varied
    ]
    assert {tuple(kind) for kind in kinds} == {(True, False), (False, True)}


@pytest.mark.parametrize(
    ("recipe", "options", "expected"),
    [
        ("default", {"steps": 5}, ("fine-tune", 224, 5)),
        ("default", {"fold_budget_s": 3600}, ("fine-tune", 224, None)),
        ("default", {"fold_budget_s": 300}, ("fine-tune", 192, None)),
        ("default", {"fold_budget_s": 10}, ("frozen", 224, 400)),
        ("default", {"fold_budget_s": 1}, ("fine-tune", 64, None)),
        ("default", {"fold_budget_s": 10, "as_planned": True}, ("fine-tune", 224, None)),
        ("renal", {"fold_budget_s": 10}, ("fine-tune", 224, None)),
        ("brain", {}, ("fine-tune", 224, 150 * 320 // 32)),
    ],
)
def test_the_length_decides_the_method_and_the_size(monkeypatch, recipe, options, expected):
    monkeypatch.setattr(settling, "_time_step", lambda *_: 0.17)
    shared = {"network": "resnet18"}
    plan = ClassPlan(
        classes=("a", "b"), look=Look(size_px=224), method="fine-tune", mirror_axes=(), balances=False, **shared
    )
    settings = ClassSettings(configuration="2d", recipe=CLASS_RECIPES[recipe], inputs="", **shared, **options)
    setup = settle(plan, settings, CPU, Workload(training_count=320, picture_count=400, fold_count=1, team_size=1))
    assert (setup.method, setup.look.size_px, setup.steps) == expected
