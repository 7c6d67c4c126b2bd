"""Small synthetic scans and models, and nnU-Net's own predictor as the oracle."""

import json
import warnings
from copy import deepcopy

import numpy as np
import torch
from scipy import ndimage

from nnseg.imaging.grid import Grid
from nnseg.imaging.image import Image
from nnseg.imaging.io import write_image
from nnseg.inference.card import CARD_NAME, ModelCard, save_fold
from nnseg.networks.catalogue import build_network
from nnseg.networks.weights import weights_of
from nnseg.plans.plan import Architecture, Channel, Configuration, DataPlan, Intensities, Label

FOREGROUND = {
    "mean": 60.0,
    "median": 60.0,
    "std": 50.0,
    "min": -200.0,
    "max": 400.0,
    "percentile_00_5": -100.0,
    "percentile_99_5": 250.0,
}


def smooth_scan(shape=(14, 27, 22), spacing_mm=(1.3, 0.9, 1.1), *, channels=1, seed=0):
    """Values from about 20 to 230, inside a border of zeros that is not a box."""
    noise = np.random.default_rng(seed).normal(size=(channels, *shape))
    field = ndimage.gaussian_filter(noise, (0, 1.5, 2, 2))
    voxels = (125 + 100 * field / np.abs(field).max()).astype(np.float32)
    voxels[:, :, :2] = voxels[..., -1] = voxels[:, :, :6, :5] = 0
    return Image(voxels, Grid.from_spacing(shape, spacing_mm=spacing_mm))


def body_scan(shape=(16, 30, 26), spacing_mm=(2.0, 1.5, 1.2), *, seed=0):
    """A CT of soft tissue in air, with a bright lesion off its centre."""
    z, y, x = (np.linspace(-1, 1, size).reshape(-1, *[1] * (2 - axis)) for axis, size in enumerate(shape))
    voxels = np.where(y**2 + x**2 < 0.8, 30.0, -1000.0) + np.random.default_rng(seed).normal(0, 8, shape)
    voxels[(z - 0.2) ** 2 + (y + 0.2) ** 2 + (x - 0.3) ** 2 < 0.2] += 170
    return Image(voxels[None].astype(np.float32), Grid.from_spacing(shape, spacing_mm=spacing_mm))


def small_card(*, axes=3, labels=(1, 2), normalisation="ct", channels=1, transpose=(0, 1, 2), **changes):
    channel = Channel(name="CT", normalisation=normalisation, foreground=Intensities(**FOREGROUND))
    labels = [each if isinstance(each, Label) else Label(value=each, name=f"part {each}") for each in labels]
    shape = Architecture(
        features=(4, 8),
        kernels=((3,) * axes,) * 2,
        strides=((1,) * axes, (2,) * axes),
        encoder_depths=(1, 1),
        decoder_depths=(1,),
    )
    patch = (8, 16, 12)[-axes:]
    configuration = Configuration(
        spacing_mm=(2.4, 1.7, 1.6)[-axes:],
        median_shape=patch,
        patch_size=patch,
        batch_size=2,
        batch_dice=True,
        architecture=shape,
    )
    data = DataPlan(channels=(channel,) * channels, labels=labels, transpose=transpose)
    fields = {"configuration_name": "3d_fullres" if axes == 3 else "2d", "network": "unet"} | changes
    return ModelCard(data=data, configuration=configuration, **fields)


def random_network(card, seed=0):
    torch.manual_seed(seed)
    counts = {"input_channels": len(card.data.channels), "output_count": card.data.output_count}
    return decisive(build_network(card.network, card.configuration, **counts))


def decisive(network):
    """Give every output its share of the voxels, and logits of a trained network's size."""
    for head in network.decoder.seg_layers:
        weight = head.weight.data - head.weight.data.mean(1, keepdim=True)
        head.weight.data = 20 * weight / weight.square().sum(1, keepdim=True).sqrt()
        head.bias.data.zero_()
    return network


def save_model(folder, card=None, *, folds=(0,), seed=0):
    card = card or small_card()
    card.save(folder / CARD_NAME)
    for position, fold in enumerate(folds):
        save_fold(folder, fold, weights_of(random_network(card, seed + position)))
    return folder


def write_channels(image, folder, case="a"):
    paths = [folder / f"{case}_{index:04}.nii.gz" for index in range(len(image.voxels))]
    for voxels, path in zip(image.voxels, paths, strict=True):
        write_image(Image(voxels[None], image.grid), path)
    return paths


