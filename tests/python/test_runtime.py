"""Settings, threads, forks, interruptions and missing devices."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import orefold as of
from oracles import assert_same_fit, blobs
from processes import output_of


def test_config_nests_and_restores():
    default = of.info()
    with of.config(threads=3, memory_limit="1.5GB"), of.config(memory_limit="2 MiB"):
        assert (of.info()["threads"], of.info()["memory_limit"]) == (3, 2 << 20)
    assert of.info() == default


@pytest.mark.parametrize(
    "settings",
    [{"threads": 0}, {"threads": 1.5}, {"memory_limit": "lots"}, {"memory_limit": 0}, {"technique": "locks"}],
)
def test_bad_config(settings):
    with pytest.raises(of.Error, match=next(iter(settings))):
        of.config(**settings)


def test_default_threads_follow_the_cpus_that_the_process_may_use():
    cpu = min(os.sched_getaffinity(0))
    assert output_of(f"os.sched_setaffinity(0, [{cpu}]); print(of.info()['threads'])") == "1\n"


def test_python_threads_fit_at_once_each_with_its_own_config(plain_device):
    def fit(threads, device=plain_device):
        with of.config(threads=threads):
            model = of.KMeans(10 + threads, random_state=0, device=device).fit(blobs(200_000, 12, 9, seed=threads))
            assert of.info()["threads"] == threads
            return model

    with ThreadPoolExecutor(2) as pool:
        for threads, model in zip((2, 3), pool.map(fit, (2, 3)), strict=True):
            assert_same_fit(model, fit(threads, "cpu"))


def test_a_forked_child_can_fit(plain_device):
    output = output_of(f"""
        rows = np.random.default_rng(0).normal(size=(50_000, 8))
        def fit(device):
            with of.config(threads=4):
                return of.KMeans(8, max_iter=5, random_state=0, device=device).fit(rows).inertia_
        inertia = fit("{plain_device}")
        if os.fork() == 0:
            print(fit("auto") == inertia, flush=True)
            try:
                fit("{plain_device}")
            except of.DeviceError as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
    """)
    assert output.startswith("True")
    assert ("forked" in output) == (plain_device == "cuda")


def test_ctrl_c_answers_within_a_second_and_keeps_the_earlier_model(plain_device):
    output = output_of(f"""
        rows = np.random.default_rng(0).random((300_000, 64), np.float32)
        model = of.KMeans(2, device="{plain_device}").fit(rows[:100])
        sent = []
        threading.Timer(0.5, lambda: (sent.append(time.monotonic()), os.kill(os.getpid(), signal.SIGINT))).start()
        try:
            model.set_params(n_clusters=5000, n_init=1000, tol=0).fit(rows)
        except KeyboardInterrupt:
            print(time.monotonic() - sent[0], len(model.cluster_centers_), len(model.predict(rows[:7])))
    """)
    delay, clusters, predicted = map(float, output.split())
    assert delay < 1
    assert (clusters, predicted) == (2, 7)


def test_what_cannot_fit_is_refused_with_its_size(plain_device):
    rows = blobs(100_000, 4, 3)
    model = of.KMeans(50, max_iter=2, random_state=0, device=plain_device).fit(rows)
    with of.config(memory_limit="5MB"), pytest.raises(MemoryError, match=r"20 MB needed.*memory_limit") as caught:
        model.transform(rows)
    assert isinstance(caught.value, of.Error)
    np.testing.assert_array_equal(model.predict(rows), model.labels_)


def test_a_missing_gpu_is_an_error_that_says_why():
    reason = of.info()["no_gpu_reason"] or "no GPU cuda:99"
    with pytest.raises(of.DeviceError) as caught:
        of.KMeans(1, device="cuda:99").fit([[1]])
    assert reason in str(caught.value)


def test_progress_goes_to_standard_error_only_when_asked_for(capsys):
    rows = blobs(100, 2, 2)
    of.KMeans(2).fit(rows)
    assert capsys.readouterr() == ("", "")
    of.KMeans(2, verbose=1).fit(rows)
    assert "Checking" in capsys.readouterr().err
    with of.config(progress=True):
        of.KMeans(2).fit(rows)
    assert "Checking" in capsys.readouterr().err
