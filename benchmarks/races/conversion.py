"""`convert`."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.racing import OURS, THEIRS, Call, Race


def write_series(count: int, slices: int, folder: Path) -> None:
    from benchmarks.dicom import scanner_like, stored_values
    from tests.imaging.dicom.making import save_all

    voxels = stored_values(slices)
    for number in range(count):
        save_all(scanner_like(voxels), folder / "dicom" / f"patient{number}")


def converting() -> Iterator[Race]:
    for size, count, slices in (("small", 1, 20), ("large", 1, 300), ("tenfold", 10, 300)):
        yield Race(
            name=f"convert-{size}",
            size=size,
            work=f"{count} series of 512 × 512 × {slices}",
            make=partial(write_series, count, slices),
            line=f"convert dicom -o {OURS}",
            function=Call("nnseg.workflows.convert:convert", ("dicom", OURS)),
            peers={
                "dcm2niix": Call("benchmarks.peers.dcm2niix_series:main", ("dicom", THEIRS)),
                "SimpleITK": Call("benchmarks.peers.simpleitk_series:main", ("dicom", THEIRS)),
            },
        )
