"""SimpleITK's series reader, and its fastest compression."""

from pathlib import Path

import SimpleITK as sitk


def read_series(folder: Path) -> sitk.Image:
    return sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)))


def main(source: str, output: str) -> None:
    Path(output).mkdir()
    for folder in Path(source).iterdir():
        sitk.WriteImage(read_series(folder), f"{output}/{folder.name}.nii.gz", compressionLevel=1)
