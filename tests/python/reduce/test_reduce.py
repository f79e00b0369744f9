"""What a per-row function can do, against NumPy and against the same function in the interpreter."""

import collections
import math
import re
import shutil
import subprocess
import threading
import types

import numba
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import orefold as of
from oracles import TECHNIQUES
from orefold import _core
from orefold._reduce import compiler, machine_code
from processes import output_of
from row_functions import bin_row, histogram, kmeans, true_histogram, true_kmeans

ROWS = np.random.default_rng(0).random((20_000, 2))
SALES = pd.DataFrame({"shop": [0, 2, 2, 1], "size": [1.0, 2.0, 3.0, 4.0], "unit price": [0.5, 1.5, 2.5, 8.0]})

same = np.testing.assert_array_equal
LIMIT = 0.5


@pytest.mark.parametrize("rows", [1, 63, 64, 65, 255, 257, 511, 513, 20_000])
def test_histogram(device, rows):
    same(histogram(of.dataset(ROWS[:rows], device)), true_histogram(ROWS[:rows]))


def test_kmeans(device):
    same(kmeans(of.dataset(ROWS, device), 3), true_kmeans(ROWS, 3))


@pytest.mark.parametrize("technique", TECHNIQUES)
def test_the_engine_plans_each_group(technique, capsys):
    with of.config(threads=3, technique=technique):
        results = of.reduce(ROWS, bin_row, of.Count(10), of.Sum(10), verbose=True)
    same(np.column_stack(results), true_histogram(ROWS))
    plans = capsys.readouterr().err.splitlines()
    assert len(plans) == 2
    assert all(technique.replace("auto", "replication") in plan for plan in plans)


def test_a_dataset_follows_the_settings_of_each_call(capsys):
    data = of.dataset(ROWS)
    for technique in ("atomic", "fixed_locking"):
        with of.config(threads=2, technique=technique):
            of.reduce(data, bin_row, of.Count(10), of.Sum(10), verbose=True)
        assert technique in capsys.readouterr().err


def test_progress(capsys):
    with of.config(progress=True):
        histogram(ROWS)
    assert "Reducing" in capsys.readouterr().err


def test_groups_too_large_to_copy(device):
    counts, sums = of.reduce(ROWS, bin_row, of.Count(3_000_000), of.Sum(20_000), device=device)
    same(np.column_stack([counts[:10], sums[:10]]), true_histogram(ROWS))
    assert not counts[10:].any()
    assert not sums[10:].any()


def every_operation(row, s64, s32, whole_sum, low64, low32, whole_low, high64, high32, whole_high):
    at, value = int(row[0]), row[1]
    s64.update(at, value)
    low64.update(at, value)
    high64.update(at, value)
    s32.update(at, np.float32(value))
    low32.update(at, np.float32(value))
    high32.update(at, np.float32(value))
    whole_sum.update(at, int(value))
    whole_low.update(at, int(value))
    whole_high.update(at, int(value))


@pytest.mark.parametrize("technique", ["auto", "atomic"])
def test_every_operation_and_type(device, technique):
    random = np.random.default_rng(1)
    keys, values = random.integers(0, 5, 3000), random.normal(size=3000) * 10.0 ** random.integers(-15, 15, 3000)
    groups = [kind(6, dtype) for kind in (of.Sum, of.Min, of.Max) for dtype in ("float64", "float32", "int64")]
    with of.config(technique=technique):
        results = of.reduce(np.column_stack([keys, values]), every_operation, *groups, device=device)
    for group, result in zip(groups, results, strict=True):
        is_whole = group.dtype == np.int64
        fold = {of.Sum: sum if is_whole else math.fsum, of.Min: min, of.Max: max}[type(group)]
        same(result[:5], [fold(values[keys == key].astype(group.dtype).tolist()) for key in range(5)])
        top, bottom = (2**63 - 1, -(2**63)) if is_whole else (math.inf, -math.inf)
        assert result[5] == {of.Sum: 0, of.Min: top, of.Max: bottom}[type(group)]
        assert result.dtype == (np.float64 if fold is math.fsum else group.dtype)


