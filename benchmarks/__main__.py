"""Run named jobs beside their peers: python -m benchmarks JOB..."""

import argparse
import fnmatch
import importlib
import pkgutil
import sys
from pathlib import Path

from threadpoolctl import threadpool_limits

import orefold as of
from benchmarks import harness, machine


def main() -> int:
    # Each algorithm's file registers its jobs when it is imported.
    for module in pkgutil.iter_modules([str(Path(__file__).parent / "jobs")]):
        importlib.import_module(f"benchmarks.jobs.{module.name}")

    parser = argparse.ArgumentParser(prog="python -m benchmarks", epilog=f"Jobs: {', '.join(harness.JOBS)}.")
    parser.add_argument("jobs", nargs="+", metavar="JOB", help="a name, or a pattern such as 'kmeans-cpu-*'")
    parser.add_argument("--threads", type=int, default=of.info()["threads"], help="for Orefold and its peers alike")
    parser.add_argument("--repeats", type=int, default=5, help="timed runs, after one to warm up")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="the folder of public data sets")
    arguments = parser.parse_args()
    if unknown := [pattern for pattern in arguments.jobs if not fnmatch.filter(harness.JOBS, pattern)]:
        parser.error(f"no job matches {unknown[0]!r}; there are {', '.join(harness.JOBS)}")

    run = harness.Run(arguments.threads, arguments.repeats, arguments.data)
    print(machine.description(run.threads))
    with of.config(threads=run.threads), threadpool_limits(run.threads):
        for name in (name for pattern in arguments.jobs for name in fnmatch.filter(harness.JOBS, pattern)):
            print(f"\n{name}", flush=True)
            harness.JOBS[name](run)
            machine.release_gpu_memory()
    return 1 if run.wrong_answers else 0


if __name__ == "__main__":
    sys.exit(main())
