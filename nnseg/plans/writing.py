"""Writing a project, whatever its task, so that a user's own folds are kept and a killed run leaves no false one."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from nnseg.datasets.cohorts import is_test
from nnseg.datasets.folds import Split
from nnseg.datasets.layouts import Dataset
from nnseg.plans.held_out import write_test_table
from nnseg.plans.inventory import Inventory
from nnseg.plans.planning import refusal
from nnseg.plans.project import FINGERPRINT_FILE, INVENTORY_FILE, PLAN_FILE, REPORT_FILE, SPLITS_FILE
from nnseg.plans.splits import Folds, checked_splits, hash_splits, read_splits, write_splits
from nnseg.runtime.errors import Failure, NnsegError, list_some
from nnseg.runtime.files import exclusive_folder
from nnseg.runtime.outputs import supersede
from nnseg.runtime.stored import Stored


def write_project(
    folder: Path,
    dataset: Dataset,
    inventory: Inventory,
    fingerprint: Stored,
    plan: Stored,
    *,
    own: Folds,
    caveats: Callable[[Sequence[Split]], Iterable[str]],
    write_page: Callable[[Path, Folds], None],
    failures: Sequence[Failure],
) -> Folds:
    """Return the folds that the project now has: `own`, or the user's, with the `caveats` that apply to them."""
    with exclusive_folder(folder):
        try:
            given = _given_folds(folder, inventory, own)
        except NnsegError as error:
            raise refusal(dataset, [str(error)], failures) from None
        folds = given or own
        folds = replace(folds, caveats=(*folds.caveats, *(caveats(folds.splits) if folds.splits else ())))
        if not (folder / INVENTORY_FILE).exists():
            supersede(folder, [folder / REPORT_FILE], because="nnseg plan did not write it")
        # The plan goes first and comes last. Older splits go before the inventory that knows them does, or they
        # would pass for the user's.
        (folder / PLAN_FILE).unlink(missing_ok=True)
        if not given:
            (folder / SPLITS_FILE).unlink(missing_ok=True)
        inventory.save(folder / INVENTORY_FILE)
        if not given:
            write_splits(folder / SPLITS_FILE, own.splits)
        write_test_table(folder, dataset, [case for case in dataset.found.cases if case.name in inventory.cases])
        fingerprint.save(folder / FINGERPRINT_FILE)
        write_page(folder / REPORT_FILE, folds)
        plan.save(folder / PLAN_FILE)
    return folds


def _given_folds(folder: Path, inventory: Inventory, own: Folds) -> Folds | None:
    """Return the user's folds, if the project holds any that nnseg did not write."""
    path = folder / SPLITS_FILE
    present = read_splits(path) if path.exists() else own.splits
    if hash_splits(present) in (inventory.own_splits, _earlier_splits(folder)):
        checked_splits(own.splits, inventory, Path(inventory.origin.absolute_path))
        return None
    splits = checked_splits(present, inventory, path)
    used = {name for split in splits for name in split.train + split.val}
    unused = [name for name, record in inventory.cases.items() if name not in used and not is_test(record.cohort)]
    caveats = (f"{path} leaves out {list_some(unused)}. Delete it and plan again for new folds.",) if unused else ()
    return Folds(splits, f"The folds are your own, from {path.name}, checked for leaks.", caveats)


def _earlier_splits(folder: Path) -> str:
    try:
        return Inventory.load(folder / INVENTORY_FILE).own_splits
    except NnsegError:
        return ""
