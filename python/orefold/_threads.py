"""This module chooses the number of threads that a call takes if the user names none."""

import os
import sys

from orefold import _core


def _has_dask_set_the_limit() -> bool:
    """Returns whether `OMP_NUM_THREADS` is Dask's.

    Its nanny writes its workers' variables into its own process too, which for a local cluster is the user's.
    """
    if "distributed" not in sys.modules:
        return False
    variables = sys.modules["dask"].config.get("distributed.nanny.pre-spawn-environ", {})
    written = {name: str(value) for name, value in variables.items() if value is not None}
    has_all = all(name in os.environ for name in written)
    return has_all and "OMP_NUM_THREADS" in written and os.environ["OMP_NUM_THREADS"] == written["OMP_NUM_THREADS"]


def default_threads(ranks: _core.Ranks | None) -> int:
    """Returns the default number of threads.

    The engine heeds `OMP_NUM_THREADS`, but Dask's own value of it is ignored.
    """
    return _core.usable_cpus() if ranks is None and _has_dask_set_the_limit() else _core.default_threads(ranks)
