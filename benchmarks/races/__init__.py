"""The rows of the table. A race imports torch only while it makes its inputs."""

from benchmarks.races import conversion, learning, masks, prediction, tables
from benchmarks.racing import Race


def all_races(device: str) -> list[Race]:
    return [
        Race(name="help", size="small", work="`nnseg --help`", line="--help"),
        Race(name="help-train", size="small", work="`nnseg train --help`", line="train --help"),
        Race(name="doctor", size="small", work="`nnseg doctor`", line="doctor"),
        *conversion.converting(),
        *learning.planning(),
        *learning.training(device),
        *prediction.predicting(device),
        *prediction.exporting(),
        *masks.tuning(),
        *masks.postprocessing(),
        *masks.evaluating(),
        *tables.comparing(),
        *tables.radiomics(),
        *learning.studies(device),
    ]
