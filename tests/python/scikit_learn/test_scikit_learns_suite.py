"""The installed scikit-learn's own test files, run against our classes.

Each has a file in expected_failures. A `[[cause]]` there has `why`, and `tests`, which are names or patterns with `*`.
With `private = true`, its tests need internals in a way that the plugin cannot see, and do not count.
"""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import scikit_learn_plugin as plugin

FILES = sorted(path.stem for path in plugin.EXPECTED_FAILURES.glob("*.toml"))


def test_every_class_that_shares_a_name_has_a_file():
    sources = [Path(plugin.command_for(file)[-1]).read_text("utf-8") for file in FILES]
    assert [name for name in plugin.OURS if not any(re.search(rf"\b{name}\b", text) for text in sources)] == []


@pytest.mark.slow
def test_nine_tenths_pass_and_the_rest_fail_as_listed():
    passed = counted = 0
    for file in FILES:
        run = subprocess.run([sys.executable, plugin.__file__, file, "--tb=short"], capture_output=True, text=True)
        assert run.returncode == 0, run.stdout[-8000:] + run.stderr[-2000:]
        counts = re.search(r"Orefold passes (\d+) of (\d+) tests.*", run.stdout)
        print(f"{file}: {counts[0]}")
        passed, counted = passed + int(counts[1]), counted + int(counts[2])
    assert passed >= 0.9 * counted
