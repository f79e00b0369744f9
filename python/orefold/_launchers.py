"""This module reads the environment variables that MPI's launchers set."""

import os
from typing import Any

from orefold._errors import InputError

# The first that is set counts, so MPI's own launchers come before the schedulers within whose jobs they may run.
_SIZE_VARIABLES = (
    "OMPI_COMM_WORLD_SIZE",  # Open MPI sets it.
    "PMI_SIZE",  # MPICH, Intel MPI and Cray MPI set it.
    "MV2_COMM_WORLD_SIZE",  # MVAPICH sets it.
    "JSM_NAMESPACE_SIZE",  # jsrun sets it.
    "FLUX_JOB_SIZE",
    "SLURM_STEP_NUM_TASKS",  # srun sets it, whereas SLURM_NTASKS is also set for the lone process of a batch script.
)
# These launchers tell no size, but any rank above 0 shows that there are others.
_RANK_VARIABLES = ("PMIX_RANK", "PMI_RANK", "PMI_ID", "PALS_RANKID", "ALPS_APP_PE")


def sign_of_other_processes() -> str | None:
    numbers = {
        name: int(text) for name in _SIZE_VARIABLES + _RANK_VARIABLES if (text := os.getenv(name, "")).isdecimal()
    }
    for name, number in numbers.items():
        if name in _SIZE_VARIABLES:
            return f"{name}={number}" if number > 1 else None
        if number > 0:
            return f"{name}={number}"
    return None


def require_matching_launcher(mpi: Any) -> None:
    """Refuses the launcher of another MPI, under which each process is a world of one and would do the whole job."""
    if mpi.COMM_WORLD.size == 1 and (sign := sign_of_other_processes()):
        library = " ".join(mpi.Get_library_version().replace(",", "\n").partition("\n")[0].split())
        raise InputError(
            f"Several processes were launched ({sign}), but MPI sees this one alone, so each would do the whole job. "
            f"Use the launcher that belongs to the library that mpi4py has loaded ({library}); with srun, choose "
            "its --mpi. For a job of this process alone, leave out Orefold's --mpi or comm."
        )
