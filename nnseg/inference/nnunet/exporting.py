"""Writing a model as a results folder that nnU-Net, or the original U-Mamba, predicts with."""

import io
import pickle
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Final

import numpy as np
import torch

from nnseg.inference.card import ModelCard
from nnseg.inference.nnunet.importing import FINAL_CHECKPOINT, STEPS_NAME
from nnseg.inference.nnunet.settings import NETWORK_CLASSES, PROCESSING, UMAMBA_TRAINERS, USER_LABELS, layer_arguments
from nnseg.inference.stored_model import StoredModel
from nnseg.networks.weights import weights_of, with_aliases
from nnseg.plans.nnunet_format import NORMALISATIONS, PICTURE_READER
from nnseg.plans.plan import Configuration, DataPlan
from nnseg.postprocessing.steps import Steps
from nnseg.runtime.errors import NnsegError
from nnseg.runtime.files import exclusive_folder, write_bytes, write_json
from nnseg.runtime.stored import read_json

_PLANNER_NAME: Final = "nnseg"
_PLANS_NAME: Final = "plans.json"
_DATASET_NAME: Final = "dataset.json"


@dataclass(frozen=True, slots=True)
class Differences:
    """What nnU-Net will do otherwise than nnseg."""

    renumbered: Mapping[int, int]  # From the user's number to nnU-Net's, where they differ.
    dropped_steps: Steps


def write_results(stored: StoredModel, folder: Path) -> Differences:
    """Replace any earlier export. The plans go first and come last, since nothing reads a folder without them."""
    card, numbers = stored.card, _nnunet_numbers(stored.card.data)
    trainer, plans, dataset = trainer_name(card), _plans(card), _dataset(card.data, numbers)
    networks = stored.build_networks()
    _require_replaceable(folder, Path(stored.source))
    with exclusive_folder(folder):
        for path in (folder / _PLANS_NAME, folder / STEPS_NAME):
            path.unlink(missing_ok=True)
        for earlier in folder.glob("fold_*/"):
            shutil.rmtree(earlier)
        write_json(folder / _DATASET_NAME, dataset)
        for fold, network in zip(stored.folds, networks, strict=True):
            start = {"plans": plans, "configuration": card.configuration_name, "fold": fold, "dataset_json": dataset}
            checkpoint = {
                "network_weights": with_aliases(weights_of(network)),
                "trainer_name": trainer,
                "init_args": start,
                "inference_allowed_mirroring_axes": card.mirror_axes or None,
            }
            content = io.BytesIO()  # In a file, torch would turn a full disk into an error that hides its cause.
            torch.save(checkpoint, content)
            write_bytes(folder / f"fold_{fold}" / FINAL_CHECKPOINT, content.getvalue())
        if card.postprocessing.keep_largest:
            write_bytes(folder / STEPS_NAME, _pickled_steps(card, numbers))
        write_json(folder / _PLANS_NAME, plans)
    renumbered = {ours: theirs for ours, theirs in numbers.items() if ours != theirs}
    return Differences(renumbered, card.postprocessing.model_copy(update={"keep_largest": False}))


def _require_replaceable(folder: Path, model: Path) -> None:
    def files() -> Iterator[Path]:
        return (path for path in folder.rglob("[!.]*") if path.is_file())

    if not any(files()):
        return
    written = (_PLANS_NAME, _DATASET_NAME, STEPS_NAME, FINAL_CHECKPOINT)
    holds_model = model.resolve().is_relative_to(folder.resolve())
    if holds_model or not _is_export(folder) or any(path.name not in written for path in files()):
        raise NnsegError(f"{folder}: it holds files that the export would replace. Choose a new folder with -o.")


def _is_export(folder: Path) -> bool:
    """One that was stopped has no plans yet."""
    plans, dataset = (
        read_json(path, cure="Choose a new folder with -o.") if path.is_file() else None
        for path in (folder / _PLANS_NAME, folder / _DATASET_NAME)
    )
    if plans is None:
        return isinstance(dataset, dict) and USER_LABELS in dataset
    return isinstance(plans, dict) and plans.get("experiment_planner_used") == _PLANNER_NAME


def trainer_name(card: ModelCard) -> str:
    if card.has_first_stage or card.has_partner:
        raise NnsegError("A cascade or an ensemble is not one nnU-Net results folder. Export one of the other models.")
    if card.network in NETWORK_CLASSES:
        return "nnUNetTrainer" if card.mirror_axes else "nnUNetTrainerNoMirroring"
    for trainer, network in UMAMBA_TRAINERS.items():
        if network == card.network:
            return trainer
    raise NnsegError(f"Neither nnU-Net nor U-Mamba has the network {card.network}. Predict with nnseg instead.")


