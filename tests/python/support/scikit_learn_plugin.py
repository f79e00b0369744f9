"""A pytest plugin that runs scikit-learn's own tests with Orefold's classes in place of those of the same names.

A test counts if it makes one of our estimators and uses only public names. The wording of messages is ignored.
`python tests/python/support/scikit_learn_plugin.py test_pca [OPTION...]` runs one file with pytest's options.
"""

import collections
import fnmatch
import functools
import importlib
import inspect
import sys
import tomllib
import types
from pathlib import Path

import pytest
import sklearn
from _pytest.assertion import rewrite
from sklearn.utils.discovery import all_estimators

import orefold as of

SKLEARN = Path(sklearn.__file__).parent
EXPECTED_FAILURES = Path(__file__).parents[1] / "scikit_learn" / "expected_failures"
THEIRS = dict(all_estimators())
OURS = {name: getattr(of, name) for name in THEIRS if name in of.__all__}

made = []
outcomes = collections.Counter()
stale_patterns = []


def command_for(file):
    (path,) = SKLEARN.glob(f"{causes_of(file)['folder']}/tests/{file}.py")
    options = ["-c", "/dev/null", "--rootdir", SKLEARN, "--confcutdir", SKLEARN, "-p", "no:cacheprovider"]
    return [*map(str, options), "-p", "scikit_learn_plugin", "-q", "--disable-warnings", str(path)]


@functools.cache
def causes_of(file):
    return tomllib.loads((EXPECTED_FAILURES / f"{file}.toml").read_text())


def without_match(function):
    def lenient(*arguments, match=None, **options):
        return function(*arguments, **options)

    lenient.__dict__.update(vars(function))
    return lenient


def noting_use(constructor):
    @functools.wraps(constructor)
    def noted(self, *arguments, **options):
        made.append(type(self))
        return constructor(self, *arguments, **options)

    return noted


def pytest_configure():
    pytest.raises, pytest.warns = without_match(pytest.raises), without_match(pytest.warns)
    for name, ours in OURS.items():
        package = THEIRS[name].__module__.split(".")[1]
        setattr(importlib.import_module(f"sklearn.{package}"), name, ours)
        setattr(sys.modules[THEIRS[name].__module__], name, ours)
        ours.__init__ = noting_use(ours.__init__)


def pytest_collection_finish():
    """Some tests import a class from its private module, whose other classes need their own again."""
    for name in OURS:
        module = THEIRS[name].__module__
        if module.rpartition(".")[2].startswith("_"):
            setattr(sys.modules[module], name, THEIRS[name])


def names_in(code, module, seen):
    """Yields the global and attribute names that some code uses, also through its module's functions."""
    for name in set(code.co_names) - seen:
        seen.add(name)
        yield name
        helper = inspect.unwrap(getattr(module, name, None))
        if isinstance(helper, types.FunctionType) and helper.__module__ == module.__name__:
            yield from names_in(helper.__code__, module, seen)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from names_in(constant, module, seen)


def is_private(name, module):
    """The helpers of the test file, of scikit-learn's utilities and of pytest say nothing about an estimator.

    A name is also private if only a private module has it.
    """
    home = getattr(getattr(module, name, None), "__module__", None) or ""
    is_helper = home == module.__name__ or home.startswith("sklearn.utils") or hasattr(rewrite, name)
    is_hidden = home.startswith("sklearn.") and not hasattr(sys.modules[home.partition("._")[0]], name)
    return not is_helper and (is_hidden or (name.startswith("_") and not name.endswith("__")))


def estimators_in(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return {name for each in value[:50] for name in estimators_in(each)}
    value = getattr(value, "func", value) if isinstance(value, functools.partial) else value
    name = value if isinstance(value, str) else value.__name__ if isinstance(value, type) else type(value).__name__
    return {name} & THEIRS.keys()


def kind_of(item):
    names = set(names_in(inspect.unwrap(item.function).__code__, item.module, set()))
    given = estimators_in(item.callspec.params) if hasattr(item, "callspec") else set()
    named = estimators_in([vars(item.module).get(name, name) for name in names if name in THEIRS])
    held = {found for name in names if name in vars(item.module) for found in estimators_in(vars(item.module)[name])}
    if not (given | named if given else named | held) & OURS.keys():
        return "other classes"
    return "private" if any(is_private(name, item.module) for name in names) else "public"


def matches(item, pattern):
    return fnmatch.fnmatchcase(item.name, pattern.replace("[", "[[]")) or item.originalname == pattern


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    causes = causes_of(items[0].path.stem).get("cause", []) if items else []
    kinds = [kind_of(item) for item in items]
    outcomes["private"] = kinds.count("private")
    items[:] = [item for item, kind in zip(items, kinds, strict=True) if kind == "public"]
    for cause in causes:
        for pattern in cause["tests"]:
            if not (chosen := [item for item in items if matches(item, pattern)]):
                stale_patterns.append(pattern)
            for item in chosen:
                item.add_marker(pytest.mark.xfail(reason=cause["why"], strict=True))
                item.user_properties.append(("private", cause.get("private", False)))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if call.when == "setup":
        made.clear()
    if call.when == "call" or (call.when == "setup" and not report.passed):
        is_expected = hasattr(report, "wasxfail") and bool(item.user_properties)
        if dict(item.user_properties).get("private"):
            outcomes["private"] += 1
        elif report.failed or is_expected:
            outcomes["failed"] += 1
        elif report.passed and (made or estimators_in(getattr(item, "funcargs", {})) & OURS.keys()):
            outcomes["passed"] += 1
    return report


def pytest_sessionfinish(session):
    if stale_patterns:
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def pytest_terminal_summary(terminalreporter):
    for pattern in stale_patterns:
        terminalreporter.line(f"The expected failure {pattern} names no test.")
    passed, counted = outcomes["passed"], outcomes["passed"] + outcomes["failed"]
    terminalreporter.line(f"Orefold passes {passed} of {counted} tests; {outcomes['private']} more use private names.")


if __name__ == "__main__":
    sys.exit(pytest.main([*command_for(sys.argv[1]), *sys.argv[2:]]))
