"""This module handles arrays of any library, on the host or on a GPU."""

import mmap
import sys
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orefold import _core
from orefold._config import current_settings
from orefold._errors import InputError, as_input_errors
from orefold._sources.names import numbered_names

_DLPACK_CUDA_DEVICES = (2, 13)  # These codes mean device memory and managed memory.


def is_on_gpu(array: Any) -> bool:
    if isinstance(array, pa.Array):  # pyarrow raises for the types that DLPack lacks.
        return False
    return hasattr(array, "__dlpack_device__") and array.__dlpack_device__()[0] in _DLPACK_CUDA_DEVICES


def detached(array: Any) -> Any:
    """Detaches a tensor that records gradients, which PyTorch refuses to share."""
    return array.detach() if getattr(array, "requires_grad", False) else array


def on_host(array: Any) -> Any:
    return _core.to_host(detached(array)) if is_on_gpu(array) else detached(array)


def doubles(values: Any) -> NDArray[np.float64]:
    with as_input_errors():
        return np.ascontiguousarray(on_host(values), np.float64)


def library_of(values: Any) -> Any:
    """Returns the module that makes such arrays, or `None`."""
    if hasattr(values, "__array_namespace__"):
        return values.__array_namespace__()
    libraries = (sys.modules.get(kind.__module__.partition(".")[0]) for kind in type(values).__mro__)
    return next((library for library in libraries if hasattr(library, "from_dlpack")), None)


def like_input(result: Any, values: Any) -> Any:
    """Wrap a result that is on the GPU in the array type of the input's library."""
    library = library_of(values) if is_on_gpu(result) else None
    return result if library is None else library.from_dlpack(result)


def is_readable_in_place(values: NDArray[Any]) -> bool:
    return values.dtype.kind != "O" and values.itemsize <= 8 and values.dtype.isnative and values.flags.aligned


def _shared_mapping(values: NDArray[Any]) -> mmap.mmap | _core.MappedResult | None:
    """Returns the mapping under an array, if its pages may be released. Those of a copy-on-write map would be lost."""
    while isinstance(values.base, np.ndarray):
        values = values.base
    base: Any = values.base
    is_shared = isinstance(values, np.memmap) and isinstance(base, mmap.mmap) and values.mode in ("r", "r+", "w+")
    return base if is_shared or isinstance(base, _core.MappedResult) else None


def is_mapped_file(values: Any) -> bool:
    """Returns whether a pass may release the array's pages behind it."""
    is_in_row_order = isinstance(values, np.ndarray) and values.strides[0] >= values.strides[-1] >= 0
    return is_in_row_order and _shared_mapping(values) is not None


def page_out(values: NDArray[Any]) -> None:
    """Releases the pages that have been touched, if the array lies in a file."""
    mapping = _shared_mapping(values)
    if isinstance(mapping, mmap.mmap):
        mapping.madvise(mmap.MADV_DONTNEED)
    elif mapping is not None:
        mapping.page_out()


def as_columns(values: Any) -> Any:
    """Views a vector as a matrix of one column, and leaves a matrix as it is."""
    values = values if hasattr(values, "__getitem__") else on_host(values)  # A bare DLPack exporter has no views.
    return values[:, None] if len(values.shape) == 1 else values


def require_unmasked(values: Any, name: str) -> None:
    if np.ma.isMaskedArray(values) and np.ma.is_masked(values):
        raise InputError(f"{name} has masked values. Fill them in, or leave out their rows.")


def as_matrix(data: Any) -> Any:
    """Check an array-like, and copy it only if the engine cannot read it in place."""
    is_plain = type(data) is np.ndarray and data.ndim == 2 and data.size > 0 and data.dtype.kind in "iuf"
    if is_plain and is_readable_in_place(data):
        return data
    from sklearn.utils import check_array  # The import takes a second, and a cube does without it.

    if is_on_gpu(data):
        if len(data.shape) != 2 or 0 in data.shape:
            raise InputError(f"The data must have rows and columns, but its shape is {tuple(data.shape)}.")
        return detached(data)
    require_unmasked(data, "The array")
    with as_input_errors():
        values = check_array(detached(data), dtype="numeric", ensure_all_finite=False, input_name="X")
    if values.dtype.kind not in "biufO":
        raise InputError(f"The data must be numbers, not {values.dtype}.")
    if is_readable_in_place(values):
        return values
    readable = values.dtype.kind != "O" and values.itemsize <= 8
    dtype = values.dtype.newbyteorder("=") if readable else np.dtype(np.float64)
    current_settings().require_memory(values.size * dtype.itemsize, "a converted copy of the array")
    with as_input_errors():
        return values.astype(dtype, order="C")


def wrong_weight_count(weights: NDArray[np.float64], rows: int | None) -> InputError:
    return InputError(f"sample_weight must have one entry for each of {rows} rows, but its shape is {weights.shape}.")


def columns_of_array(data: Any) -> Any:
    if isinstance(data, np.ndarray) and data.dtype.names:
        return {name: data[name] for name in data.dtype.names}
    if hasattr(data, "iloc") and data.ndim == 2 and not all(isinstance(name, str) for name in data.columns):
        return data.set_axis(numbered_names(data.shape[1]), axis=1)
    if not isinstance(data, np.ndarray) and not (hasattr(data, "shape") and hasattr(data, "__dlpack__")):
        return data
    if len(data.shape) != 2:
        raise InputError(f"An array must have rows and columns, but its shape is {tuple(data.shape)}.")
    return {name: data[:, position] for position, name in enumerate(numbered_names(data.shape[1]))}
