"""This command checks a cube's files, and salvages what is sound."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

import orefold
from orefold import _core
from orefold._cli import options
from orefold._cli.cube_options import Folder
from orefold._cli.groups import with_groups
from orefold._config import engine_settings
from orefold._printable import counted, printable


@with_groups
def verify(
    folder: Folder,
    salvage: Annotated[
        Path | None, typer.Option(metavar="NEW_CUBE", help="Copy the sound segments to a new cube.")
    ] = None,
    *,
    resources: options.ResourceOptions,
) -> None:
    """Check every file, and salvage what is sound.

    It names each damaged file, even of a cube that does not open, and changes nothing in CUBE. The status is 1 if
    there is damage, unless --salvage has recovered every row.
    """
    with resources.config(), engine_settings("cpu") as settings:
        found = _core.salvage_folder(folder, salvage, settings) if salvage else _core.verify_folder(folder, settings)
    if salvage and _has_lost_rows(found):
        with orefold.Cube.open(salvage)._writing() as writer:
            writer.record.add_loss(f"It was salvaged from {folder}, which had lost {_total_loss(found)}.")
            writer.transaction.commit()
    if resources.as_json:
        print(json.dumps(_as_json(found, salvage)))
    elif found.damage or not resources.quiet:
        print("\n".join(map(printable, _in_words(found, salvage))))
    if _has_lost_rows(found) or (found.damage and not salvage):
        raise typer.Exit(1)


def _has_lost_rows(found: _core.Verification) -> bool:
    return any(damage.lost_rows != 0 for damage in found.damage)


def _as_json(found: _core.Verification, salvage: Path | None) -> dict[str, Any]:
    losses = [damage.lost_rows for damage in found.damage]
    return {
        "sound": not found.damage,
        "sound_segments": found.sound_segments,
        "sound_rows": found.sound_rows,
        "lost_rows": None if None in losses else sum(filter(None, losses)),
        "damage": [{"file": one.file, "problem": one.problem, "lost_rows": one.lost_rows} for one in found.damage],
        "salvaged_to": salvage and str(salvage),
    }


def _in_words(found: _core.Verification, salvage: Path | None) -> list[str]:
    sound = f"{counted(found.sound_rows, 'row')} in {counted(found.sound_segments, 'segment')}"
    lines = [f"{damage.file}: {damage.problem}{_loss_of(damage)}" for damage in found.damage]
    if found.damage:
        lines.append(f"The cube is damaged. Sound: {sound}. Lost: {_total_loss(found)}.")
    else:
        lines.append(f"The cube is sound: {sound}.")
    if salvage:
        lines.append(f"Copied {sound} to {salvage}.")
        if _has_lost_rows(found):
            lines.append(
                "The files of the lost rows still count as read. Drop what is left of their rows, and append "
                "them with a new --batch-id."
            )
    elif found.damage and found.sound_segments:
        lines.append("Copy what is sound to a new cube with --salvage NEW_CUBE.")
    return lines


def _loss_of(damage: _core.Damage) -> str:
    return f" It held {counted(damage.lost_rows, 'row')}." if damage.lost_rows else ""


def _total_loss(found: _core.Verification) -> str:
    known = sum(damage.lost_rows or 0 for damage in found.damage)
    if all(damage.lost_rows is not None for damage in found.damage):
        return counted(known, "row")
    return f"at least {counted(known, 'row')}" if known else "an unknown number of rows"
