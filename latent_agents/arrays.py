"""Names for the array types that every layer passes around."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]

Batch = dict[str, Array]
"""Named arrays that share their first axis, such as the observations of several envs."""
