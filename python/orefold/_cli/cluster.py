"""This module implements --mpi and --scheduler."""

import importlib
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any, TextIO

import typer

import orefold
from orefold._cli.failures import REPORTED, status_of
from orefold._config import current_settings
from orefold._errors import InputError


def _imported(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except (ImportError, RuntimeError) as error:  # mpi4py raises RuntimeError without an MPI library.
        reason = str(error).partition("\n")[0]
        raise InputError(f"This needs {module}, which cannot be loaded: {reason}. Install orefold[{extra}].") from None


def own_stderr() -> TextIO | None:
    """Returns this process's standard error, even on the ranks that are otherwise silent."""
    ranks = current_settings().ranks
    return sys.__stderr__ if ranks and ranks.rank > 0 else sys.stderr


@contextmanager
def on_ranks() -> Iterator[None]:
    """Runs the whole command as one collective call. All ranks end with the same status, and only the first prints."""
    from orefold._cluster.mpi import together

    comm = _imported("mpi4py.MPI", "mpi").COMM_WORLD
    with ExitStack() as stack:
        if comm.rank > 0:
            nowhere = stack.enter_context(Path(os.devnull).open("w"))
            stack.enter_context(redirect_stdout(nowhere))
            stack.enter_context(redirect_stderr(nowhere))
        try:
            with orefold.config(comm=comm), together():
                yield
        except REPORTED as error:
            if comm.rank == 0:
                raise
            raise typer.Exit(status_of(error)) from None


@contextmanager
def on_workers(address: str) -> Iterator[None]:
    distributed = _imported("distributed", "dask")
    try:
        client = distributed.Client(address)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address!r}: {error}") from None
    with client:
        yield