def test_shapes_indices_and_arguments(device):
    def per_row(row, weights, flags, scale, grid, total, last, unused, step=2):
        cell = (int(row[0] * grid.shape[0]), row[1] > 0.5, np.int32(row.number % grid.shape[2]))
        grid.update(cell)
        if flags[cell[0]]:
            total.update(weights[cell[0], -1] * scale * step + len(grid) + len(unused))
        last.update(row.number)

    weights, flags = np.arange(12, dtype=">i2").reshape(4, 3).T, [True, False, True]
    groups = of.Count((3, 2, 5)), of.Sum(), of.Max(dtype=int), of.Count((7, 0))
    grid, total, last, unused = of.reduce(ROWS, per_row, weights, flags, 0.5, *groups, device=device)
    expected, first = np.zeros((3, 2, 5), int), (ROWS[:, 0] * 3).astype(int)
    np.add.at(expected, (first, (ROWS[:, 1] > 0.5) * 1, np.arange(len(ROWS)) % 5), 1)
    same(grid, expected, strict=True)
    assert (total, last, unused.shape) == (np.sum((weights[first, -1] + 10)[first != 1]), len(ROWS) - 1, (7, 0))


def revenue_by_shop(row, orders, revenue, rates):
    orders.update(int(row.shop))
    revenue.update(int(row.shop), row.size * row["unit price"] * rates[int(row.shop)])


@pytest.mark.parametrize("form", ["frame", "reordered", "stream", "csv", "parquet", "scan"])
def test_columns_by_name(device, form, tmp_path):
    SALES.to_csv(tmp_path / "sales.csv", index=False)
    SALES.assign(note="text").to_parquet(tmp_path / "sales.parquet")
    source = {
        "frame": lambda: SALES,
        "reordered": lambda: SALES.iloc[:, ::-1],
        "stream": lambda: pa.Table.from_pandas(SALES).to_reader(2),
        "csv": lambda: tmp_path / "sales.csv",
        "parquet": lambda: of.scan(tmp_path / "sales.parquet", exclude=["note"]),
        "scan": lambda: of.scan(SALES.to_dict("list"), columns=["unit price", "shop", "size"]),
    }[form]()
    with of.dataset(source, device) as data:
        assert sorted(data.columns) == sorted(SALES)
        for _ in range(2):
            same(of.reduce(data, revenue_by_shop, of.Count(3), of.Sum(3), [1, 2, 4]), [[1, 1, 2], [0.5, 64, 42]])


def test_a_column_may_have_the_name_of_an_attribute():
    def per_row(row, values):
        for position, value in enumerate((row.size, row.number, row.max, row.mean(), 1.0 * len(row))):
            values.update(position, value)

    same(of.reduce({"size": [10], "number": [20], "max": [60]}, per_row, of.Sum(5))[0], [10, 20, 60, 30, 3])


@pytest.mark.filterwarnings("error")
def test_an_id_is_a_column_like_any_other():
    assert of.reduce({"id": np.arange(100)}, lambda row, total: total.update(row.id), of.Sum()) == (4950,)


def test_a_row_is_an_array(device):
    def per_row(row, centres, totals):
        other = row if row[0] > 0.5 else centres.reshape(2, 1, 2)[1, 0]
        totals.update(0, row.sum() + row[1:].max() + row[-1] + other[0] + row.argmin())
        for column, (value, centre) in enumerate(zip(row, centres[0])):  # noqa: B905 (Numba has no strict.)
            totals.update(1 + column, abs(value - centre))

    rows, centres = ROWS[:500], ROWS[:2]
    first = rows.sum(axis=1) + rows[:, 1] + rows[:, 1] + np.where(rows[:, 0] > 0.5, rows[:, 0], centres[1, 0])
    expected = [math.fsum(first + rows.argmin(axis=1)), *map(math.fsum, abs(rows - centres[0]).T)]
    same(of.reduce(rows, per_row, centres, of.Sum(3), device=device)[0], expected)


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        lambda rows: np.repeat(rows, 2, axis=1)[:, ::2],
        lambda rows: rows.astype(">f8"),
        lambda rows: rows.astype(np.float32),
        lambda rows: rows.astype(np.float16),
        lambda rows: (rows * [0, 100]).astype(np.int8),
        lambda rows: np.broadcast_to(rows[0], rows.shape),
    ],
)
def test_any_array(device, convert):
    rows = convert(ROWS[:3000] * 0.99)
    same(histogram(of.dataset(rows, device)), true_histogram(np.array(rows, np.float64)))


