"""nnU-Net's choice of post-processing. It tries only the largest component."""

import shutil

from nnunetv2.postprocessing.remove_connected_components import determine_postprocessing


def main(predictions: str, references: str, output: str) -> None:
    shutil.copytree(predictions, output)  # It writes among the predictions.
    dataset = {"labels": {"background": 0, "tumour": 1}, "file_ending": ".nii.gz"}
    determine_postprocessing(output, references, {"image_reader_writer": "SimpleITKIO"}, dataset, num_processes=2)
