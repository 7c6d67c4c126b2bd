"""All CUDA tests and GPU benchmarks in under ten minutes, on synthetic data, with a log of each in one folder."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.measuring import run_measured

ROOT = Path(__file__).parents[1]
LIMIT_S = 570


def stages(device: str, work: Path, output: Path) -> dict[str, tuple[list[object], float]]:
    """Return each stage's arguments for Python, and its share of the time. The CPU only rehearses, at a tiny size."""
    # Only these files are collected, since the others import oracles that such a machine may lack.
    marked = sorted(path for path in (ROOT / "tests").rglob("test_*.py") if "mark.cuda" in path.read_text("utf-8"))
    tests = ["-m", "pytest", "-m", "cuda", "-q", "--durations", 5, *marked]
    races = ["-m", "benchmarks", "--device", device, "--output", output, "--runners"]
    if device == "cpu":
        return {
            "tests": (tests, 1),
            "umamba": (["-m", "benchmarks.umamba", "step"], 1),
            "prediction": ([*races, "function", "command", "peers", "--", "predict-small"], 1),
            "training": ([*races, "command", "--", "train-small"], 1),
        }
    chosen = ["predict-small", "predict-3mm", "predict-2d"]
    return {
        "tests": (tests, 3),
        "umamba": (["-m", "benchmarks.umamba"], 1),
        "prediction": ([*races, "function", "command", "peers", "--patience", 60, "--", *chosen], 4),
        "training": (["-m", "benchmarks.training", work, "step", device], 2),
    }


def run_stage(arguments: list[object], log: Path, work: Path, *, limit_s: float) -> str:
    environment = {"NNSEG_TEST_DATA": str(work / "no_public_data"), "PYTHONUNBUFFERED": "1"}
    with log.open("w") as file:
        try:
            cost = run_measured([sys.executable, *arguments], environment, folder=ROOT, patience_s=limit_s, log=file)
        except subprocess.CalledProcessError:
            return "FAILED"
    return f"{'STOPPED after' if cost.is_stopped else 'done in'} {cost.seconds:.0f} s"


def describe(device: str) -> str:
    import torch

    if device == "cpu":
        return "A rehearsal on the CPU: the CUDA tests skip, and no figure here is a GPU's."
    if not torch.cuda.is_available():
        sys.exit(f"There is no GPU that torch {torch.__version__} can use, so nothing was run. --device cpu rehearses.")
    return f"{torch.cuda.get_device_name()}, torch {torch.__version__}, {os.cpu_count()} cores."


def main() -> int:
    end = time.monotonic() + LIMIT_S
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("build/gpu"))
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    given = parser.parse_args()
    lines, output = [describe(given.device)], given.output.resolve()
    print(lines[0], flush=True)
    output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        left = stages(given.device, Path(scratch), output)
        for name in ("summary.txt", "results.json", "results.md", *(f"{stage}.log" for stage in left)):
            (output / name).unlink(missing_ok=True)
        for name, (arguments, share) in list(left.items()):
            # What one stage does not use goes to those after it.
            limit_s = (end - time.monotonic()) * share / sum(each for _, each in left.values())
            del left[name]
            lines.append(f"{name}: {run_stage(arguments, output / f'{name}.log', Path(scratch), limit_s=limit_s)}")
            print(lines[-1], flush=True)
            (output / "summary.txt").write_text("\n".join(lines) + "\n", encoding="utf-8")
    print(f"The logs and figures are in {output}.")
    return 0 if all(": done" in line for line in lines[1:]) else 1


if __name__ == "__main__":
    sys.exit(main())