@pytest.mark.parametrize(
    "vector", [ROWS[:, 0], pd.Series(ROWS[:, 0], name="x"), ROWS[:9, 0].tolist()], ids=["array", "series", "list"]
)
def test_a_vector_is_one_column(device, vector):
    assert of.reduce(vector, lambda row, total: total.update(row[0]), of.Sum(), device=device) == (math.fsum(vector),)


def test_rows_and_arrays_on_a_gpu(gpu):
    cupy = pytest.importorskip("cupy")
    same(histogram(cupy.asarray(ROWS)), true_histogram(ROWS))
    [total] = of.reduce(ROWS, lambda row, at, total: total.update(at[1]), cupy.arange(2.0), of.Sum(), device=gpu)
    assert total == len(ROWS)


def exact_arithmetic(x, y):
    whole = int(x * 1000)
    floats = (x * y + x, x / y, x * x - y * y, math.sqrt(abs(x)), x % y, x // y, math.frexp(x)[0], math.ldexp(y, 3))
    integers = (1.0 * (whole // 7), 1.0 * (whole % -7), 1.0 * (whole >> 3), 1.0 * ((whole << 2) ^ 5))
    rounded = (1.0 * math.floor(x), 1.0 * math.ceil(x), 1.0 * round(x), np.float64(np.float32(x) / np.float32(y)))
    return floats + integers + rounded + (np.sqrt(y), np.floor(x), np.rint(x), np.copysign(y, x), np.fmod(x, y))


def platform_functions(x, y):
    return (
        *(math.exp(y), math.expm1(y), math.log(y), math.log1p(y), math.log2(y), math.log10(y), 2**y, y**y, 10.0**y),
        *(math.sin(x), math.cos(x), math.tan(y), math.asin(y), math.acos(y), math.atan(x), math.atan2(x, y)),
        *(math.sinh(y), math.cosh(y), math.tanh(y), math.asinh(x), math.acosh(1 + y), math.atanh(y), math.hypot(x, y)),
        *(math.erf(y), math.erfc(y), math.gamma(y), math.lgamma(y), np.float64(np.exp(np.float32(y))), np.cbrt(x)),
    )


def values_of(formula, rows, device):
    def per_row(row, values):
        for position, value in enumerate(formula(row[0], row[1])):
            values.update((row.number, position), value)

    expected = np.array([formula(*row) for row in rows.tolist()])
    return of.reduce(rows, per_row, of.Max(expected.shape), device=device)[0], expected


def test_arithmetic_has_the_bits_of_python(plain_device):
    same(*values_of(exact_arithmetic, ROWS[:2000] * [2e6, 1] - [1e6, 0], plain_device))


def test_platform_functions_are_close(plain_device):
    np.testing.assert_allclose(*values_of(platform_functions, ROWS[:200], plain_device), rtol=1e-6)


@pytest.mark.parametrize("formula", [exact_arithmetic, platform_functions])
def test_the_code_for_a_gpu_assembles_and_fuses_nothing(formula, monkeypatch, tmp_path):
    """This needs no GPU."""
    try:
        _core.kernel_ptx()
    except of.DeviceError as error:
        pytest.skip(str(error))
    if not shutil.which("ptxas"):
        pytest.skip("ptxas is not on the PATH")
    codes, compile_once = [], compiler.portable_code
    monkeypatch.setattr(compiler, "portable_code", lambda *key: codes.append(compile_once(*key)) or codes[-1])
    values_of(formula, ROWS[:1], "cpu")
    (tmp_path / "loop.ptx").write_text(module := machine_code.gpu_module(codes[0]))
    subprocess.run(["ptxas", "-arch=sm_80", "loop.ptx"], cwd=tmp_path, check=True)
    loop = module[module.rindex("Generated by LLVM") :]
    assert "mul.rn.f64" in loop or "add.rn.f64" in loop
    assert not re.search(r"\b(fma|mad)\.\S*f(32|64)|\b(add|sub|mul)\.f(32|64)|\.approx|\.ftz", loop)


def wander(value):
    """Its variables have many versions, which the check for those without a value must follow."""

    def halve(number):
        if number % 2:
            return number
        return number // 2

    steps, low, high = 0, int(value * 100), 50
    while True:
        if low > high:
            low, high = high, low
        elif low == high or steps > 20:
            break
        for turn in range(3):
            if turn == 1:
                continue
            last = turn if low % 3 else -turn
        else:
            steps += 1 + last % 2
        high = halve(high) - (gap := 1 if high > low else 0)
        low += gap and steps % 2
    return steps + low


def test_control_flow(plain_device):
    [total] = of.reduce(ROWS, lambda row, total: total.update(wander(row[0])), of.Sum(), device=plain_device)
    assert total == sum(map(wander, ROWS[:, 0].tolist()))


def count_where(condition):
    return of.reduce(ROWS, lambda row, count: count.update() if condition(row[0]) else None, of.Count())[0]


def below_limit(value):
    return value < LIMIT


def test_code_is_compiled_once(plain_device, monkeypatch):
    def count_below(limits):
        return of.reduce(
            ROWS,
            lambda row, at, n: n.update(int(row[0] < at[-1])),
            limits,
            of.Count(1 + len(limits)),
            device=plain_device,
        )[0]

    assert count_below([0.5])[1] == np.sum(ROWS[:, 0] < 0.5)
    monkeypatch.delattr(compiler, "checked_jit")
    monkeypatch.delattr(machine_code, "entry_point")
    assert count_below([0.1, 0.2])[1] == np.sum(ROWS[:, 0] < 0.2)


def test_no_change_meets_stale_code(monkeypatch):
    Bounds = collections.namedtuple("Bounds", "low high")
    settings, table, bounds = types.ModuleType("settings"), np.zeros(1), None
    settings.inner = inner = types.ModuleType("inner")
    inner.test, inner.inner = numba.njit(below_limit), inner

    def with_default(value, limit=0.0):
        return value < limit

    conditions = [
        lambda value: settings.inner.test(value),
        lambda value: value < table[0],
        lambda value: bounds.low <= value < bounds.high,
        with_default,
    ]
    for limit in (0.25, 0.75):
        monkeypatch.setitem(globals(), "LIMIT", limit)
        table[0], bounds, with_default.__defaults__ = limit, Bounds(0, limit), (limit,)
        assert list(map(count_where, conditions)) == [np.sum(ROWS[:, 0] < limit)] * 4
    with_default.__code__ = (lambda value, limit: value >= limit).__code__
    assert count_where(with_default) == np.sum(ROWS[:, 0] >= 0.75)


def test_the_two_zeros_are_different_constants():
    def sign_of(zero):
        return of.reduce([[0]], lambda row, sign: sign.update(math.copysign(1, zero)), of.Sum())[0]

    assert (sign_of(0.0), sign_of(-0.0)) == (1, -1)


def test_two_threads_at_once(plain_device):
    shared, results = of.dataset(ROWS, plain_device), []

    def work(threads):
        with of.config(threads=threads):
            results.extend(histogram(data) for data in (shared, of.dataset(ROWS, plain_device)) * 5)

    workers = [threading.Thread(target=work, args=[threads]) for threads in (1, 3)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    same(results, [true_histogram(ROWS)] * 20)


def test_imports_forks_and_ctrl_c():
    program = """
        data = of.dataset(np.ones((200_000, 1)))
        of.reduce, of.Count(3)
        assert "numba" not in sys.modules
        def per_row(row, turns, total):
            value = row[0]
            for _ in range(turns):
                value = value * 0.5 + 0.5
            total.update(value)
        with of.config(threads=2):
            print(*of.reduce(data, per_row, 1, of.Sum()), flush=True)
            if (child := os.fork()) == 0:
                print(*of.reduce(data, per_row, 2, of.Sum()), flush=True)
                os._exit(0)
            os.waitpid(child, 0)
            threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
            try:
                of.reduce(data, per_row, 10**7, of.Sum())
            except KeyboardInterrupt:
                print(*of.reduce(data, per_row, 3, of.Sum()))
    """
    assert output_of(program).split() == ["200000.0"] * 3