def save_results(
    folder,
    *,
    patch=(8, 16, 12),
    spacing=(1.6, 1.2, 1.0),
    schemes=("ZScoreNormalization",),
    masked=False,
    transpose=(0, 1, 2),
    reader="SimpleITKIO",
    residual=False,
    old_format=False,
    dataset=None,
    mirror_axes=None,
    folds=(0,),
    features=(4, 8),
    depth=1,
):
    """Write a results folder whose networks nnU-Net itself builds, with random weights."""
    from nnunetv2.utilities.get_network_from_plans import get_network_from_plans
    from nnunetv2.utilities.plans_handling.plans_handler import PlansManager

    axes, stages = len(patch), len(features)
    settings = {
        "data_identifier": "test",
        "preprocessor_name": "DefaultPreprocessor",
        "batch_size": 2,
        "batch_dice": True,
        "patch_size": patch,
        "median_image_size_in_voxels": patch,
        "spacing": spacing,
        "normalization_schemes": schemes,
        "use_mask_for_norm": [masked] * len(schemes),
        "UNet_class_name": "PlainConvUNet",
        "UNet_base_num_features": features[0],
        "unet_max_num_features": features[-1],
        "n_conv_per_stage_encoder": [depth] * stages,
        "n_conv_per_stage_decoder": [depth] * (stages - 1),
        "num_pool_per_axis": [stages - 1] * axes,
        "pool_op_kernel_sizes": [[1] * axes] + [[2] * axes] * (stages - 1),
        "conv_kernel_sizes": [[3] * axes] * stages,
    }
    for kind, order in (("data", 3), ("seg", 1), ("probabilities", 1)):
        settings[f"resampling_fn_{kind}"] = "resample_data_or_seg_to_shape"
        arguments = {"is_seg": kind == "seg", "order": order, "order_z": 0, "force_separate_z": None}
        settings[f"resampling_fn_{kind}_kwargs"] = arguments
    name = "3d_fullres" if axes == 3 else "2d"
    plans = {
        "dataset_name": "Dataset001_Synthetic",
        "plans_name": "nnUNetPlans",
        "image_reader_writer": reader,
        "transpose_forward": transpose,
        "transpose_backward": np.argsort(transpose).tolist(),
        "label_manager": "LabelManager",
        "foreground_intensity_properties_per_channel": dict.fromkeys(map(str, range(len(schemes))), FOREGROUND),
        "configurations": {name: settings},
    }
    dataset = {
        "channel_names": {str(index): f"channel {index}" for index in range(len(schemes))},
        "labels": {"background": 0, "one": 1, "two": 2},
        "file_ending": ".nii.gz",
    } | (dataset or {})
    manager = PlansManager(deepcopy(plans))
    with warnings.catch_warnings(action="ignore"):
        upgraded = manager.get_configuration(name).configuration
    architecture = upgraded["architecture"]
    if residual:
        architecture["network_class_name"] = architecture["network_class_name"].replace("PlainConv", "ResidualEncoder")
        architecture["arch_kwargs"]["n_blocks_per_stage"] = architecture["arch_kwargs"].pop("n_conv_per_stage")
    if not old_format:
        plans["configurations"] = {"base": upgraded, name: {"inherits_from": "base"}}
    outputs = manager.get_label_manager(dataset).num_segmentation_heads
    for position, fold in enumerate(folds):
        torch.manual_seed(position)
        network = decisive(get_network_from_plans(*architecture.values(), len(schemes), outputs))
        checkpoint = {
            "network_weights": network.state_dict(),
            "trainer_name": "nnUNetTrainer",
            "init_args": {"configuration": name, "device": torch.device("cpu")},
            "inference_allowed_mirroring_axes": mirror_axes,
            "logging": {"losses": [np.float32(0.5)], "dice": [np.float64(0.25)], "steps": [np.int64(3)]},
        }
        (folder / f"fold_{fold}").mkdir(parents=True)
        torch.save(checkpoint, folder / f"fold_{fold}" / "checkpoint_final.pth")
    (folder / "plans.json").write_text(json.dumps(plans))
    (folder / "dataset.json").write_text(json.dumps(dataset))
    return folder


def nnunet_predicts(folder, paths, output):
    """Have nnU-Net write its mask to `output`, and return its probabilities."""
    from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor

    predictor = nnUNetPredictor(device=torch.device("cpu"), allow_tqdm=False)
    with warnings.catch_warnings(action="ignore"):
        predictor.initialize_from_trained_model_folder(str(folder), None)
        files = predictor.plans_manager.image_reader_writer_class()
        voxels, properties = files.read_images(list(map(str, paths)))
        labels, probabilities = predictor.predict_single_npy_array(voxels, properties, None, None, True)
    files.write_seg(labels, str(output), properties)
    return probabilities


def agreement(first, second):
    """The Dice of two label maps, all labels pooled."""
    return 2 * np.sum((first == second) & (first > 0)) / (np.count_nonzero(first) + np.count_nonzero(second))


def turned(image, order):
    return Image(np.ascontiguousarray(order.apply(image.voxels)), order.apply_to_grid(image.grid))
