"""Radiomics beside PyRadiomics: `python -m benchmarks.radiomics [extraction|accuracy]`.

`extraction` uses synthetic lesions; `accuracy` and the last lines of `extraction` need the public data.
"""

import argparse
import logging
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.measuring import DATA, best_seconds
from benchmarks.synthetic import lesion
from nnseg.imaging.formats.itk import to_itk
from nnseg.imaging.io import read_image, read_mask
from nnseg.radiomics.extraction import extract_features
from nnseg.radiomics.options import FeatureOptions
from nnseg.radiomics.parameters import Parameters

SETTINGS = {
    "defaults": FeatureOptions(),
    "bin width 10": FeatureOptions(bin_width=10),
    "32 bins": FeatureOptions(bin_count=32),
    "resampled": FeatureOptions(resample_mm=(1,)),
    "normalised": FeatureOptions(normalize_scale=100),
    "resegmented": FeatureOptions(resegment=(-700, 900)),
    "2D": FeatureOptions(force_2d=True),
    "LoG": FeatureOptions(log_sigma_mm=(1, 3)),
    "wavelet": FeatureOptions(wavelet=True),
}


def peer_extractor(parameters: Parameters):
    import radiomics.featureextractor

    radiomics.setVerbosity(logging.CRITICAL)
    content = parameters.as_file()
    extractor = radiomics.featureextractor.RadiomicsFeatureExtractor(**content["setting"], additionalInfo=False)
    extractor.enabledImagetypes = content["imageType"]
    return extractor


def public_pairs(step: int) -> list[tuple[Path, Path]]:
    tests, nodules = DATA / "radiomics", DATA / "lung_nodules"
    pairs = [(tests / f"{name}_image.nrrd", tests / f"{name}_label.nrrd") for name in ("brain1", "breast1")]
    return pairs + [(nodules / "images" / mask.name, mask) for mask in sorted((nodules / "masks").iterdir())[::step]]


def extraction() -> None:
    cases = {
        f"{voxels:,} voxels, SD {spread} HU": lesion(voxels, 0, spread_hu=spread)
        for voxels in (4_000, 300_000)
        for spread in (40, 150)
    }
    if DATA.is_dir():
        image, mask = public_pairs(1)[0]
        cases["brain1, 4,137 voxels"] = read_image(image), read_mask(mask)
    runs = [(name, *case, Parameters()) for name, case in cases.items()]
    runs += [(f"4,000 voxels, {name}", *lesion(4_000, 0), SETTINGS[name].parameters()) for name in ("LoG", "wavelet")]
    for name, image, mask, parameters in runs:
        images = to_itk(image.voxels, image.grid), to_itk(mask.labels[None], mask.grid)
        peer, own = (
            partial(peer_extractor(parameters).execute, *images),
            partial(extract_features, image, mask, parameters),
        )
        # In turns, so that a slow spell of the machine meets both.
        rounds = 2 if np.count_nonzero(mask.labels) > 100_000 else 12
        theirs, ours = np.min([(best_seconds(peer, 1), best_seconds(own, 10)) for _ in range(rounds)], axis=0)
        print(f"{name}: nnseg {ours * 1e3:.2f} ms, PyRadiomics {theirs * 1e3:.1f} ms, {theirs / ours:.1f}x")


def accuracy(settings: list[str], step: int) -> None:
    for name in settings:
        parameters, worst, regions, blank = SETTINGS[name].parameters(), (0.0, ""), 0, 0
        extractor = peer_extractor(parameters)
        for image, mask in public_pairs(step):
            if parameters.setting.uses_spline and 2 in read_mask(mask).grid.shape:
                continue  # PyRadiomics' result differs from run to run there.
            try:
                theirs = extractor.execute(str(image), str(mask))
            except ValueError:  # It refuses a region that is a line or a point.
                continue
            ours, regions = extract_features(read_image(image), read_mask(mask), parameters), regions + 1
            blank += len(theirs.keys() & ours.undefined.keys())
            for feature in theirs.keys() - ours.undefined.keys():
                expected = float(np.real(theirs[feature]))
                # A value that is 0 but for rounding has no relative error.
                error = abs(ours.values[feature] - expected) / max(abs(expected), 1e-6)
                worst = max(worst, (error, f"{feature} of {image.name}"))
        print(f"{name}: {regions} regions, {blank} values blank, worst relative error {worst[0]:.1e} ({worst[1]})")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", default="extraction", choices=["extraction", "accuracy"])
    parser.add_argument("--settings", nargs="+", default=list(SETTINGS), choices=list(SETTINGS))
    parser.add_argument("--step", type=int, default=1, help="check the accuracy on every n-th nodule")
    given = parser.parse_args()
    if given.part == "accuracy":
        accuracy(given.settings, given.step)
    else:
        extraction()
