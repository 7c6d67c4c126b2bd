"""Small synthetic data sets, written with nibabel so that nnseg's own writers play no part."""

import csv
import json

import nibabel as nib
import numpy as np


def scan(seed, *, shape=(20, 18, 12), label=1):
    """Return a CT-like volume and its mask, in NIfTI's axis order."""
    voxels = np.random.default_rng(seed).normal(30, 20, shape).astype(np.int16)
    voxels[:3] = -1000
    mask = np.zeros(shape, np.uint16)
    mask[6 : 10 + seed % 4, 5:11, shape[2] // 3 : shape[2] // 3 + 4] = label
    voxels[mask > 0] += 90
    return voxels, mask


def save(path, voxels, spacing=(1.0, 1.0, 2.0), origin=(0, 0, 0)):
    path.parent.mkdir(parents=True, exist_ok=True)
    affine = np.diag([*spacing, 1.0])
    affine[:3, 3] = origin
    nib.save(nib.Nifti1Image(voxels, affine), path)


def add_case(folder, name, voxels, mask, **geometry):
    save(folder / "images" / f"{name}.nii.gz", voxels, **geometry)
    save(folder / "masks" / f"{name}.nii.gz", mask, **geometry)


def make_folder(folder, count=6, **options):
    for number in range(count):
        add_case(folder, f"c{number}", *scan(number, **options))
    return folder


def make_table(folder, **columns):
    """Write cases c0, c1, ... with these further columns, and return the table."""
    count = len(next(iter(columns.values())))
    make_folder(folder, count)
    with (folder / "table.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["case", "image", "mask", *columns])
        for number, cells in enumerate(zip(*columns.values(), strict=True)):
            writer.writerow([f"c{number}", f"images/c{number}.nii.gz", f"masks/c{number}.nii.gz", *cells])
    return folder / "table.csv"


def make_nnunet(folder, *, count=3, channels=("CT",), **declared):
    for number in range(count):
        voxels, mask = scan(number)
        for channel in range(len(channels)):
            save(folder / "imagesTr" / f"c{number}_{channel:04}.nii.gz", voxels * (channel + 1))
        save(folder / "labelsTr" / f"c{number}.nii.gz", mask)
    names = {"channel_names": dict(enumerate(channels)), "labels": {"background": 0, "tumour": 1}}
    (folder / "dataset.json").write_text(
        json.dumps(names | {"numTraining": count, "file_ending": ".nii.gz"} | declared)
    )
    return folder
