"""PyRadiomics' extraction. It has no ICC and no report."""

import logging
from pathlib import Path

import radiomics.featureextractor


def main(images: str, sets: list[str]) -> None:
    radiomics.setVerbosity(logging.ERROR)
    extractor = radiomics.featureextractor.RadiomicsFeatureExtractor(additionalInfo=False)
    for mask in (mask for folder in sets for mask in Path(folder).iterdir()):
        extractor.execute(str(Path(images, mask.name)), str(mask))
