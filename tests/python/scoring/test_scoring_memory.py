"""Labels, targets, weights and predictions beyond the memory limit stay in files, and change no result."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

import orefold as of
from processes import output_of


def table_of(rows):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(2, rows)).astype(np.float32)
    amount = x + random.normal(size=rows)
    return pa.table({"x": x, "y": y, "amount": amount, "kind": (amount > 0).astype(np.int64), "w": np.abs(y)})


@pytest.mark.parametrize("source", ["columns", "arrays"])
@pytest.mark.parametrize(("kind", "target"), [(of.GaussianNB, "kind"), (of.KNeighborsRegressor, "amount")])
def test_a_small_limit_gives_the_same_score(kind, target, source, device):
    table = table_of(60_000)
    model = kind(device=device).fit(table[:100].select(["x", "y", target]), target)
    given = (target, "w") if source == "columns" else (table[target].to_numpy(), table["w"].to_numpy())
    expected = model.score(table, *given), model.predict(table)
    with of.config(memory_limit="900KB", threads=2):
        assert model.score(table, *given) == expected[0]
        np.testing.assert_array_equal(model.predict(table), expected[1], strict=True)


def test_predicted_text_beyond_the_limit_is_refused():
    model = of.NaiveBayes().fit({"x": [0, 1, 2, 3], "kind": ["a", "a", "b", "b"]}, "kind")
    with of.config(memory_limit="2MB"), pytest.raises(MemoryError, match="the result"):
        model.predict({"x": np.zeros(300_000)})


MEASURED = """
import warnings
from orefold._cli import app
warnings.simplefilter("ignore")
os.chdir(sys.argv[1])
limit = int(sys.argv[2])

def command(line):
    app(f"{line} --memory-limit {limit} --threads 2 --device cpu --quiet".split(), standalone_mode=False)

def network(kind, path, target):
    rows = of.scan(path, ["x", "y", "w", target])
    model = kind(hidden_layer_sizes=(2,), max_iter=1, batch_size=5000, device="cpu").fit(rows, target, "w")
    model.score(rows, target, "w")
    model.predict(rows)

def mapped(path, name):
    return np.load(f"{path}.{name}.npy", mmap_mode="r")

with of.config(memory_limit=limit, threads=2):
    for path in ("tiny.parquet", "large.parquet"):
        before = peak_memory()
        WORK
print(peak_memory() - before)
"""

JOBS = {
    "MLPRegressor": "network(of.MLPRegressor, path, 'amount')",
    "MLPClassifier": "network(of.MLPClassifier, path, 'kind')",
    "train tree": "command(f'train tree {path} --target kind --columns x,y --max-depth 3 -o out.parquet')",
    "train bayes": "command(f'train bayes {path} --target kind --columns x,y --test {path} --report out.html')",
    "predict": "of.GaussianNB().fit(of.scan('tiny.parquet', ['x', 'kind']), 'kind').save('model'); "
    "command(f'predict model {path} --scores --keep kind -o out.parquet')",
    "AUC": "of.metrics.roc_auc_score(mapped(path, 'kind'), mapped(path, 'x'), sample_weight=mapped(path, 'w'))",
}


@pytest.fixture(
    scope="module", params=[(6_000_000, 32_000_000), pytest.param((20_000_000, 100_000_000), marks=pytest.mark.slow)]
)
def folder_and_limit(request, tmp_path_factory):
    rows, limit = request.param
    folder = tmp_path_factory.mktemp("rows")
    for name, table in (("tiny.parquet", table_of(70_000)), ("large.parquet", table_of(rows))):
        pyarrow.parquet.write_table(table, folder / name)
        for column in ("kind", "x", "w"):
            np.save(folder / f"{name}.{column}.npy", table[column].to_numpy())
    yield folder, limit
    for path in folder.iterdir():
        path.unlink()


@pytest.mark.parametrize("job", JOBS)
def test_a_job_stays_within_the_limit(job, folder_and_limit):
    folder, limit = folder_and_limit
    decoding = limit // 4  # The manual allows this much for Parquet.
    assert int(output_of(MEASURED.replace("WORK", JOBS[job]), folder, limit).split()[-1]) < limit + decoding
