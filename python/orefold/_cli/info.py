import json

import orefold
from orefold._cli import options


def info(as_json: options.AsJson = False) -> None:
    """Show the version, and the CPU and GPUs that Orefold would use."""
    facts = orefold.info()
    if as_json:
        print(json.dumps(facts))
        return
    print(f"Orefold {facts['version']}")
    print(f"CPU: {facts['threads']} threads, {facts['instruction_set']}")
    print(f"Memory limit: {facts['memory_limit'] / 1e9:.1f} GB")
    for index, gpu in enumerate(facts["gpus"]):
        print(
            f"cuda:{index}: {gpu['name']}, {gpu['memory'] / 1e9:.0f} GB, compute capability {gpu['compute_capability']}"
        )
    if facts["no_gpu_reason"]:
        print(f"GPU: none. {facts['no_gpu_reason']}")
