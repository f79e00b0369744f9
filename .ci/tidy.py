"""Run clang-tidy on every C++ file of the project, each with the flags of the first build folder that has it."""

import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FOLDERS = [ROOT / name for name in ("benchmarks", "python", "src", "tests")]


def sources_of(file: Path) -> set[Path]:
    """The project's C++ files that compiling this one checks. A build may join several, to parse their headers once."""
    is_joined = file.parent.name == "Unity" and file.suffix == ".cxx"
    paths = map(Path, re.findall(r'#include "(.*)"', file.read_text())) if is_joined else [file]
    return {path for path in paths if path.suffix == ".cpp" and any(map(path.is_relative_to, FOLDERS))}


def main(builds: list[str]) -> int:
    commands = {}
    checked: set[Path] = set()
    for build in builds:
        earlier = checked.copy()
        for command in json.loads(Path(build, "compile_commands.json").read_text()):
            if new := sources_of(Path(command["file"])) - earlier:
                commands[command["file"]] = command
                checked |= new

    with tempfile.TemporaryDirectory() as database, ThreadPoolExecutor(os.cpu_count()) as pool:
        Path(database, "compile_commands.json").write_text(json.dumps(list(commands.values())))

        def passes(file: str) -> bool:
            result = subprocess.run(
                ["clang-tidy", "--quiet", f"--config-file={ROOT}/.clang-tidy", "-p", database, file],
                capture_output=True,
                text=True,
            )
            print(result.stdout, result.stderr if result.returncode else "", sep="", end="", flush=True)
            return result.returncode == 0

        failures = list(pool.map(passes, commands)).count(False)
    print(f"clang-tidy: {failures} of {len(commands)} runs have findings, over {len(checked)} files")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
