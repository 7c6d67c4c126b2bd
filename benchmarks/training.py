"""Training beside nnU-Net.

python -m benchmarks.training WORK step [DEVICE]
python -m benchmarks.training WORK preparing
python -m benchmarks.training WORK waiting [DATA [STEPS]]
python -m benchmarks.training WORK dice hippocampus|lung_nodules|small_targets|pet_like [OPTIONS OF nnseg train]
"""

import itertools
import os
import shutil
import statistics
import sys
import time
from functools import partial
from pathlib import Path
from unittest import mock

from benchmarks import hard_sets, nnunet_peer
from benchmarks.measuring import DATA, NNSEG, run_measured
from nnseg.runtime.parallel import core_count, map_ahead

SYNTHETIC = {
    "small_targets": hard_sets.write_small_targets,
    "few_small_targets": partial(hard_sets.write_small_targets, count=6),
    "pet_like": hard_sets.write_pet_like,
}
PREPARING = """
import sys
from nnseg.cli.app import run
run(["plan", sys.argv[1], "-o", sys.argv[2]])
from nnseg.plans.project import Project
from nnseg.runtime.parallel import run_cases
from nnseg.tasks.segmentation.cache import cache_case
project = Project.open(sys.argv[2])
data, size = project.plan.data, project.plan.configurations["3d_fullres"]
cache = lambda case: cache_case(case.case, project.folder / "cache" / case.name, data, size)
assert not run_cases(cache, project.read_cases(), stage="")[1]
"""


def dataset(work: Path, name: str) -> Path:
    public = {"hippocampus": DATA / "hippocampus", "lung_nodules": DATA / "lung_nodules" / "cases.csv"}
    if name in public:
        return public[name]
    folder = work / name / "data"
    return folder if folder.exists() else SYNTHETIC[name](folder)


def planned(work: Path, name: str) -> Path:
    project = work / name / "project"
    if not project.exists():
        run_measured([*NNSEG, "plan", dataset(work, name), "-o", project])
    return project


def nnunet_root(work: Path, name: str) -> Path:
    root = work / name / "nnunet"
    if not root.exists():
        nnunet_peer.lay_out(dataset(work, name), root, "MRI" if name == "hippocampus" else "CT")
    return root


def dice(work: Path, name: str, *options: str) -> tuple[float, float]:
    """Time the whole command on fold 0, with nothing cached. Return its seconds, and the Dice of its last model."""
    from nnseg.tasks.segmentation.records import ModelFolder, mean_dice

    project = planned(work, name)
    copy = project.with_name(f"run{'_'.join(options)}")
    shutil.rmtree(copy, ignore_errors=True)
    cost = run_measured([*NNSEG, "train", shutil.copytree(project, copy), "--fold", 0, *options])
    for folder in map(ModelFolder, sorted(path for path in (copy / "models").iterdir() if path.is_dir())):
        scores, record = folder.summary().dice, folder.finished_folds()[0]
        print(
            f"{name}, {folder.path.name}: Dice {mean_dice(scores):.4f} on {sum(map(bool, scores.values()))} cases, "
            f"{record.standing.step} steps, {cost}"
        )
    return cost.seconds, mean_dice(scores)


def waiting(work: Path, name: str = "small_targets", steps: str = "300") -> None:
    """The share of training that goes to waiting for patches: with the cache in memory, and with all of it on disk."""
    from nnseg.trainers import loop
    from nnseg.workflows.train import train

    project = shutil.copytree(planned(work, name), work / name / f"waiting{time.time_ns()}")
    for is_on_disk in (False, True):
        waits, steps_s = [], []
        with mock.patch.object(loop, "map_ahead", partial(_timed_batches, project, is_on_disk, waits, steps_s)):
            train(project, folds=["all"], steps=int(steps), overwrite=True, seed=int(is_on_disk))
        share = sum(waits[5:]) / (sum(waits[5:]) + sum(steps_s[5:]))
        print(f"{name}, {'on disk' if is_on_disk else 'in memory'}: {share:.1%} of {statistics.median(steps_s):.3f} s")


def _timed_batches(project, is_on_disk, waits, steps_s, read, steps):
    """Before each batch is read from disk, the system is told to forget every cached page of the scans."""
    files = [path.open("rb") for path in (project / "cache").rglob("*.npy")] if is_on_disk else []
    for file in files:
        os.fsync(file.fileno())

    def read_cold(step):
        for file in files:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        return read(step)

    asked = time.perf_counter()
    for batch in map_ahead(read_cold, steps):
        waits.append(time.perf_counter() - asked)
        yield batch
        steps_s.append(time.perf_counter() - asked - waits[-1])
        asked = time.perf_counter()


def preparing(work: Path) -> None:
    """Plan, and preprocess for 3d_fullres, from a cold process."""
    for name in ("hippocampus", "small_targets"):
        root, project = nnunet_root(work, name), work / name / "timed"
        shutil.rmtree(project, ignore_errors=True)
        ours = run_measured([sys.executable, "-c", PREPARING, root / "raw" / nnunet_peer.NAME, project])
        theirs = run_measured(nnunet_peer.planning_command(core_count()), nnunet_peer.environment(root))
        print(f"{name}: nnseg {ours}; nnU-Net {theirs}; {theirs.seconds / ours.seconds:.1f} times")


def step(work: Path, device: str = "cpu") -> None:
    """The planned network, patch and batch under each tool's default recipe, with reading and augmentation."""
    import torch

    from nnseg.workflows.train import train

    name, count = "hippocampus" if DATA.exists() else "few_small_targets", 7 if device == "cpu" else 50
    root, stamps = nnunet_root(work, name), []
    if not (root / "preprocessed").exists():
        run_measured(nnunet_peer.planning_command(core_count()), nnunet_peer.environment(root))
    project = shutil.copytree(planned(work, name), work / name / f"step{time.time_ns()}")
    options = {"folds": ["all"], "steps": count, "as_planned": True, "device": device}
    train(project, on_progress=lambda now: "step" in now.detail and stamps.append(time.perf_counter()), **options)
    ours = statistics.median(later - earlier for earlier, later in itertools.pairwise(stamps[1:]))
    trainer, reading, learning = nnunet_peer.started_trainer(root, device), [], []
    torch.set_num_threads(core_count())
    for _ in range(count):
        start = time.perf_counter()
        batch = next(trainer.dataloader_train)
        reading.append(time.perf_counter() - start)
        trainer.train_step(batch)
        learning.append(time.perf_counter() - start - reading[-1])
    bare, loading = statistics.median(learning[1:]), statistics.fmean(reading)
    print(f"{name}: nnseg {ours:.3f} s a step, with its data; nnU-Net {bare:.3f} s, and {loading:.3f} s for its data")
    print(f"{bare / ours:.2f} times its bare step, {(bare + loading) / ours:.2f} times with data")


if __name__ == "__main__":
    {"dice": dice, "preparing": preparing, "step": step, "waiting": waiting}[sys.argv[2]](
        Path(sys.argv[1]), *sys.argv[3:]
    )
