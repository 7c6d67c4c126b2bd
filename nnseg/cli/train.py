import time
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from nnseg.cli.terminal import exit_status, say, showing_progress
from nnseg.runtime.durations import parse_duration, spell_duration

_Several = Parameter(consume_multiple=True)
_Switch = Annotated[bool, Parameter(negative=())]


def train(
    project: Path,
    /,
    *,
    config: Annotated[list[str] | None, _Several] = None,
    network: Annotated[list[str] | None, _Several] = None,
    recipe: str = "default",
    fold: Annotated[list[int | Literal["all"]] | None, _Several, Parameter(show_choices=False)] = None,
    budget: str | None = None,
    steps: int | None = None,
    seed: int = 0,
    as_planned: _Switch = False,
    start_from: Path | None = None,
    encoder_weights: Path | None = None,
    patience: float | None = None,
    ensemble: _Switch = False,
    per: Literal["case", "lesion"] = "case",
    tensorboard: _Switch = False,
    overwrite: _Switch = False,
    device: str = "auto",
    precision: Literal["auto", "fp32"] = "auto",
) -> int:
    """Train a planned project.

    Each model ends scored on its validation cases, with tuned post-processing or calibration, and ranked among the
    project's models. After Ctrl-C or a crash, the same command resumes.

    Example: `nnseg train project/ --fold 0 --budget 10m`

    Parameters
    ----------
    project
        The folder that `nnseg plan` wrote.
    config
        One or more of 2d, 3d_fullres, 3d_lowres and 3d_cascade_fullres. By default 3d_fullres, or 2d for pictures.
    network
        One or more of unet, resenc, umamba-bot, umamba-enc and umamba-twin; in 2D also unet++, unet3+, transunet,
        unet++-pretrained and transunet-pretrained. For classes: resnet18, 34, 50 or 101, densenet121 or 201, vgg16,
        vgg19 or vgg16-bn, each with -scratch for random weights, or tiny-scratch. By default the plan's.
    recipe
        default, nnunet (nnU-Net's own training), paper (Adam at 0.01) or covhuseg (Adam at 0.001 for 150 epochs).
        For classes: default, fine-tune, frozen, renal or brain.
    fold
        One or more folds, or `all` for one network trained on every case. By default every fold.
    budget
        The wall time of the whole command, such as 90s, 10m or 1h30m.
    steps
        The steps of each fold. With the same seed, the weights repeat exactly on one machine.
    seed
        Seeds the weights, the sampling and the augmentation.
    as_planned
        Keep the plan's patch, batch and width, however short the run.
    start_from
        Fine-tune this nnseg model, or nnU-Net results folder or checkpoint.
    encoder_weights
        timm's model.safetensors for a -pretrained network or a classifier, in place of its download.
    patience
        Wind down early when validation has not improved for this share of the run, such as 0.2.
    ensemble
        Also score the mean of the project's two best models, and rank it with them.
    per
        Tune the volume filter on the total volume of a case, or on each lesion.
    tensorboard
        Write TensorBoard logs under PROJECT/runs.
    overwrite
        Replace finished weights that were trained with other settings.
    device
        auto, cpu, cuda, cuda:N or mps.
    precision
        auto takes 16 bits where the device is fast with them.
    """
    start_s, budget_s = time.monotonic(), None if budget is None else parse_duration(budget)
    from nnseg.workflows.train import train

    with showing_progress() as on_progress:
        trained = train(
            project,
            configs=config or (),
            networks=network or (),
            recipe=recipe,
            folds=fold,
            budget_s=budget_s,
            steps=steps,
            seed=seed,
            as_planned=as_planned,
            start_from=start_from,
            encoder_weights=encoder_weights,
            patience=patience,
            ensemble=ensemble,
            per=per,
            tensorboard=tensorboard,
            overwrite=overwrite,
            device=device,
            precision=precision,
            spent_s=time.monotonic() - start_s,
            on_progress=on_progress,
        )
    for model in trained.models:
        length = f"{model.steps:,} steps for each fold, in {spell_duration(model.seconds)} of training"
        say(f"{model.name}: {length if model.steps else 'the mean of two models'}.")
        if model.validation_dice is not None:
            say(f"  Validation Dice {model.validation_dice:.4f}, over {model.validation_cases} case(s).")
        for note in model.notes:
            say(f"  {note}")
        say(f"  Wrote {model.folder}")
    return exit_status(done=len(trained.models), failures=trained.failures)
