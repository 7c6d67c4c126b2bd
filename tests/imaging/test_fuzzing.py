import os
import subprocess
import sys
from pathlib import Path

import imagecodecs
import nibabel as nib
import numpy as np
import pytest
import tifffile
from pydicom import uid

from nnseg.imaging.image import Image
from nnseg.imaging.io import write_image
from tests.imaging.dicom import making
from tests.imaging.dicom.making import compressed, noise, save, save_all, segmentation, slices, square
from tests.imaging.formats.test_picture import BINARY_MASKS, DISC, GREY, saved
from tests.imaging.test_io import AFFINE, GRID, VOXELS, save_mha, save_nifti, save_nrrd, save_segments

ROUNDS = os.environ.get("NNSEG_FUZZ_ROUNDS", "40")


def volume_files(folder):
    for ending in (".nii.gz", ".nrrd", ".mha"):
        write_image(Image(VOXELS[None] // 500, GRID), folder / f"packed{ending}")
    save_nifti(folder / "one.nii", VOXELS[:2, :3, :4], scl_slope=2)
    save_nifti(folder / "mask.nii", np.ones((2, 3, 4), np.float32), sform=None)
    nib.Nifti2Image(VOXELS[:2, :3, :4], AFFINE).to_filename(folder / "two.nii")
    save_nrrd(folder / "raw.nrrd", "spacings: 1 2 3", 'units: "mm" "mm" "mm"', voxels=VOXELS[:2, :3, :4])
    save_mha(folder / "raw.mha", "ElementSpacing = 1 2 3", "TransformMatrix = 1 0 0 0 1 0 0 0 1")
    save_segments(folder / "mask.seg.nrrd", np.eye(4, dtype=np.int16)[None, ..., None], [("a", 0, 1)])
    return list(folder.iterdir())


def pictures(folder):
    for ending in (".png", ".jpg", ".tif", ".bmp"):
        saved(folder / f"grey{ending}", GREY)
        if ending != ".jpg":
            saved(folder / f"mask{ending}", BINARY_MASKS["table"])
    saved(folder / "mask of red.png", BINARY_MASKS["on nothing"])
    imagecodecs.imwrite(folder / "deep.png", np.dstack([GREY.astype(np.uint16) * 200] * 3))
    tifffile.imwrite(folder / "tiles.tif", DISC, tile=(16, 16), compression="lzw")
    tifffile.imwrite(folder / "channels.tif", np.stack([GREY] * 2), ome=True, metadata={"axes": "CYX"})
    return list(folder.iterdir())


def series(folder):
    syntaxes = [*making.ENCODERS, uid.RLELossless, *uid.UncompressedTransferSyntaxes]
    tags = {"RescaleSlope": 1, "RescaleIntercept": -1024, "AcquisitionNumber": 1, "PixelPaddingValue": 0}
    paths = [
        save_all(compressed(slices(noise((3, 33, 32)) // 900, **tags), syntax), folder / syntax.keyword) / "002.dcm"
        for syntax in syntaxes
    ]
    return [*paths, save(making.enhanced(slices(noise((4, 3, 3))), range(4)), folder / "enhanced" / "all.dcm")]


def drawings(folder):
    scan, labels = slices(noise((3, 12, 10))), noise((3, 12, 10)) > 1500
    save_all(scan, folder / "ct")
    contours = {(1, "a"): [(0, square(1, 7)), (0, square(3, 4)), (1, [(2, 2), (2, 6), (7, 4)])], (2, "b"): []}
    kinds = ("BINARY", "FRACTIONAL", "LABELMAP")
    return [
        save(making.structure_set(scan, contours), folder / "mask of contours.dcm"),
        *(save(segmentation(scan, labels, {1: "a"}, kind), folder / f"mask {kind}.dcm") for kind in kinds),
        save(segmentation(scan, labels, {1: "a"}), folder / "alone" / "mask.dcm"),
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on memory")
@pytest.mark.parametrize("make", [volume_files, pictures, series, drawings])
def test_a_damaged_file_is_read_or_refused_quickly_and_in_little_memory(make, tmp_path):
    command = [sys.executable, "-m", "tests.imaging.fuzzing", ROUNDS, *make(tmp_path)]
    root, environment = Path(__file__).parents[2], os.environ | {"MALLOC_ARENA_MAX": "1"}
    run = subprocess.run(command, cwd=root, env=environment, capture_output=True, errors="replace", timeout=900)
    assert "FAULT" not in run.stdout, run.stdout
    assert run.returncode == 0, run.stderr[-3000:]
