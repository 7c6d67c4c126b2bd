import shlex
from pathlib import Path
from typing import Literal

from nnseg.cli.arguments import Output
from nnseg.cli.predict import Folds
from nnseg.cli.terminal import say


def export(model: Path, /, *, output: Output, to: Literal["nnunet"] = "nnunet", fold: Folds = None) -> int:
    """Write a model as an nnU-Net results folder.

    Example: `nnseg export project/ --to nnunet -o exported/`

    Parameters
    ----------
    model
        A project, for its best model, or one model's folder.
    output
        The results folder to write: a new one, or an earlier export.
    to
        The tool to export to. A U-Mamba model is written for the original U-Mamba, a fork of nnU-Net.
    fold
        The folds to write. By default every numbered fold, or else `all`.
    """
    from nnseg.workflows.export import export

    result = export(model, output, to=to, folds=fold)
    words = ["-m", str(result.folder), "-f", *map(str, result.folds), "-i", "SCANS", "-o", "MASKS"]
    say(f"Wrote {result.folder}, for {result.trainer}. To predict with it:")
    say(f"  nnUNetv2_predict_from_modelfolder {shlex.join(words)}")
    return 0
