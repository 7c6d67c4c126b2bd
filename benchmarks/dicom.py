"""DICOM beside SimpleITK, pydicom and highdicom, on synthetic series and the public contours."""

import argparse
import shutil
import tempfile
from pathlib import Path

import highdicom as hd
import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom import uid
from scipy import ndimage

from benchmarks.measuring import DATA, best_seconds
from benchmarks.peers.simpleitk_series import read_series
from nnseg.datasets.finding import find_images
from nnseg.imaging.dicom.writing import write_rtstruct, write_seg
from nnseg.imaging.image import Mask
from nnseg.imaging.opening import open_images, open_mask
from tests.imaging.dicom import making

SLICE_COUNT, SERIES_COUNT, SERIES_LENGTH = 500, 100, 200


def scanner_like(voxels: np.ndarray) -> list[pydicom.Dataset]:
    """Return a CT series with about 110 elements in each header, as scanners write."""
    series = making.slices(voxels, BitsStored=12, HighBit=11, RescaleSlope=1, RescaleIntercept=-1024)
    for each in series:
        block = each.private_block(0x0019, "Synthetic", create=True)
        for element in range(78):
            block.add_new(element, "DS", "1.25")
    return series


def stored_values(count: int) -> np.ndarray:
    """Return slices of 512 x 512: smooth tissue, with a scanner's noise."""
    random = np.random.default_rng(0)
    planes = (ndimage.zoom(plane, 16, order=1) for plane in random.normal(1000, 300, (count, 32, 32)))
    return np.stack([(plane + random.normal(0, 10, plane.shape)).clip(0, 4095).astype(np.uint16) for plane in planes])


def prepare(folder: Path) -> None:
    voxels = stored_values(SLICE_COUNT)
    making.save_all(scanner_like(voxels), folder / "plain")
    making.save_all(making.compressed(scanner_like(voxels[:100]), uid.JPEGLosslessSV1), folder / "jpeg")
    template = scanner_like(voxels[:SERIES_LENGTH, :16, :16])
    files = [path.read_bytes() for path in making.save_all(template, folder / "template").iterdir()]
    series_uid = template[0].SeriesInstanceUID.encode()
    for number in range(SERIES_COUNT):
        series = folder / "tree" / f"patient{number}" / "study" / "series"
        series.mkdir(parents=True)
        for index, content in enumerate(files):
            (series / f"IM{index}").write_bytes(content.replace(series_uid, series_uid[:-3] + b"%03d" % number))


def simpleitk_series(folder: Path) -> np.ndarray:
    return sitk.GetArrayFromImage(read_series(folder))


def time_reading(folder: Path) -> None:
    for name, title in (("plain", "500 slices of 512 x 512"), ("jpeg", "100 lossless JPEG slices")):
        path = folder / name
        assert np.array_equal(open_images(path)[0].read_image().voxels[0], simpleitk_series(path))
        ours = best_seconds(lambda path=path: open_images(path)[0].read_image())
        theirs = best_seconds(lambda path=path: simpleitk_series(path))
        print(f"read {title}: nnseg {ours:.2f} s, SimpleITK {theirs:.2f} s")


def time_scanning(folder: Path) -> None:
    tree = folder / "tree"
    ours = best_seconds(lambda: find_images(tree), repeats=1)
    folders = [str(path) for path in tree.glob("*/study/series")]
    theirs = best_seconds(lambda: list(map(sitk.ImageSeriesReader.GetGDCMSeriesFileNames, folders)), repeats=1)
    print(f"scan {SERIES_COUNT * SERIES_LENGTH:,} files: nnseg {ours:.1f} s, SimpleITK {theirs:.1f} s")


def time_masks(folder: Path) -> None:
    (source,) = open_images(folder / "plain")
    grid = source.read_image().grid
    labels = np.zeros(grid.shape, np.uint8)
    ball = np.linalg.norm(np.indices((90, 90, 90)) - 44.5, axis=0) < 45
    for label in range(1, 11):
        labels[40 * label :, 40 * label :, 100 * (label % 4) :][:90, :90, :90][ball] = label
    for kind, write in (("SEG", write_seg), ("RTSTRUCT", write_rtstruct)):
        path = folder / f"{kind}.dcm"
        writing = best_seconds(lambda write=write, path=path: write(Mask(labels, grid), source, path), repeats=2)
        reading = best_seconds(lambda path=path: open_mask(path).read_mask(grid), repeats=2)
        assert np.array_equal(open_mask(path).read_mask(grid).labels, labels)
        print(f"{kind} of 10 labels on 500 slices: write {writing:.2f} s, read {reading:.2f} s")
    series = [pydicom.dcmread(path, stop_before_pixels=True) for path in source.files]
    names, path = {label: f"label {label}" for label in range(1, 11)}, folder / "highdicom.dcm"
    writing = best_seconds(lambda: making.segmentation(series, labels, names).save_as(path), repeats=1)
    reading = best_seconds(lambda: hd.seg.segread(path).get_volume(combine_segments=True), repeats=1)
    print(f"highdicom's SEG of the same: write {writing:.2f} s, read {reading:.2f} s")


def score_contours(folder: Path) -> None:
    for kind in ("CT", "MR_T1", "PET") if DATA.is_dir() else ():
        case = DATA / "dicom" / "rtstruct" / "STS_002"
        ours = open_mask(case / kind / "mask", image=open_images(case / kind / "image")[0]).read_mask()
        theirs = open_mask(case.with_name("STS_002_expected") / f"{kind}_mask.nii.gz").read_mask(ours.grid).labels
        print(
            f"Dice to IBSI's {kind} mask: {2 * (ours.labels & theirs).sum() / (ours.labels.sum() + theirs.sum()):.4f}"
        )


PARTS = {"reading": time_reading, "scanning": time_scanning, "masks": time_masks, "contours": score_contours}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="*", choices=PARTS, default=list(PARTS))
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the synthetic files between runs")
    arguments = parser.parse_args()
    folder = arguments.keep or Path(tempfile.mkdtemp())
    if not (folder / "tree").exists():
        prepare(folder)
    for part in arguments.parts:
        PARTS[part](folder)
    if not arguments.keep:
        shutil.rmtree(folder)


if __name__ == "__main__":
    main()
