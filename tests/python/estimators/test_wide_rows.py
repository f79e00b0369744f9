"""Very wide rows: a job stays within its memory limit, or is refused before it has taken the memory."""

import numpy as np
import pytest

import orefold as of
from processes import output_of

BYTES_PER_COLUMN = 1000  # The limit is this much for each column.
WIDTHS = [40_000, pytest.param(100_000, marks=pytest.mark.slow)]

MEASURED = """
    import warnings
    warnings.simplefilter("ignore")
    def work(rows, count):
        y = np.arange(count) % 3
        WORK
    def opened(path):
        return np.load(path) if sys.argv[3] == "array" else path
    with of.config(memory_limit=int(sys.argv[4]), threads=4):
        work(opened(sys.argv[1]), 60)
        rows = opened(sys.argv[2])
        before, outcome = peak_memory(), "done"
        try:
            work(rows, 120)
        except MemoryError:
            outcome = "refused"
    print(outcome, peak_memory() - before)
"""


def measured(work, folder, suffix, form, width):
    """Returns whether the work was done or refused, and its peak memory as a share of the limit."""
    draw, paths = np.random.default_rng(0), [folder / f"tiny{suffix}", folder / f"wide{suffix}"]
    for path, shape in zip(paths, [(60, 20), (120, width)], strict=True):
        rows = draw.normal(size=shape).astype(np.float32)
        np.save(path, rows) if suffix == ".npy" else np.savetxt(path, rows[:20], "%.2f", ",")
    limit = BYTES_PER_COLUMN * width
    outcome, added = output_of(MEASURED.replace("WORK", work), *paths, form, limit).split()
    return outcome, int(added) / limit


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize(
    ("work", "form", "expected"),
    [
        ("of.KMeans(4, n_init=1, max_iter=2, device='cpu').fit(rows).predict(rows)", "array", "done"),
        ("of.KMeans(2, n_init=1, max_iter=2, device='cpu').fit(rows).predict(rows)", "file", "done"),
        ("of.KMeans(8, device='cpu').fit(rows)", "file", "refused"),
        ("of.GaussianMixture(1, covariance_type='diag', max_iter=2, device='cpu').fit(rows)", "array", "done"),
        ("of.GaussianMixture(2, covariance_type='diag', max_iter=2, device='cpu').fit(rows)", "array", "refused"),
        ("of.GaussianNB(device='cpu').fit(rows, y).predict(rows)", "array", "done"),
        ("of.NaiveBayes(device='cpu').fit(rows, y % 2)", "file", "done"),
        ("of.LatentClasses(2, max_iter=2, device='cpu').fit(rows)", "file", "refused"),
        ("of.NearestNeighbors(3, device='cpu').fit(rows).kneighbors(rows)", "file", "done"),
        ("of.DecisionTreeClassifier(max_depth=1, device='cpu').fit(rows, y)", "file", "done"),
        ("of.MLPClassifier((8,), max_iter=1, device='cpu').fit(rows, y)", "array", "refused"),
    ],
)
def test_peak_memory_stays_within_the_limit(tmp_path, work, form, expected, width):
    outcome, share = measured(work, tmp_path, ".npy", form, width)
    assert outcome == expected
    assert share < 1


@pytest.mark.parametrize("width", WIDTHS)
def test_text_that_is_too_wide_is_refused_before_it_is_parsed(tmp_path, width):
    outcome, share = measured("of.KMeans(2, device='cpu').fit(rows)", tmp_path, ".csv", "file", width)
    assert outcome == "refused"
    assert share < 0.5


def test_a_table_that_is_too_wide_is_refused_by_its_number_of_columns():
    table = {f"x{number}": np.arange(4.0) for number in range(10_000)}
    with of.config(memory_limit="100MB"), pytest.raises(MemoryError, match="10,000 columns: 120 MB needed"):
        of.KMeans(2, device="cpu").fit(table)


def test_rows_too_wide_for_the_filters_give_the_same_bits():
    rows = np.random.default_rng(0).normal(size=(200, 6000)).astype(np.float32)

    def results():
        model = of.KMeans(5, n_init=1, random_state=0, device="cpu").fit(rows)
        return model.cluster_centers_, model.labels_, *of.NearestNeighbors(3, device="cpu").fit(rows).kneighbors(rows)

    with of.config(memory_limit="20MB"):
        limited = results()
    for found, expected in zip(limited, results(), strict=True):
        np.testing.assert_array_equal(found, expected)
