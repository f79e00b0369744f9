from typing import Any

from orefold import _core
from orefold._config import current_settings
from orefold._errors import DeviceError

VERSION = "0.1.0"


def info() -> dict[str, Any]:
    """Describe what Orefold would run on.

    The keys are `version`, `instruction_set`, `threads`, `memory_limit` (bytes), `gpus` (a list of dicts with `name`,
    `memory` and `compute_capability`) and `no_gpu_reason`, which is `None` if there is a GPU that runs Orefold's
    kernels. That GPU is opened to find out.
    """
    try:
        gpus, reason = _core.gpus(), None
    except DeviceError as error:
        gpus, reason = [], str(error)
    settings = current_settings()
    return {
        "version": VERSION,
        "instruction_set": _core.instruction_set(),
        "threads": settings.thread_count(),
        "memory_limit": settings.host_memory(),
        "gpus": [
            {"name": name, "memory": memory, "compute_capability": f"{capability // 10}.{capability % 10}"}
            for name, memory, capability in gpus
        ],
        "no_gpu_reason": reason,
    }
