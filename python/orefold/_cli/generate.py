from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from orefold._cli import options
from orefold._config import current_settings
from orefold._progress import progress_bar

_BATCH_VALUES = 1 << 22
_CENTRE_RANGE = 10

app = typer.Typer(help="Write synthetic data.", no_args_is_help=True, rich_markup_mode=None)


@app.command()
def blobs(
    rows: Annotated[int, typer.Option(min=1, metavar="N", help="The number of rows.")],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE", help="A .csv, .parquet or .npy file.")],
    columns: Annotated[int, typer.Option(min=1, max=1 << 18, metavar="N", help="They are named c1, c2...")] = 8,
    k: Annotated[int, typer.Option("-k", min=1, metavar="N", help="The number of blobs.")] = 8,
    seed: options.Seed = 0,
    quiet: options.Quiet = False,
) -> None:
    """Gaussian blobs of float32 with spread 1, around centres that are uniform between -10 and 10."""
    import numpy as np
    import pyarrow as pa

    from orefold._cli.output import check_destination, write_batches
    from orefold._text_files import numbered_names

    check_destination(output)
    current_settings().require_memory(12 * k * columns, "the centres")
    random = np.random.default_rng(seed)
    centres = random.uniform(-_CENTRE_RANGE, _CENTRE_RANGE, (columns, k)).astype(np.float32)
    schema = pa.schema([(name, pa.float32()) for name in numbered_names(columns)])

    def batches() -> Iterator[pa.RecordBatch]:
        step = _BATCH_VALUES // columns
        with progress_bar(current_settings().progress) as report:
            for first in range(0, rows, step):
                count = min(step, rows - first)
                values = random.standard_normal((columns, count), np.float32)
                values += centres[:, random.integers(k, size=count)]
                yield pa.record_batch(list(values), schema)
                if report:
                    report("Writing", first + count, rows)

    with options.running(None, None, "auto", quiet):
        write_batches(output, schema, rows, batches())
    options.note(f"Wrote {rows:,} rows of {columns} columns to {output}.", quiet)
