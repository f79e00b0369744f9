import functools
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest

import itemset_oracle as oracle
import orefold as of
from itemset_oracle import TECHNIQUES, random_baskets
from orefold._baskets.itemsets import itemset_options
from orefold._config import engine_settings
from orefold._generators.baskets import BasketModel
from processes import output_of

KINDS = ["all", "closed", "maximal"]


@pytest.fixture(params=["apriori", "eclat"])
def algorithm(request):
    return request.param


@pytest.fixture
def mine(algorithm, device):
    def run(baskets, min_support=None, **options):
        table = of.frequent_itemsets(baskets, min_support, algorithm=algorithm, device=device, **options)
        table.validate(full=True)
        return table.to_pylist()

    return run


def counts(rows):
    return {tuple(row["items"]): row["count"] for row in rows}


@functools.cache
def shopping(count=3000, items=300, size=8, min_count=6, kind="all"):
    """Sparse enough for lists, with patterns that go deep."""
    baskets = BasketModel(items, size, items // 2, 4, 0).baskets(0, count).to_pylist()
    return baskets, oracle.itemsets(baskets, min_count, kind)


@pytest.mark.parametrize("kind", KINDS)
def test_small_random_baskets(mine, kind):
    for seed in range(40):
        random = np.random.default_rng(seed)
        baskets = random_baskets(seed, random.integers(1, 60), random.integers(1, 11), random.uniform(0.1, 0.7))
        min_count = int(random.integers(1, 2 + len(baskets) // 4))
        max_len = [None, None, 1, 2, 4][seed % 5]
        expected = oracle.itemsets(baskets, min_count, kind, max_len)
        assert mine(baskets, min_count=min_count, kind=kind, max_len=max_len) == expected, seed


@pytest.mark.parametrize("count", [63, 64, 65, 447, 448, 449, 512, 513, 1023, 1024, 1025, 5000])
def test_counts_around_every_word_and_tile(mine, count):
    baskets = random_baskets(count, count, 13, 0.45)
    for kind in KINDS:
        assert mine(baskets, min_count=count // 50, kind=kind) == oracle.itemsets(baskets, count // 50, kind)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("threads", [1, 5])
def test_sparse_baskets(mine, kind, threads):
    baskets, expected = shopping(kind=kind)
    with of.config(threads=threads):
        assert mine(baskets, min_count=6, kind=kind) == expected


@functools.cache
def nested_in_lists(kind):
    """The baskets of the rarest frequent item are themselves sparse, and hold many frequent items."""
    random = np.random.default_rng(0)
    rare = [[*(random.integers(0, 100) + 100 * np.arange(2)).tolist(), int(random.integers(200))] for _ in range(900)]
    baskets = [[*basket, 500, *[501][: number % 2]] for number, basket in enumerate(rare)]
    baskets += [[item] for item in range(180) for _ in range(1000)]
    return baskets, oracle.itemsets(baskets, 3, kind)


@pytest.mark.parametrize("kind", KINDS)
def test_lists_within_lists(mine, kind):
    baskets, expected = nested_in_lists(kind)
    with of.config(threads=4):
        assert mine(baskets, min_count=3, kind=kind) == expected


@pytest.mark.parametrize("technique", TECHNIQUES)
def test_every_technique(mine, technique):
    baskets, expected = shopping()
    with of.config(threads=3, technique=technique):
        assert mine(baskets, min_count=6) == expected


@functools.cache
def wide():
    """More frequent items than a triangle, or a GPU's shared memory, is used for."""
    random = np.random.default_rng(0)
    patterns = random.integers(0, 6000, (1200, 4))
    baskets = [[*patterns[random.integers(1200)].tolist(), int(random.integers(6000))] for _ in range(3000)]
    found = {}
    for basket in baskets:
        for subset in oracle.counts_of([basket], 1):
            found[subset] = found.get(subset, 0) + 1
    return baskets, {itemset: count for itemset, count in found.items() if count >= 2}


def test_thousands_of_frequent_items(mine):
    baskets, expected = wide()
    assert counts(mine(baskets, min_count=2)) == expected


def test_baskets_longer_than_a_word_of_positions(mine):
    random = np.random.default_rng(0)
    baskets = [random.choice(150, size, replace=False).tolist() for size in [62, 63, 64, 65, 66, 130] * 6]
    assert mine(baskets, min_count=14) == oracle.itemsets(baskets, 14)


def test_long_itemsets_that_differ_only_at_their_end(device):
    baskets = [[*range(100), *(100 + item for item in basket)] for basket in random_baskets(1, 80, 9, 0.4)]
    tails = oracle.itemsets([[0, *basket[100:]] for basket in baskets], 2, "closed")
    expected = [[*range(100), *row["items"][1:]] for row in tails]
    assert of.frequent_itemsets(baskets, min_count=2, kind="closed", device=device)["items"].to_pylist() == expected


def test_a_support_exactly_on_its_threshold(mine):
    baskets = [["a", "b"]] * 7 + [["c"]] * 93
    assert counts(mine(baskets, 0.07)) == {("a",): 7, ("b",): 7, ("c",): 93, ("a", "b"): 7}
    assert counts(mine(baskets, np.float32(0.07))) == counts(mine(baskets, 0.07))
    assert counts(mine(baskets, np.nextafter(0.07, 1))) == {("c",): 93}


def test_every_hundredth_is_its_own_threshold():
    baskets = of.baskets([list(range(size)) for size in range(1, 101)])
    for count in range(1, 101):
        assert min(of.frequent_itemsets(baskets, count / 100, max_len=1)["count"].to_pylist()) == count


def test_an_item_twice_counts_once(mine):
    assert counts(mine([["a", "a", "b"], ["a"]], min_count=1)) == {("a",): 2, ("b",): 1, ("a", "b"): 1}


def test_maximal_pairs_that_share_an_item(mine):
    assert counts(mine([["x", "y"], ["x", "z"], ["z"]], min_count=1, kind="maximal")) == {("x", "y"): 1, ("x", "z"): 1}


@pytest.mark.parametrize("kind", KINDS)
def test_an_item_in_every_basket_and_empty_baskets(mine, kind):
    assert mine([["a", "b"], ["a"]], 1.0, kind=kind) == [{"items": ["a"], "count": 2, "support": 1}]
    assert mine([["a"], [], [], None], 0.25, kind=kind) == [{"items": ["a"], "count": 1, "support": 0.25}]
    assert mine([["a"], [], [], []], 0.3, kind=kind) == mine([[], []], 0.5, kind=kind) == []


def test_one_long_basket_is_refused_at_once(mine):
    started = time.perf_counter()
    with pytest.raises(MemoryError, match=r"too many.*max_len.*closed or maximal") as refusal:
        mine([list(range(60))], min_count=1)
    assert isinstance(refusal.value, of.Error)
    assert time.perf_counter() - started < 5
    assert len(mine([list(range(60))], min_count=1, max_len=2)) == 60 + 1770


@pytest.mark.parametrize("kind", ["closed", "maximal"])
@pytest.mark.parametrize("size", [60, 20_000])
def test_one_long_basket_has_one_closed_itemset(device, kind, size):
    found = of.frequent_itemsets([list(range(size))], min_count=1, kind=kind, device=device)
    assert found["items"].to_pylist() == [list(range(size))]


def test_baskets_that_each_lack_one_item(device):
    """No item implies another, and there are 2^60 closed itemsets."""
    baskets = [[item for item in range(60) if item != lacking] for lacking in range(61)]
    assert len(of.frequent_itemsets(baskets, min_count=1, kind="maximal", device=device)) == 1
    with pytest.raises(MemoryError, match="too many"):
        of.frequent_itemsets(baskets, min_count=1, algorithm="eclat", device=device)
    with of.config(memory_limit="20MB"), pytest.raises(MemoryError, match=r"limit of 20 MB.*min_support"):
        of.frequent_itemsets(baskets, min_count=1, kind="closed", device=device)


def test_memory_follows_the_size_of_many_short_baskets(algorithm, plain_device):
    grown, pairs, expected = output_of(f"""
        import pyarrow as pa
        items = np.random.default_rng(0).integers(0, 300_000, (1_000_000, 3))
        items[::2, 1] = (items[::2, 0] * 7 + 1) % 300_000
        lists = pa.ListArray.from_arrays(np.arange(0, items.size + 1, 3, np.int32), items.ravel())
        options = dict(min_count=2, max_len=2, algorithm="{algorithm}", device="{plain_device}")
        with of.config(threads=2):
            of.frequent_itemsets([[1, 2], [1, 2], [3]], **options)
            before = peak_memory()
            found = of.frequent_itemsets(lists, **options)
        print(peak_memory() - before, np.sum(pa.compute.list_value_length(found["items"]).to_numpy() == 2))
        low, middle, high = np.sort(items).T
        left, right = low < middle, middle < high
        keys = [(low << 20 | middle)[left], (middle << 20 | high)[right], (low << 20 | high)[left & right]]
        print(np.sum(np.unique(np.concatenate(keys), return_counts=True)[1] >= 2))
    """).split()
    assert pairs == expected
    assert int(grown) < 250_000_000


def plans_of(baskets, min_count, device):
    plans = []
    with engine_settings(device, plans.append) as settings:
        found = baskets._store.itemsets(itemset_options(None, min_count, None, "all", "apriori"), settings, None, None)
    return pa.table(found), plans


@pytest.mark.parametrize("technique", ["auto", *TECHNIQUES])
def test_candidates_beyond_the_limit_take_several_passes(plain_device, technique):
    baskets = of.baskets(np.random.default_rng(0).random((1500, 200)) < 0.1)
    expected = of.frequent_itemsets(baskets, min_count=9, algorithm="eclat", device="cpu")
    with of.config(memory_limit="8MB", threads=3, technique=technique):
        found, plans = plans_of(baskets, 9, plain_device)
    assert found == expected
    assert plain_device == "cuda" or sum("candidates" in plan for plan in plans) > 3


@pytest.mark.parametrize("kind", KINDS)
def test_baskets_of_ten_times_the_limit(device, kind, tmp_path, monkeypatch):
    lists = BasketModel(200, 12, 50, 4, 0).baskets(0, 400_000)
    expected = of.frequent_itemsets(lists, 0.02, kind=kind, algorithm="eclat", device="cpu")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with of.config(memory_limit="2MB", threads=2):
        baskets = of.baskets(lists)
        assert of.frequent_itemsets(baskets, 0.02, kind=kind, device=device) == expected
        with pytest.raises(MemoryError, match="depth-first search"):
            of.frequent_itemsets(baskets, 0.02, algorithm="eclat", device=device)
    assert of.frequent_itemsets(baskets, 0.02, kind=kind, algorithm="eclat", device=device) == expected
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["baskets.dat", "baskets.parquet"])
def test_peak_memory_follows_the_limit_and_not_the_file(orefold, tmp_path, name):
    assert orefold(f"generate baskets --rows 200000 --items 200 --patterns 50 --basket-size 20 -o {name}")[0] == 0
    program = """
        with of.config(memory_limit="16MB", threads=2):
            of.frequent_itemsets([[1]], 1.0)
            before = peak_memory()
            found = of.frequent_itemsets([sys.argv[1]] * 10, 0.05, max_len=3, device="cpu")
        print(peak_memory() - before, sum(found["count"].to_pylist()))
    """
    grown, total = map(int, output_of(program, tmp_path / name).split())
    assert total == 10 * sum(of.frequent_itemsets(name, 0.05, max_len=3)["count"].to_pylist())
    assert grown < 16_000_000 + 100_000_000


@pytest.mark.slow
def test_more_than_two_billion_entries(plain_device):
    """The frequent items are in the last baskets alone."""
    rare = pa.ListArray.from_arrays(np.arange(0, 2**24 + 1, 16, np.int32), np.arange(2**24, dtype=np.int32) % 2**16)
    last = pa.array([[-1, -2, -3]] * 40_000, rare.type)
    baskets = of.baskets(pa.chunked_array([rare] * 129 + [last]))
    for algorithm in ("apriori", "eclat"):
        found = of.frequent_itemsets(baskets, min_count=40_000, algorithm=algorithm, device=plain_device)
        assert found["count"].to_pylist() == [40_000] * 7


@pytest.mark.parametrize("instructions", ["baseline", "avx2"])
def test_every_instruction_set(monkeypatch, algorithm, instructions):
    baskets = random_baskets(3, 3000, 14, 0.45)
    monkeypatch.setenv("OREFOLD_INSTRUCTION_SET", instructions)
    for kind in KINDS:
        found = of.frequent_itemsets(baskets, min_count=20, kind=kind, algorithm=algorithm, device="cpu")
        assert found.to_pylist() == oracle.itemsets(baskets, 20, kind)


def test_python_threads_mine_the_same_baskets_at_once(algorithm, plain_device):
    lists, expected = shopping()
    mine = functools.partial(of.frequent_itemsets, min_count=6, algorithm=algorithm, device=plain_device)
    with ThreadPoolExecutor(3) as pool:
        assert all(table.to_pylist() == expected for table in pool.map(mine, [of.baskets(lists)] * 3))


def test_ctrl_c_answers_within_a_second(algorithm, plain_device):
    output = output_of(f"""
        baskets = of.baskets(np.random.default_rng(0).random((100_000, 120)) < 0.5, format="onehot")
        mine = lambda support: of.frequent_itemsets(
            baskets, support, kind="maximal", algorithm="{algorithm}", device="{plain_device}")
        mine(0.4)
        threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
        started = time.perf_counter()
        try:
            mine(0.001)
        except KeyboardInterrupt:
            print(time.perf_counter() - started - 0.5, len(mine(0.4)))
    """)
    delay, singles = output.split()
    assert float(delay) < 1
    assert singles == "120"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "either min_support"),
        ({"min_support": 0.1, "min_count": 2}, "either min_support"),
        ({"min_support": 5}, "For a number of them, give min_count"),
        ({"min_support": 0}, "above 0"),
        ({"min_support": float("nan")}, "above 0"),
        ({"min_support": "0.1"}, "min_support must be a number"),
        ({"min_count": 0.5}, "min_count must be a whole number"),
        ({"min_count": 0}, "min_count must be at least 1"),
        ({"min_count": 1, "max_len": 0}, "max_len must be at least 1"),
        ({"min_count": 1, "kind": "free"}, "kind must be one of 'all', 'closed', 'maximal'"),
        ({"min_count": 1, "algorithm": "fp"}, "algorithm must be one of"),
        ({"min_count": 9, "device": "tpu"}, "device must be"),
    ],
)
def test_bad_options(options, words):
    with pytest.raises(ValueError, match=words) as refusal:
        of.frequent_itemsets([[1]], **options)
    assert isinstance(refusal.value, of.Error)


def test_a_missing_gpu_is_an_error(algorithm):
    with pytest.raises(of.DeviceError):
        of.frequent_itemsets([[1]], 1.0, algorithm=algorithm, device="cuda:99")


@pytest.mark.parametrize(
    ("name", "min_count", "sizes"),
    [
        ("chess", 1500, [2_076_329, 549_872, 16_303]),
        ("mushroom", 600, [945_309, 7_661, 918]),
        ("retail", 9, [240_852, 189_077, 75_200]),
        ("T10I4D100K", 10, [411_365, 283_397, 127_264]),
    ],
)
def test_known_answers(public_data, plain_device, name, min_count, sizes):
    baskets = of.baskets(public_data / "itemsets" / f"{name}.dat.gz")
    for kind, size in zip(KINDS, sizes, strict=True):
        mine = functools.partial(of.frequent_itemsets, baskets, min_count=min_count, kind=kind, device=plain_device)
        found = mine(algorithm="eclat")
        assert len(found) == size
        assert found == mine(algorithm="apriori")
