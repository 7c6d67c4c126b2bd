"""What segmentation adds to a session: the model to start from, the kind of filter, and the cache of scans."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass

from nnseg.evaluation.lesions import Per
from nnseg.plans.plan import Configuration
from nnseg.plans.project import PlannedCase, Project
from nnseg.runtime.files import exclusive_folder
from nnseg.runtime.parallel import run_cases
from nnseg.tasks.segmentation.cache import CachedCase, cache_case, cache_key
from nnseg.tasks.segmentation.starting import StartingModel
from nnseg.tasks.session import Session


@dataclass(frozen=True, kw_only=True)
class SegmentationSession(Session[Project]):
    start: StartingModel | None = None
    per: Per = "case"

    def cache(self, names: Sequence[str], configuration: Configuration) -> dict[str, CachedCase]:
        """Prepare the cases that are not cached yet, and delete what an earlier plan left."""
        data, root = self.project.plan.data, self.project.folder / "cache"
        folder = root / cache_key(data, configuration)
        for other in root.glob("*"):
            if other != folder.parent and other.is_dir():
                shutil.rmtree(other, ignore_errors=True)

        def prepare(case: PlannedCase) -> CachedCase:
            return cache_case(case.case, folder / case.content_hash[:32], data, configuration)

        wanted = [self.cases[name] for name in names]
        with exclusive_folder(folder, wait=True):
            cached, failures = run_cases(prepare, wanted, stage="Preparing", on_progress=self.on_progress)
        self.failures.extend(failures)
        return {case.name: case for case in cached}
