"""Which features of lung nodules survive a change of radiologist: `python -m benchmarks.radiomics_raters OUT`.

The outlines are those of LIDC-IDRI's thoracic radiologists (Armato et al. 2011). They differ from scan to scan, so the
form is ICC(1,1). OUT/report.html is the result.
"""

import sys
from dataclasses import replace
from pathlib import Path

from benchmarks.measuring import DATA, NNSEG, run_measured
from nnseg.imaging.io import read_mask, write_mask

READERS = 4


def split_outlines(source: Path, folder: Path) -> list[Path]:
    """Turn each bit field into one mask for each bit. A nodule with more outlines than readers is left out."""
    sets = [folder / f"outline_{number + 1}" for number in range(READERS)]
    for path in sorted(source.glob("*.nii.gz")):
        field = read_mask(path)
        if field.labels.max() < 2**READERS:
            for bit, mask_set in enumerate(sets):
                if (labels := field.labels >> bit & 1).any():
                    write_mask(replace(field, labels=labels), mask_set / path.name)
    return sets


def main(output: Path) -> None:
    nodules = DATA / "lung_nodules"
    sets = split_outlines(nodules / "raters", output / "masks")
    cost = run_measured([*NNSEG, "radiomics", nodules / "cases.csv", *sets, "--icc-form", "1,1", "-o", output])
    print(f"{cost}: {output / 'report.html'}")
    print((output / "tables" / "radiomics-summary.csv").read_text())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
