"""The only code that runs nnunetv2's planner: a script for a process of its own, started by `planner.py`.

It reads one line of JSON for each data set, and answers with one line that holds the plans.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any

_NAME = "Dataset001_nnseg"


def main(root: Path) -> None:
    answers, sys.stdout = sys.stdout, sys.stderr  # The planner prints.
    os.environ.update({f"nnUNet_{name}": str(root / name) for name in ("raw", "preprocessed", "results")})
    # Imported before the first request arrives. This module brings the default planner too.
    from nnunetv2.experiment_planning.experiment_planners.residual_unets import residual_encoder_unet_planners

    for line in sys.stdin:
        request = json.loads(line)
        planner_class = _without_files(getattr(residual_encoder_unet_planners, request["planner"]))
        answers.write(json.dumps(_plans(planner_class, request, root)) + "\n")
        answers.flush()


def _without_files(planner_class: Any) -> Any:
    from nnunetv2.utilities.json_export import recursive_fix_for_json_export

    class Planner(planner_class):
        def determine_reader_writer(self) -> type:
            return type("NibabelIOWithReorient", (), {})  # The reader that, like nnseg, turns scans to RAS.

        def save_plans(self, plans: dict[str, Any]) -> None:
            recursive_fix_for_json_export(plans)

    return Planner


def _plans(planner_class: Any, request: dict[str, Any], root: Path) -> object:
    import torch

    for folder, name, content in (
        ("raw", "dataset.json", request["dataset"] | {"dataset": {}}),
        ("preprocessed", "dataset_fingerprint.json", request["fingerprint"]),
    ):
        (root / folder / _NAME).mkdir(parents=True, exist_ok=True)
        (root / folder / _NAME / name).write_text(json.dumps(content))
    # The planner builds networks only to count their features, so their weights need not exist.
    with torch.device("meta"):
        return planner_class(_NAME, request["gpu_memory_gb"]).plan_experiment()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
