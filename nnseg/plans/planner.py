"""Asking nnunetv2's planner for spacing, patch, batch and topology.

It runs in another process, which keeps torch, its environment variables and its printing out of the caller's.
"""

import json
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Final

import numpy as np

from nnseg.datasets.labels import Label
from nnseg.plans.fingerprint import Fingerprint
from nnseg.plans.modality import Modality
from nnseg.plans.nnunet_format import configuration_from, data_plan_from
from nnseg.plans.plan import Configuration, Pictures, Plan
from nnseg.plans.presets import PRESETS, Preset
from nnseg.runtime.errors import NnsegError

CONFIGURATIONS: Final = ("3d_fullres", "3d_lowres", "3d_cascade_fullres", "2d")


@dataclass(frozen=True, slots=True)
class Planner:
    process: subprocess.Popen[bytes]
    log: Path

    def make_plan(
        self,
        fingerprint: Fingerprint,
        modalities: Sequence[Modality],
        labels: Sequence[Label],
        *,
        ignore_label: int | None = None,
        preset: Preset = PRESETS["default"],
        pictures: Pictures | None = None,
    ) -> Plan:
        # The planner only counts the labels, and users' names may repeat or be reserved.
        numbers = {"background": 0} | {f"label {number}": number for number in range(1, len(labels) + 1)}
        dataset = {
            "channel_names": {str(index): modality.kind for index, modality in enumerate(modalities)},
            "labels": numbers | ({"ignore": len(numbers)} if ignore_label else {}),
            "numTraining": len(fingerprint.spacings),
        }
        measured = fingerprint.model_dump() | {"spacings": _spacings_to_plan_by(fingerprint)}
        plans = self._ask({"dataset": dataset, "fingerprint": measured, **asdict(preset)})
        data = data_plan_from(plans, dataset)
        channels = tuple(
            channel.model_copy(update={"name": modality.channel})
            for channel, modality in zip(data.channels, modalities, strict=True)
        )
        own = {"channels": channels, "labels": tuple(labels), "ignore_label": ignore_label, "pictures": pictures}
        return Plan(
            data=data.model_copy(update=own | ({"orientation": "stored"} if pictures else {})),
            configurations=_configurations(plans),
            network=preset.network,
        )

    def _ask(self, request: object) -> Any:
        assert self.process.stdin and self.process.stdout
        with suppress(OSError):  # If the process has died, its log says why.
            self.process.stdin.write(json.dumps(request).encode() + b"\n")
            self.process.stdin.flush()
        if answer := self.process.stdout.readline():
            return json.loads(answer)
        cause = self.log.read_text(errors="replace").strip().rpartition("\n")[2] or "it was stopped"
        raise NnsegError(
            f"nnU-Net's planner failed ({cause}). Check that the scans' spacings and sizes are right, "
            "and that `pip check` finds nnunetv2 and torch in order."
        )


def _configurations(plans: Any) -> dict[str, Configuration]:
    offered = {name: configuration_from(plans, name) for name in CONFIGURATIONS if name in plans["configurations"]}
    usable = {name: each for name, each in offered.items() if each.architecture.decoder_depths}
    if not usable:
        raise NnsegError("The scans are too small for a U-Net, which needs 8 voxels across. Use larger crops.")
    return usable


def _spacings_to_plan_by(fingerprint: Fingerprint) -> list[list[float]]:
    """nnU-Net knows single slices by an enormous thickness, whichever way they lie."""
    spacings_mm = np.array(fingerprint.spacings)
    flat = np.flatnonzero(np.median(fingerprint.shapes_after_crop, axis=0) == 1)
    spacings_mm[:, flat[:1]] = 999 * spacings_mm.max()
    return spacings_mm.tolist()


@contextmanager
def start_planner() -> Iterator[Planner]:
    """Start it before reading the scans: it needs seconds to import torch."""
    with TemporaryDirectory(prefix="nnseg-plan-") as root, Path(root, "log").open("wb") as log:
        command = [sys.executable, "-P", str(Path(__file__).with_name("planner_script.py")), root]
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log)
        try:
            yield Planner(process, Path(log.name))
        finally:
            process.kill()  # Unloading torch would take longer than planning did.
            process.communicate()
