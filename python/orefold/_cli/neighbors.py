import dataclasses
import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

import orefold
from orefold._cli import options
from orefold._cli.groups import with_groups
from orefold._printable import counted

if TYPE_CHECKING:
    import pyarrow as pa

_BATCH_ROWS = 1 << 16
_TERMINAL_ROWS = 1 << 20  # A result with more rows is streamed, even to a terminal.

Queries = Annotated[
    list[str] | None, typer.Option(metavar="FILE", help="Rows to find neighbours for. By default, each row of FILE.")
]


@with_groups
def neighbors(
    files: options.Files,
    k: Annotated[int, typer.Option("-k", min=1, metavar="N", help="The number of neighbours for each query.")],
    queries: Queries = None,
    metric: options.Metric = "euclidean",
    output: options.ResultsFile = None,
    report: options.ReportFile = None,
    columns: options.Columns = None,
    exclude: options.Exclude = None,
    assignments: options.Assignments = None,
    device: options.Devices = "auto",
    *,
    encoding: options.EncodingOptions,
    inputs: options.InputOptions,
    running: options.RunOptions,
) -> None:
    """Find the exact nearest rows of files to each query.

    The result has a line for each neighbour: query, rank, row and distance. Queries and rows count from 0, and ranks
    from 1. Without --queries, a row is not its own neighbour.
    """
    import pyarrow as pa

    from orefold._cli import destinations
    from orefold._cli import output as results
    from orefold._cluster.mpi import concatenated, own_rank
    from orefold._report.neighbors import neighbors_report

    destinations.check_destination(output, destinations.TYPED_SUFFIXES)
    destinations.check_destination(report, destinations.REPORT_SUFFIXES)
    destinations.require_apart([output, report], [*files, *(queries or [])])
    model = orefold.NearestNeighbors(k, metric=metric, **dataclasses.asdict(encoding))
    options.FitOptions(assignments=assignments, device=device).configured(model, "n_neighbors")
    with running.config():
        source = inputs.open(files, running, columns, exclude)
        unfiltered = dataclasses.replace(inputs, where=None)  # Each query gets its result.
        asked = unfiltered.open(queries, running, like=source.columns, spec=source._read_spec()) if queries else None
        started = time.perf_counter()
        distances, rows = map(concatenated, model.fit(source).kneighbors(asked))
        running.note(f"Searched {counted(model.n_samples_fit_, 'row')} in {time.perf_counter() - started:.3g} s.")
    if own_rank() > 0:
        return

    if report:
        neighbors_report(distances, model.n_samples_fit_).write(report, files)
    schema = next(_batches(distances, rows)).schema
    if output:
        results.write_batches(output, schema, rows.size, _batches(distances, rows))
        running.note(f"Wrote {counted(rows.size, 'row')} to {output}.")
    if not (output or running.as_json) and sys.stdout.isatty() and rows.size <= _TERMINAL_ROWS:
        results.show_table(pa.Table.from_batches(_batches(distances, rows)))
    elif running.as_json or not output:
        results.print_batches(schema, _batches(distances, rows), running.as_json)


def _batches(distances: Any, rows: Any) -> Iterator["pa.RecordBatch"]:
    """Yields a row for each neighbour of each query. A dropped query has nulls."""
    import numpy as np
    import pyarrow as pa

    for first in range(0, rows.size, _BATCH_ROWS):
        part = slice(first, min(first + _BATCH_ROWS, rows.size))
        query, rank = np.divmod(np.arange(part.start, part.stop), rows.shape[1])
        found = rows.reshape(-1)[part]
        yield pa.record_batch(
            {
                "query": query,
                "rank": rank + 1,
                "row": pa.array(found, mask=found < 0),
                "distance": pa.array(distances.reshape(-1)[part], from_pandas=True),
            }
        )
