from pathlib import Path
from typing import Annotated

import typer

import orefold
from orefold._cli import options


def predict(
    model_file: Annotated[Path, typer.Argument(metavar="MODEL", help="A file that --model wrote.")],
    files: options.Files,
    output: options.LabelsFile = None,
    columns: options.Columns = None,
    exclude: options.Exclude = None,
    delimiter: options.Delimiter = None,
    header: options.Header = None,
    names: options.Names = None,
    types: options.Types = None,
    device: options.Device = "auto",
    threads: options.Threads = None,
    memory_limit: options.MemoryLimit = None,
    technique: options.Technique = "auto",
    as_json: options.AsJson = False,
    quiet: options.Quiet = False,
) -> None:
    """Apply a saved model to files, giving one result for each row, in order.

    The model's columns are found by name, and the others are left alone. The result is CSV on standard output, unless
    -o or --json says otherwise.
    """
    import pyarrow as pa

    from orefold._cli import output as results

    results.check_destination(output)
    model = orefold.load(model_file).set_params(device=device)
    with options.running(threads, memory_limit, technique, quiet):
        source = options.open_files(files, columns, exclude, delimiter, header, names, types, quiet)
        table = pa.table({"cluster": model.predict(source)})
    if output:
        results.write_table(output, table)
        options.note(f"Wrote {table.num_rows:,} rows to {output}.", quiet)
    if as_json or not output:
        results.print_table(table, as_json)
