import json
from pathlib import Path
from typing import Annotated

import typer

import orefold
from orefold._cli import options

ModelFile = Annotated[Path | None, typer.Argument(metavar="[MODEL]", help="A file that --model wrote.")]


def info(model_file: ModelFile = None, as_json: options.AsJson = False) -> None:
    """Show the version, CPU and GPUs, or what a saved model holds."""
    if model_file is None:
        _show_machine(as_json)
        return
    from orefold._cli.model_summary import model_facts, show_model

    model = orefold.load(model_file)
    if as_json:
        print(json.dumps(model_facts(model)))
    else:
        show_model(model)


def _show_machine(as_json: bool) -> None:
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
