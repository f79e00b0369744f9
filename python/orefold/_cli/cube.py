import json
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import orefold
from orefold._cli import live, options, serve
from orefold._cli.cube_options import (
    Dimensions,
    Folder,
    Measures,
    Parameters,
    Queries,
    Rollups,
    Tables,
    paths_of_tables,
    plan_of,
    values_of_parameters,
)
from orefold._cli.groups import with_groups
from orefold._errors import IncompleteDeclaration, InputError
from orefold._printable import counted, printable

if TYPE_CHECKING:
    from orefold._cube.cube import Cube

app = typer.Typer(help="Build, query and keep OLAP cubes.", no_args_is_help=True, rich_markup_mode=None)


def _report(cube: "Cube", done: str, running: options.RunOptions, **extras: object) -> None:
    if running.as_json:
        print(json.dumps({**cube.info(), **extras}))
    elif not running.quiet:
        facts = cube.info()
        running.note(f"{done} The cube has {counted(facts['rows'], 'row')} in {counted(facts['cells'], 'cell')}.")


@app.command()
@with_groups
def build(
    folder: Folder,
    files: options.Files,
    dimensions: Dimensions = None,
    measures: Measures = None,
    rollups: Rollups = None,
    queries: Queries = None,
    tables: Tables = None,
    device: options.Devices = "auto",
    *,
    inputs: options.InputOptions,
    running: options.RunOptions,
) -> None:
    """Aggregate the rows of files into a new cube. Declare it by --dimensions or by --queries."""
    with running.config():
        plan = plan_of(folder, dimensions, measures, rollups, device, queries, tables)
        if not plan.declares_cube:
            raise InputError("A new cube needs --dimensions or --queries.")
        source = inputs.open(files, running, skips_empty_files=True)
        started = time.perf_counter()
        cube = plan.for_columns(source.columns).build(source)
        _report(cube, f"Built in {time.perf_counter() - started:.3g} s.", running)


@app.command()
@with_groups
def append(
    folder: Folder,
    files: options.Files,
    batch_id: Annotated[
        str | None, typer.Option(metavar="ID", help="Add whole files, unless this id was used before.")
    ] = None,
    follow: Annotated[bool, typer.Option("--follow", help="Go on adding what one file or pipe gains.")] = False,
    *,
    following: live.FollowOptions,
    inputs: options.InputOptions,
    running: options.RunOptions,
) -> None:
    """Add the rows of files, all or none. They are on the disk when the command ends.

    Of a file that the cube has read, under any name, only new rows are added. Text is read as the first file was.

    With --follow, it adds the lines of a growing CSV file, JSON Lines file or access log four times a second, through
    rotations, until Ctrl-C. It goes on from where it stopped before, and sets bad lines aside.
    """
    if follow:
        if len(files) > 1 or batch_id is not None or inputs.mpi or inputs.scheduler:
            raise InputError("--follow takes one file, and no --batch-id, --mpi or --scheduler.")
        with running.config():
            cube, counts = live.follow(folder, files[0], following, inputs, running)
            _report(cube, live.in_words(counts), running, **counts)
        return
    following.require_unused()
    cube = orefold.Cube.open(folder, following.device)
    with running.config():
        source = inputs.open(
            files, running, like=cube._column_names(), spec=cube._record().read_spec(), skips_empty_files=True
        )
        appended = cube.append(source, batch_id)
        skipped = "Nothing is new." if batch_id is None else f"Skipped, as the batch {batch_id!r} was appended before."
        done = "Appended." if appended else skipped
        _report(cube, done, running, appended=appended)


app.command()(serve.serve)


@app.command()
@with_groups
def query(
    folder: Folder,
    sql: Annotated[str | None, typer.Argument(metavar="SQL", help="The table is called facts.")] = None,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="FILE", help="Write the result as .csv, .parquet or .xlsx.")
    ] = None,
    explain: Annotated[bool, typer.Option("--explain", help="Show what would be read, and run nothing.")] = False,
    parameters: Parameters = None,
    tables: Tables = None,
    device: options.Devices = "auto",
    *,
    running: options.RunOptions,
) -> None:
    """Run a query. Without one, read queries that end in semicolons from a prompt or from standard input.

    The result is a table on a terminal, and otherwise CSV.
    """
    from orefold._cli import destinations, prompt
    from orefold._cli import output as results
    from orefold._cube.lookup_tables import read_table
    from orefold._cube.text_results import with_plain_columns

    destinations.check_destination(output, destinations.TYPED_SUFFIXES)
    if output and (sql is None or explain):
        raise InputError("-o takes the result of one query. Give the query as an argument, without --explain.")
    cube = orefold.Cube.open(folder, device)
    paths = paths_of_tables(tables)
    destinations.require_apart([output], [*cube._record().paths(), *paths.values()] if output else [])
    with running.config():
        lookups = {name: read_table(name, path) for name, path in paths.items()}
    as_json = running.as_json

    values = values_of_parameters(parameters)

    def answer(statement: str) -> None:
        try:
            (show_plan if explain else show_result)(statement)
        except IncompleteDeclaration as error:
            raise InputError(error.with_options) from None

    def show_plan(statement: str) -> None:
        plan = cube.explain(statement, values, tables=lookups)
        print(json.dumps({"plan": plan}) if as_json else printable(plan.rstrip(), keep="\n"))

    def show_result(statement: str) -> None:
        with running.config():
            table = cube.sql(statement, values, tables=lookups)
        exact, table = table, with_plain_columns(table)
        if output:
            results.write_table(output, exact if output.suffix.lower() == ".parquet" else table)
            running.note(f"Wrote {counted(table.num_rows, 'row')} to {output}.")
        if sys.stdout.isatty() and not as_json and not output:
            results.show_table(table)
        elif as_json or not output:
            results.print_table(table, as_json)

    if sql is None:
        prompt.run(answer, running.quiet)
    else:
        answer(sql)


