import dataclasses
import functools
import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

import orefold
from orefold._cli import options
from orefold._cli.groups import with_groups
from orefold._errors import InputError
from orefold._printable import counted

if TYPE_CHECKING:
    import pyarrow as pa

    from orefold._data.temporary import BatchFile

_COLUMNS = ("query", "rank", "row", "distance")
_BATCH_ROWS = 1 << 16
_TERMINAL_ROWS = 1 << 20  # A result with more rows is streamed, even to a terminal.

Queries = Annotated[
    list[str] | None, typer.Option(metavar="FILE", help="Rows to find neighbours for. By default, each row of FILE.")
]


@with_groups
def neighbors(
    files: options.Files,
    k: Annotated[
        int | None, typer.Option("-k", min=1, metavar="N", help="The number of neighbours for each query.")
    ] = None,
    radius: Annotated[
        float | None,
        typer.Option(metavar="DISTANCE", help="Find all rows within this distance. With 0, find duplicates."),
    ] = None,
    queries: Queries = None,
    metric: options.Metric = "euclidean",
    output: options.ResultsFile = None,
    keep: options.Keep = None,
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
    """Find each query's exact nearest rows, or all within a radius.

    The result has a line for each neighbour: query, rank, row and distance. Queries and rows count from 0, and ranks
    from 1. Without --queries, a row is not its own neighbour. --keep copies columns of the queries, and with --radius
    also those of the rows that are found, as row_NAME.
    """
    import numpy as np
    import pyarrow as pa

    from orefold._cli import destinations
    from orefold._cli import output as results
    from orefold._cli.row_results import kept_columns
    from orefold._cluster.mpi import concatenated, own_rank
    from orefold._report.neighbors import neighbors_report, radius_report

    if (k is None) == (radius is None):
        raise InputError("Give either -k, for a number of neighbours, or --radius, for all the rows within a distance.")
    destinations.check_destination(output, destinations.TYPED_SUFFIXES)
    destinations.check_destination(report, destinations.REPORT_SUFFIXES)
    destinations.require_apart([output, report], [*files, *(queries or [])])
    model = orefold.NearestNeighbors(k or 1, metric=metric, **dataclasses.asdict(encoding))
    options.FitOptions(assignments=assignments, device=device).configured(model, "n_neighbors")
    with running.config():
        source = inputs.open(files, running, columns, exclude)
        unfiltered = dataclasses.replace(inputs, where=None)  # Each query gets its result.
        asked = unfiltered.open(queries, running, like=source.columns, spec=source._read_spec()) if queries else None
        kept = kept_columns(
            asked or source, options.split_names(keep), options.is_csv(output, running.as_json), _COLUMNS
        )
        found_columns = None
        if radius is not None:
            shared = [name for name in options.split_names(keep) or () if name == "*" or name in source._rows.columns]
            found_columns = kept_columns(source, shared, options.is_csv(output, running.as_json), ()) if asked else kept
        started = time.perf_counter()
        model.fit(source)
        if k is None:
            counts, distances, rows = map(concatenated, model._search_radius(asked, radius, True))
        else:
            distances, rows = map(concatenated, model.kneighbors(asked))
            counts = np.broadcast_to(k, len(rows))
        running.note(f"Searched {counted(model.n_samples_fit_, 'row')} in {time.perf_counter() - started:.3g} s.")
    if own_rank() > 0:
        return

    if radius is not None:
        running.note(f"{np.count_nonzero(counts):,} of {len(counts):,} queries have a row within {radius:g}.")
    if report and radius is not None:
        radius_report(counts, radius, model.n_samples_fit_).write(report, files)
    elif report:
        neighbors_report(distances, model.n_samples_fit_).write(report, files)
    batches = functools.partial(_batches, counts, distances, rows, kept, found_columns)
    schema = next(batches()).schema
    if output:
        results.write_batches(output, schema, rows.size, batches())
        running.note(f"Wrote {counted(rows.size, 'row')} to {output}.")
    if not (output or running.as_json) and sys.stdout.isatty() and rows.size <= _TERMINAL_ROWS:
        results.show_table(pa.Table.from_batches(batches()))
    elif running.as_json or not output:
        results.print_batches(schema, batches(), running.as_json)


def _batches(
    counts: Any, distances: Any, rows: Any, kept: "BatchFile | None", found_columns: "BatchFile | None"
) -> Iterator["pa.RecordBatch"]:
    """Yields a row for each neighbour of each query. A dropped query has nulls. There is at least one batch."""
    import numpy as np
    import pyarrow as pa

    references = pa.table({})
    if found_columns:
        references = pa.Table.from_batches(map(found_columns.__getitem__, range(len(found_columns))))
    starts, first_query = np.append(0, np.cumsum(counts)), 0
    for queries in [None] if kept is None else map(kept.__getitem__, range(len(kept))):
        end_query = len(counts) if queries is None else first_query + len(queries)
        for first in range(starts[first_query], max(starts[end_query], starts[first_query] + 1), _BATCH_ROWS):
            part = slice(first, min(first + _BATCH_ROWS, starts[end_query]))
            query = np.searchsorted(starts, pairs := np.arange(part.start, part.stop), side="right") - 1
            rank = pairs - starts[query]
            found, distance = rows.reshape(-1)[part], distances.reshape(-1)[part]
            own = query, rank + 1, pa.array(found, mask=found < 0), pa.array(distance, from_pandas=True)
            copied = (
                []
                if queries is None
                else zip(queries.schema.names, queries.take(query - first_query).columns, strict=True)
            )
            columns = dict([*copied, *zip(_COLUMNS, own, strict=True)])
            for name in references.column_names:
                if (new_name := f"row_{name}") in columns:
                    raise InputError(f"--keep would write two columns named {new_name!r}. Leave one of them out.")
                columns[new_name] = references[name].take(found).combine_chunks()
            yield pa.record_batch(columns)
        first_query = end_query
