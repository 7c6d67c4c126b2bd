"""What nnUNetv2_predict_from_modelfolder does, with its default workers."""

import os

import torch
from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor


def main(model: str, scans: str, output: str, device: str) -> None:
    torch.set_num_threads(os.cpu_count() if device == "cpu" else 1)
    predictor = nnUNetPredictor(device=torch.device(device), allow_tqdm=False)
    predictor.initialize_from_trained_model_folder(model, [0])
    predictor.predict_from_files(scans, output, num_processes_preprocessing=3, num_processes_segmentation_export=3)
