"""The structures that a data set's masks mark."""

from typing import Annotated

from pydantic import Field, NonNegativeInt

from nnseg.runtime.limits import MAX_LABEL_VALUE
from nnseg.runtime.stored import Value


class Label(Value):
    """One output of the network. A region covers several of the user's numbers, and is written as `value`."""

    value: Annotated[int, Field(gt=0, le=MAX_LABEL_VALUE)]
    name: str
    region: tuple[NonNegativeInt, ...] = ()

    @property
    def covered(self) -> tuple[int, ...]:
        """The numbers in a mask that count as this label."""
        return self.region or (self.value,)
