"""The types of arrays. An annotation names an array's axes in order: `Annotated[Floats, "members states"]`.

A one-dimensional array whose name gives its axis, such as `times: Floats`, needs no more.
"""

from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, Union

import numpy as np

if TYPE_CHECKING:
    import jax

# NumPy's arrays, on the host. These do not use `numpy.typing`, whose import takes milliseconds.
Floats: TypeAlias = np.ndarray[tuple[Any, ...], np.dtype[np.float64]]
Ints: TypeAlias = np.ndarray[tuple[Any, ...], np.dtype[np.int64]]
Flags: TypeAlias = np.ndarray[tuple[Any, ...], np.dtype[np.bool_]]
HostArray: TypeAlias = np.ndarray[tuple[Any, ...], np.dtype[Any]]  # where the element type varies

# For code that runs on NumPy's arrays and on JAX's alike. JAX is named in quotes, since it is slow to import.
Array: TypeAlias = Union[HostArray, "jax.Array"]
SameArray = TypeVar("SameArray", HostArray, "jax.Array")  # for a function that returns the kind it was given
