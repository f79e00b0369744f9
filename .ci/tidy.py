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


def main(builds: list[str]) -> int:
    commands = {}
    joined = set()  # Files that the first build compiles together, which parses their headers once.
    for build in reversed(builds):
        for command in json.loads(Path(build, "compile_commands.json").read_text()):
            path = Path(command["file"])
            if path.parent.name == "Unity" and build == builds[0]:
                commands[command["file"]] = command
                joined.update(re.findall(r'#include "(.*)"', path.read_text()))
            elif path.suffix == ".cpp" and any(path.is_relative_to(folder) for folder in FOLDERS):
                commands[command["file"]] = command
    commands = {file: command for file, command in commands.items() if file not in joined}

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
    print(f"clang-tidy: {failures} of {len(commands)} files have findings")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
