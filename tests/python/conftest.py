import os
import shlex
import shutil
import sys
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings

import orefold as of
from orefold._cli import main
from orefold._config import changed_settings
from paths import ROOT

settings.register_profile("orefold", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("orefold")


def pytest_configure(config):
    """Passes the `pythonpath` setting on to the programs that tests start."""
    folders = [*config.getini("pythonpath"), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(map(str, filter(None, folders)))


@pytest.fixture(scope="module", autouse=True)
def own_environment():
    """A local cluster of Dask's sets OMP_NUM_THREADS=1, which would leave the programs of later tests one thread."""
    with mock.patch.dict(os.environ):
        yield


@pytest.fixture(scope="session")
def gpu():
    """Skips without a GPU, or fails if OREFOLD_REQUIRE_GPU is set."""
    if reason := of.info()["no_gpu_reason"]:
        (pytest.fail if os.environ.get("OREFOLD_REQUIRE_GPU") else pytest.skip)(reason)
    return "cuda"


@pytest.fixture(params=["cpu", "cuda"])
def plain_device(request):
    return request.getfixturevalue("gpu") if request.param == "cuda" else "cpu"


@pytest.fixture(params=["whole", "scattered"])
def device(request, plain_device):
    """Runs a test on each device, on the rows as they are and on shards that act like an unreliable cluster."""
    with changed_settings(scatter_seed=7 if request.param == "scattered" else None):
        yield plain_device


@pytest.fixture(params=["cpu", "cpu, scattered", "cuda", "cuda, scattered", "cuda, ampere"])
def any_kernel(request, monkeypatch):
    """`device`, and once more with the instructions that every GPU has."""
    name, _, variant = request.param.partition(", ")
    monkeypatch.setenv("OREFOLD_GPU_INSTRUCTIONS", "ampere" if variant == "ampere" else "")
    with changed_settings(scatter_seed=7 if variant == "scattered" else None):
        yield request.getfixturevalue("gpu") if name == "cuda" else name


@pytest.fixture
def orefold(tmp_path, monkeypatch, capfd):
    """Runs a command line in a temporary folder, and returns (status, output, errors)."""
    monkeypatch.chdir(tmp_path)

    def run(command):
        monkeypatch.setattr(sys, "argv", ["orefold", *shlex.split(command)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capfd.readouterr()

    return run


@pytest.fixture(scope="session")
def public_data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    return folder


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as launched:
        yield launched


@pytest.fixture
def page(browser):
    """It fails the test if a script fails, opens a dialog, or loads from elsewhere."""
    faults = []
    with browser.new_context() as context:
        tab = context.new_page()
        tab.on("pageerror", faults.append)
        tab.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        tab.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        tab.on("request", lambda sent: sent.url.startswith(("http://127.0.0.1:", "file:")) or faults.append(sent.url))
        yield tab
    assert faults == []