@app.command()
def info(folder: Folder, as_json: options.AsJson = False) -> None:
    """Show the size, dimensions, measures and roll-ups."""
    facts = orefold.Cube.open(folder).info()
    if as_json:
        print(json.dumps(facts))
        return
    lines = [
        f"Rows: {facts['rows']:,}",
        f"Cells: {facts['cells']:,}, of {facts['bytes_per_cell']:.1f} bytes each",
        f"Size: {facts['bytes']:,} bytes with distinct values and roll-ups",
        f"Segments: {facts['segments']:,}",
        f"Batches with an id: {facts['batches']:,}",
    ]
    for one in facts["dimensions"]:
        grain = f" by the {one['grain']}" if one["grain"] else ""
        lines.append(f"Dimension {one['name']}: {one['type']}{grain}, {one['members']:,} members")
    lines += [f"Measure {one['name']}: {one['type']}, with {', '.join(one['aggregates'])}" for one in facts["measures"]]
    lines += [f"Pair {one}, {other}: with covariance, correlation and regression" for one, other in facts["pairs"]]
    lines += [f"Derived column {name}: {text}" for name, text in facts["derive"].items() if name != text]
    lines += [f"Filter: {text}" for text in facts["where"]]
    lines += [f"Lookup table: {name}" for name in facts["tables"]]
    has_base = all(len(one["dimensions"]) == len(facts["dimensions"]) for one in facts["bases"])
    if not has_base:
        lines.append("Not all the dimensions are kept together, since that would take about a cell for each row.")
    for kind, cuboids in (("Cuboid", [] if has_base else facts["bases"]), ("Roll-up", facts["rollups"])):
        for one in cuboids:
            distinct = f" with the values of {one['distinct']}" if one["distinct"] else ""
            lines.append(f"{kind} ({', '.join(one['dimensions'])}){distinct}: {counted(one['cells'], 'cell')}")
    lines += [f"Bad lines set aside: {facts['bad_lines']:,}"] if facts["bad_lines"] else []
    lines += [f"Loss: {loss}" for loss in facts["losses"]]
    print("\n".join(map(printable, lines)))


@app.command()
@with_groups
def drop(
    folder: Folder,
    condition: Annotated[str, typer.Argument(metavar="CONDITION", help="SQL, such as \"ts < '2026-01-01'\".")],
    device: options.Devices = "auto",
    *,
    running: options.RunOptions,
) -> None:
    """Remove the rows for which a condition on dimensions is true."""
    cube = orefold.Cube.open(folder, device)
    with running.config():
        dropped = cube.drop(condition)
        _report(cube, f"Dropped {counted(dropped, 'row')}.", running, dropped=dropped)


@app.command()
@with_groups
def compact(
    folder: Folder,
    device: options.Devices = "auto",
    *,
    running: options.RunOptions,
) -> None:
    """Merge all segments into one."""
    cube = orefold.Cube.open(folder, device)
    with running.config():
        cube.compact()
        _report(cube, "Compacted.", running)


TableName = Annotated[str, typer.Argument(metavar="NAME", help="Queries join the table by this name.")]


@app.command("add-table")
@with_groups
def add_table(
    folder: Folder, name: TableName, files: options.Files, *, inputs: options.InputOptions, running: options.RunOptions
) -> None:
    """Keep a copy of some files as a lookup table. It replaces any of that name."""
    cube = orefold.Cube.open(folder)
    with running.config():
        cube.add_table(name, inputs.open(files, running))
        _report(cube, f"Added the table {name}.", running)


@app.command("drop-table")
@with_groups
def drop_table(folder: Folder, name: TableName, *, running: options.RunOptions) -> None:
    """Remove a lookup table."""
    cube = orefold.Cube.open(folder)
    with running.config():
        cube.drop_table(name)
        _report(cube, f"Dropped the table {name}.", running)
