"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from nnseg.imaging.options import ReadOptions

Output = Annotated[Path, Parameter(name=["--output", "-o"])]
Reading = Annotated[ReadOptions, Parameter(name="*", group="Reading", negative=(), consume_multiple=True)]
