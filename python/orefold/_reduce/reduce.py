"""This module runs a per-row function over a dataset."""

import functools
import importlib.util
from collections.abc import Callable
from types import ModuleType
from typing import Any

from numpy.typing import NDArray

from orefold._cluster.mpi import all_gather, collective, several_ranks
from orefold._config import Devices
from orefold._errors import InputError, MissingExtra
from orefold._reduce.arguments import Arguments
from orefold._reduce.dataset import Dataset
from orefold._reduce.snapshots import snapshot_of


@functools.cache
def _compiler() -> ModuleType:
    if importlib.util.find_spec("numba") is None:
        raise MissingExtra("of.reduce needs Numba. Install it with: pip install 'orefold[jit]'")
    from orefold._reduce import compiler

    return compiler


@collective
def reduce(
    data: Any, function: Callable[..., Any], *arguments: Any, device: Devices | None = None, verbose: bool = False
) -> tuple[NDArray[Any], ...]:
    """Call `function(row, *arguments)` once for each row, in parallel and in any order, and return its groups.

    Numba compiles the function. Results have the same bits on any threads, device and cluster, unless it uses the
    platform's mathematics, such as `exp`, `log` or a fractional power.

    Parameters
    ----------
    data : dataset, array, table, path, scan or Dask collection
        These are the rows. Open them with `dataset` if there will be several calls.
    function : function
        It gets a read-only array of float64, which also has `row.number` and, for a table, `row.name` and
        `row["name"]`. It calls `update` on the groups, and its return value is ignored.
    *arguments : Count, Sum, Min, Max, array or number
        Each is a group to update, or a value to read. Other values or shapes need no new compilation.
    device : str or list of str, optional
        This is as for `dataset`, and only for data that is not one yet.
    verbose : bool, default=False
        Print on standard error how the threads of this process share each group, and why.

    Returns
    -------
    tuple of ndarray
        There is an array for each group, in their order, even if there is only one.

    Examples
    --------
    >>> def per_row(row, counts):
    ...     counts.update(int(row[0]))
    >>> reduce([[0], [2], [2]], per_row, Count(3))
    (array([1, 0, 2]),)
    """
    if not isinstance(data, Dataset):
        _compiler()  # Reading may take long, so a missing extra is reported first.
        with Dataset(data, device or "auto") as opened:
            return reduce(opened, function, *arguments, verbose=verbose)
    if device is not None:
        raise InputError("A dataset has its own device. Give device to of.dataset.")
    given = Arguments(arguments)
    if several_ranks() and len(set(all_gather(repr(given.groups)))) > 1:
        raise InputError("The ranks must all pass the same groups.")
    code = _compiler().portable_code(snapshot_of(function), data._columns, data._names, tuple(given.types))
    results = data._fold(code, given, verbose)
    return tuple([result.reshape(group.shape) for result, group in zip(results, given.groups, strict=True)])
