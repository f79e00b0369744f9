"""This module finds which cluster holds some data, if any. Dask is imported only for data that is Dask's."""

from typing import Any

from orefold._cluster.mpi import RankParts, several_ranks
from orefold._cluster.parts import Part, Parts, is_for_dask
from orefold._errors import InputError


def parts_of(data: Any, y: Any = None, weights: Any = None) -> Parts | None:
    """Returns the parts of distributed data, or `None` if this process has all the rows."""
    if not is_for_dask(data):
        return RankParts(Part(data, y, weights)) if several_ranks() else None
    if several_ranks():
        raise InputError("Dask's workers hold this data, so it cannot also be one rank's. Leave out comm.")
    from orefold._cluster.dask_parts import DaskParts

    return DaskParts.of(data, y, weights)
