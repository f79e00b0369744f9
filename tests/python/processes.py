"""Programs in processes of their own."""

import subprocess
import sys
import textwrap

_PREAMBLE = """
import numpy as np, orefold as of, os, pathlib, re, signal, sys, threading, time
def peak_memory():
    return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
"""


def command_for(program, *arguments):
    return [sys.executable, "-c", _PREAMBLE + textwrap.dedent(program), *map(str, arguments)]


def run_python(program, *arguments, **options):
    command = command_for(program, *arguments)
    return subprocess.run(command, capture_output=True, text=True, timeout=300, check=False, **options)


def output_of(program, *arguments):
    result = run_python(program, *arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout
