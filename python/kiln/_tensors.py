"""NumPy arrays as the library's tensors, and back."""

import ctypes
import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from kiln._library import Error, named

# NumPy is imported where it is used, so that the kiln command starts without it.
if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike, DTypeLike, NDArray

_MAX_RANK = 16
# By the numbers of ONNX.
_TYPE_NAMES = {
    1: "float32", 2: "uint8", 3: "int8", 4: "uint16", 5: "int16", 6: "int32", 7: "int64", 9: "bool",
    10: "float16", 11: "float64", 12: "uint32", 13: "uint64", 16: "bfloat16", 17: "float8_e4m3fn",
    18: "float8_e4m3fnuz", 19: "float8_e5m2", 20: "float8_e5m2fnuz", 21: "uint4", 22: "int4",
    23: "float4_e2m1fn", 24: "float8_e8m0fnu", 25: "uint2", 26: "int2",
}  # fmt: skip
_TYPE_NUMBERS = {name: number for number, name in _TYPE_NAMES.items()}


@functools.cache
def _numpy_type(number: int) -> "np.dtype[Any]":
    import ml_dtypes
    import numpy as np

    return np.dtype(getattr(ml_dtypes, _TYPE_NAMES[number], _TYPE_NAMES[number]))


def type_number(dtype: "DTypeLike") -> int:
    import numpy as np

    name = np.dtype(dtype).name
    if name not in _TYPE_NUMBERS:
        raise Error(f"no tensor has elements of the type {name}")
    return _TYPE_NUMBERS[name]


@dataclass(frozen=True)
class TensorInfo:
    """An input, an output or a state. A size that each run chooses is shown at its greatest."""

    name: str
    dtype: "np.dtype[Any]"
    shape: tuple[int, ...]


class Tensor(ctypes.Structure):
    _fields_ = (
        ("dtype", ctypes.c_int),
        ("rank", ctypes.c_int),
        ("dims", ctypes.c_int64 * _MAX_RANK),
        ("data", ctypes.c_void_p),
    )

    def describe(self, name: str) -> TensorInfo:
        return TensorInfo(name, _numpy_type(self.dtype), tuple(self.dims[: self.rank]))

    def copy_out(self) -> "NDArray[Any]":
        import numpy as np

        array = np.empty(self.dims[: self.rank], _numpy_type(self.dtype))
        ctypes.memmove(array.ctypes.data, self.data, array.nbytes)
        return array


def borrow(value: "ArrayLike", dtype: "DTypeLike | None" = None) -> Tensor:
    """`dtype` is for numbers and lists, which have none of their own. An array is never cast."""
    import numpy as np

    array = np.asarray(value)
    if dtype is not None and isinstance(value, int | float | list | tuple):
        if array.dtype.kind == "f" and array.size and np.dtype(dtype).kind in "biu":
            raise Error(f"floats were given for a tensor of {np.dtype(dtype).name}")
        array = np.asarray(value, dtype)
    number = type_number(array.dtype)
    if array.ndim > _MAX_RANK:
        raise Error(f"a tensor has at most {_MAX_RANK} dimensions, not {array.ndim}")
    array = np.asarray(array, _numpy_type(number), order="C")
    tensor = Tensor(number, array.ndim, array.shape, array.ctypes.data)
    tensor.owner = array
    return tensor


def describe_all(function: str, *arguments: object) -> tuple[TensorInfo, ...]:
    return tuple(tensor.describe(name) for name, tensor in named(function, Tensor, *arguments))
