"""The types of arrays. An annotation names an array's axes in order: `Annotated[Floats, "members states"]`.

A one-dimensional array whose name gives its axis, such as `times: Floats`, needs no more.
"""

from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, Union

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import jax

# NumPy's arrays, on the host.
Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Flags: TypeAlias = NDArray[np.bool_]
HostArray: TypeAlias = NDArray[Any]  # where the element type varies, as between counts and concentrations

# For code that runs on NumPy's arrays and on JAX's alike. JAX is named in quotes, since it is slow to import.
Array: TypeAlias = Union[HostArray, "jax.Array"]
SameArray = TypeVar("SameArray", HostArray, "jax.Array")  # for a function that returns the kind it was given
