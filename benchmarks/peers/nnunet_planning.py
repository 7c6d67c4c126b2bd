"""What `nnUNetv2_plan_and_preprocess --no_pp` does, in the folders that the race's environment names."""

import os

from nnunetv2.experiment_planning.plan_and_preprocess_api import extract_fingerprints, plan_experiments


def main() -> None:
    extract_fingerprints([1], num_processes=min(os.cpu_count(), 8))
    plan_experiments([1])
