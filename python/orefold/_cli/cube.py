import json
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

import orefold
from orefold._cli import options
from orefold._cli.groups import with_groups
from orefold._errors import InputError
from orefold._printable import printable

if TYPE_CHECKING:
    from orefold._cube import Cube

app = typer.Typer(help="Build, query and keep OLAP cubes.", no_args_is_help=True, rich_markup_mode=None)

Folder = Annotated[Path, typer.Argument(metavar="CUBE", help="The cube's folder.")]
Rollups = Annotated[
    list[str] | None,
    typer.Option("--rollups", metavar="auto|none|A,B", help="Dimensions to aggregate to in advance; may be repeated."),
]


def _parse_rollups(rollups: list[str] | None) -> Literal["auto"] | list[list[str]] | None:
    if not rollups or rollups == ["auto"]:
        return "auto"
    return None if rollups == ["none"] else [options.split_names([names]) or [] for names in rollups]


def _report(cube: "Cube", done: str, running: options.Running, **extras: object) -> None:
    if running.as_json:
        print(json.dumps({**cube.info(), **extras}))
    elif not running.quiet:
        facts = cube.info()
        running.note(f"{done} The cube has {facts['rows']:,} rows in {facts['cells']:,} cells.")


@app.command()
@with_groups
def build(
    folder: Folder,
    files: options.Files,
    dimensions: Annotated[
        list[str], typer.Option(metavar="A,B", help="What to group and filter by; ts:hour has a grain.")
    ],
    measures: Annotated[
        list[str] | None, typer.Option(metavar="C,D", help="Such as bytes,stddev(ms),count(distinct user).")
    ] = None,
    rollups: Rollups = None,
    device: options.Devices = "auto",
    *,
    reading: options.Reading,
    running: options.Running,
) -> None:
    """Aggregate the rows of files into a new cube."""
    declared = options.split_names(dimensions) or [], options.split_names(measures) or []
    with running.config():
        source = reading.open(files, running)
        started = time.perf_counter()
        cube = orefold.Cube.build(source, *declared, folder, _parse_rollups(rollups), device)
        _report(cube, f"Built in {time.perf_counter() - started:.3g} s.", running)


@app.command()
@with_groups
def append(
    folder: Folder,
    files: options.Files,
    batch_id: Annotated[str | None, typer.Option(metavar="ID", help="Do nothing if it was appended before.")] = None,
    device: options.Devices = "auto",
    *,
    reading: options.Reading,
    running: options.Running,
) -> None:
    """Add the rows of files, all or none. They are on the disk when the command ends."""
    cube = orefold.Cube.open(folder, device)
    with running.config():
        appended = cube.append(reading.open(files, running), batch_id)
        done = "Appended." if appended else f"Skipped, as the batch {batch_id!r} was appended before."
        _report(cube, done, running, appended=appended)


@app.command()
@with_groups
def query(
    folder: Folder,
    sql: Annotated[str | None, typer.Argument(metavar="[SQL]", help="The table is called facts.")] = None,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="FILE", help="Write the result as .csv or .parquet.")
    ] = None,
    explain: Annotated[bool, typer.Option("--explain", help="Show what would be read, and run nothing.")] = False,
    device: options.Devices = "auto",
    *,
    running: options.Running,
) -> None:
    """Run a query. Without one, read queries that end in semicolons from a prompt or from standard input.

    The result is a table on a terminal, and otherwise CSV.
    """
    from orefold._cli import output as results
    from orefold._cli import prompt

    results.check_destination(output, results.TYPED_SUFFIXES)
    if output and (sql is None or explain):
        raise InputError("-o takes the result of one query. Give the query as an argument, without --explain.")
    cube = orefold.Cube.open(folder, device)
    as_json = running.as_json

    def answer(statement: str) -> None:
        if explain:
            plan = cube.explain(statement)
            print(json.dumps({"plan": plan}) if as_json else printable(plan.rstrip(), keep="\n"))
            return
        with running.config():
            table = cube.sql(statement)
        if output:
            results.write_table(output, table)
            running.note(f"Wrote {table.num_rows:,} rows to {output}.")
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
    for one in facts["rollups"]:
        distinct = f" of distinct {one['distinct']}" if one["distinct"] else ""
        lines.append(f"Roll-up ({', '.join(one['dimensions'])}){distinct}: {one['cells']:,} cells")
    print("\n".join(map(printable, lines)))


@app.command()
@with_groups
def drop(
    folder: Folder,
    condition: Annotated[str, typer.Argument(metavar="CONDITION", help="SQL, such as \"ts < '2026-01-01'\".")],
    device: options.Devices = "auto",
    *,
    running: options.Running,
) -> None:
    """Remove the rows for which a condition on dimensions is true."""
    cube = orefold.Cube.open(folder, device)
    with running.config():
        dropped = cube.drop(condition)
        _report(cube, f"Dropped {dropped:,} rows.", running, dropped=dropped)


@app.command()
@with_groups
def compact(
    folder: Folder,
    device: options.Devices = "auto",
    *,
    running: options.Running,
) -> None:
    """Merge all segments into one."""
    cube = orefold.Cube.open(folder, device)
    with running.config():
        cube.compact()
        _report(cube, "Compacted.", running)
