"""What nnU-Net's and the Decathlon's `dataset.json` say about channels and labels."""

from collections.abc import Mapping
from typing import Any, Final

from nnseg.datasets.labels import Label
from nnseg.runtime.errors import NnsegError
from nnseg.runtime.limits import require_labels_within_limit

_IGNORE: Final = "ignore"


def declared_channels(dataset: Mapping[str, Any], what: object) -> tuple[str, ...]:
    names = dataset.get("channel_names", dataset.get("modality", {}))
    if isinstance(names, str | list):
        return (names,) if isinstance(names, str) else tuple(map(str, names))
    if not isinstance(names, dict) or not all(key.isdecimal() for key in names):
        raise NnsegError(f'{what}: its channels are not numbered. Write them as "channel_names": {{"0": "CT"}}.')
    return tuple(str(names[key]) for key in sorted(names, key=int))


def declared_labels(dataset: Mapping[str, Any], what: object) -> tuple[Label, ...]:
    """Return the labels by rising number, or the regions in the order in which they are painted.

    >>> [(label.value, label.name) for label in declared_labels({"labels": {"0": "background", "1": "liver"}}, "")]
    [(1, 'liver')]
    """
    try:
        numbers = _numbers_by_name(dataset.get("labels", {}))
        require_labels_within_limit(len(numbers), what)
        if all(len(values) == 1 for _, values in numbers):
            names = {values[0]: name for name, values in reversed(numbers)}
            return tuple(Label(value=value, name=names[value]) for value in sorted(names))
        order = dataset.get("regions_class_order") or ()
        if len(order) != len(numbers):
            raise NnsegError(
                f"{what}: it has {len(numbers)} regions, but regions_class_order has {len(order)} numbers. "
                "Give there, for each region in turn, the number to write for it."
            )
        return tuple(
            Label(value=value, name=name, region=values) for value, (name, values) in zip(order, numbers, strict=True)
        )
    except (AttributeError, OverflowError, TypeError, ValueError):
        raise NnsegError(
            f'{what}: its labels are not names with whole numbers. Write them as {{"background": 0, "liver": 1}}.'
        ) from None


def declared_ignore_label(dataset: Mapping[str, Any], what: object) -> int | None:
    """Return the number that marks the voxels that nobody labelled, which nnU-Net calls `ignore`."""
    labels = dataset.get("labels")
    number = labels.get(_IGNORE) if isinstance(labels, dict) else None
    if number is not None and not (str(number).isdecimal() and int(number) > 0):
        raise NnsegError(f"{what}: its label 'ignore' is {number}. Give it one whole number above 0.")
    return None if number is None else int(number)


def _whole(number: Any) -> int:
    if not float(number).is_integer():
        raise ValueError(number)
    return int(number)


def _numbers_by_name(labels: Mapping[str, Any]) -> list[tuple[str, tuple[int, ...]]]:
    if all(key.isdecimal() and isinstance(value, str) and not value.isdecimal() for key, value in labels.items()):
        pairs = [(name, number) for number, name in labels.items()]
    else:
        pairs = [(name, number) for name, number in labels.items() if name != _IGNORE]
    numbers = [(name, tuple(map(_whole, value if isinstance(value, list) else [value]))) for name, value in pairs]
    return [(name, values) for name, values in numbers if any(values)]