def _nnunet_numbers(data: DataPlan) -> dict[int, int]:
    """nnU-Net writes a label's position among the outputs, whatever number it is given."""
    values = [label.value for label in data.labels]
    if data.has_regions:
        values = sorted({*values, *(value for label in data.labels for value in label.covered)} - {0})
    return {value: position for position, value in enumerate(values, start=1)}


def _dataset(data: DataPlan, numbers: Mapping[int, int]) -> dict[str, Any]:
    labels: dict[str, Any] = {"background": 0}
    for label in data.labels:
        name = label.name
        while name in labels or name == "ignore":  # nnU-Net lists labels by name, and gives that one a meaning.
            name += f" ({label.value})"
        labels[name] = [numbers.get(value, 0) for value in label.covered] if data.has_regions else numbers[label.value]
    order = {"regions_class_order": [numbers[label.value] for label in data.labels]} if data.has_regions else {}
    return {
        "channel_names": {str(index): channel.name for index, channel in enumerate(data.channels)},
        "labels": labels,
        **order,
        "file_ending": ".png" if data.pictures else ".nii.gz",
        USER_LABELS: {str(theirs): ours for ours, theirs in numbers.items()},
    }


def _plans(card: ModelCard) -> dict[str, Any]:
    data, configuration = card.data, card.configuration
    schemes = {ours: theirs for theirs, ours in NORMALISATIONS.items()}
    settings = {
        "data_identifier": f"nnUNetPlans_{card.configuration_name}",
        "batch_size": configuration.batch_size,
        "patch_size": configuration.patch_size,
        "median_image_size_in_voxels": configuration.median_shape,
        "spacing": configuration.spacing_mm,
        "normalization_schemes": [schemes[channel.normalisation] for channel in data.channels],
        "use_mask_for_norm": [channel.masked for channel in data.channels],
        "batch_dice": configuration.batch_dice,
        **PROCESSING,
        **(_architecture(card) if card.network in NETWORK_CLASSES else _old_architecture(configuration)),
    }
    volume_reader = "NibabelIOWithReorient" if data.orientation == "ras" else "SimpleITKIO"
    return {
        "dataset_name": "Dataset001_nnseg",
        "plans_name": "nnUNetPlans",
        "image_reader_writer": PICTURE_READER if data.pictures else volume_reader,
        "transpose_forward": data.transpose,
        "transpose_backward": np.argsort(data.transpose).tolist(),
        "configurations": {card.configuration_name: settings},
        "experiment_planner_used": _PLANNER_NAME,
        "label_manager": "LabelManager",
        "foreground_intensity_properties_per_channel": {
            str(index): channel.foreground.model_dump() for index, channel in enumerate(data.channels)
        },
    }


def _architecture(card: ModelCard) -> dict[str, Any]:
    shape = card.configuration.architecture
    arguments = {
        "n_stages": len(shape.features),
        "features_per_stage": shape.features,
        "kernel_sizes": shape.kernels,
        "strides": shape.strides,
        "n_blocks_per_stage" if card.network == "resenc" else "n_conv_per_stage": shape.encoder_depths,
        "n_conv_per_stage_decoder": shape.decoder_depths,
        **layer_arguments(len(card.configuration.patch_size)),
    }
    return {
        "architecture": {
            "network_class_name": f"dynamic_network_architectures.architectures.unet.{NETWORK_CLASSES[card.network]}",
            "arch_kwargs": arguments,
            "_kw_requires_import": ["conv_op", "norm_op", "dropout_op", "nonlin"],
        }
    }


def _old_architecture(configuration: Configuration) -> dict[str, Any]:
    """U-Mamba is a fork of nnU-Net 2.1, and reads only its plans."""
    shape = configuration.architecture
    base, most = shape.features[0], max(shape.features)
    if any(width != min(base * 2**stage, most) for stage, width in enumerate(shape.features)):
        raise NnsegError(f"U-Mamba's plans cannot give the widths {shape.features}. Predict with nnseg instead.")
    return {
        "UNet_class_name": NETWORK_CLASSES["unet"],
        "UNet_base_num_features": base,
        "unet_max_num_features": most,
        "n_conv_per_stage_encoder": shape.encoder_depths,
        "n_conv_per_stage_decoder": shape.decoder_depths,
        "num_pool_per_axis": (np.array(shape.strides) > 1).sum(axis=0).tolist(),
        "pool_op_kernel_sizes": shape.strides,
        "conv_kernel_sizes": shape.kernels,
    }


def _pickled_steps(card: ModelCard, numbers: Mapping[int, int]) -> bytes:
    from nnunetv2.postprocessing import remove_connected_components  # Slow to import.

    groups = card.postprocessing.keep_largest
    groups = tuple((label.value,) for label in card.data.labels) if isinstance(groups, bool) else groups
    arguments = [{"labels_or_regions": [numbers[value] for value in group if value in numbers]} for group in groups]
    function = remove_connected_components.remove_all_but_largest_component_from_segmentation
    return pickle.dumps(([function] * len(arguments), arguments))
