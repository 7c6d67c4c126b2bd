"""Goes as soon as studies import from nnseg.tasks.model_run."""

from nnseg.tasks.model_run import FinishedWeightsError

__all__ = ["FinishedWeightsError"]
