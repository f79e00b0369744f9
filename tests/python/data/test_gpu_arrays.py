"""Arrays that are on the GPU already, and large uploads."""

import numpy as np
import pytest

import orefold as of
from oracles import assert_same_fit, blobs


@pytest.fixture
def torch(gpu):
    return pytest.importorskip("torch")


def fit(rows, device="auto", **parameters):
    return of.KMeans(7, max_iter=6, random_state=0, device=device, **parameters).fit(rows)


VIEWS = {
    "plain": lambda tensor: tensor,
    "transposed": lambda tensor: tensor.T.contiguous().T,
    "strided": lambda tensor: tensor[::2, 1::3],
    "off-boundary": lambda tensor: tensor.flatten()[1:-15].view(-1, 16),
    "float16": lambda tensor: tensor.half(),
    "int32": lambda tensor: (tensor * 100).int(),
    "with gradient": lambda tensor: tensor.requires_grad_(),
}


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("view", VIEWS)
def test_tensors_give_the_cpus_result_and_keep_it_on_the_gpu(torch, view, standardize):
    tensor = VIEWS[view](torch.from_numpy(blobs(5000, 16, 7)).cuda())
    rows = tensor.detach().cpu().numpy()
    model, expected = fit(tensor, standardize=standardize), fit(rows, "cpu", standardize=standardize)
    for method in ("predict", "transform", "score_samples"):
        result = getattr(model, method)(tensor)
        assert result.is_cuda
        np.testing.assert_array_equal(result.cpu().numpy(), getattr(expected, method)(rows), strict=True)
    assert model.labels_.is_cuda
    model.labels_ = model.labels_.cpu().numpy()
    assert_same_fit(model, expected)
    assert_same_fit(fit(tensor, "cpu", standardize=standardize), expected)


def test_cupy_arrays_with_weights_and_a_start_on_the_gpu(gpu, tmp_path):
    cupy = pytest.importorskip("cupy")
    rows, weights = blobs(3000, 5, 4), np.linspace(0, 1, 3000)
    model = of.KMeans(4, init=cupy.asarray(rows[:4])).fit(cupy.asarray(rows), sample_weight=cupy.asarray(weights))
    assert isinstance(model.labels_, cupy.ndarray)
    model.save(tmp_path / "model.ofm")
    expected = of.KMeans(4, init=rows[:4], device="cpu").fit(rows, sample_weight=weights)
    assert_same_fit(of.load(tmp_path / "model.ofm"), expected)


def test_a_tensor_is_used_in_place(torch):
    tensor = torch.from_numpy(blobs(200_000, 64, 7)).cuda()
    with of.config(memory_limit=tensor.nbytes // 5):
        assert fit(tensor).inertia_ == fit(tensor.cpu().numpy(), "cpu").inertia_


def test_a_tensor_with_no_room_for_caches(torch):
    rows = blobs(1_000_000, 4, 7)
    with of.config(memory_limit="9MB"):
        assert fit(torch.from_numpy(rows).cuda()).inertia_ == fit(rows, "cpu").inertia_


@pytest.mark.parametrize("order", ["C", "F"])
def test_an_upload_of_several_blocks(gpu, order):
    rows = np.asarray(np.random.default_rng(0).random((5_000_001, 15), np.float32), order=order)
    assert_same_fit(fit(rows, gpu), fit(rows, "cpu"))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_mixture_of_several_blocks_keeps_its_bits_and_its_results_on_the_gpu(torch):
    rows = blobs(1_000_003, 6, 4)
    tensor = torch.from_numpy(rows).cuda()
    options = {"init_params": "random_from_data", "max_iter": 2, "random_state": 0, "device": "cuda"}
    model = of.GaussianMixture(4, **options).fit(tensor)
    with of.config(memory_limit="12MB"):
        assert_same_fit(of.GaussianMixture(4, **options).fit(rows), model)
    probabilities = model.predict_proba(tensor)
    assert probabilities.is_cuda
    np.testing.assert_array_equal(probabilities.cpu().numpy(), model.set_params(device="cpu").predict_proba(rows))


@pytest.mark.parametrize("spacing", [1, 7, 2**40])
def test_labels_on_the_gpu(torch, spacing):
    rows = blobs(5000, 4, 3)
    labels = (rows[:, :2] > 0).sum(axis=1) * spacing - 1
    tensors = torch.from_numpy(rows).cuda(), torch.from_numpy(labels).cuda()
    expected = of.GaussianNB(device="cpu").fit(rows, labels)
    model = of.GaussianNB().fit(*tensors)
    for other in (model, of.GaussianNB().fit(rows, tensors[1]), of.GaussianNB().fit(tensors[0], labels)):
        assert_same_fit(other, expected)
    np.testing.assert_array_equal(model.predict(tensors[0]).cpu().numpy(), expected.predict(rows), strict=True)
    assert model.score(*tensors) == expected.score(rows, labels)


TARGETS = {
    "float32": lambda tensor: tensor[:, 0].contiguous(),
    "strided": lambda tensor: tensor.double()[:, 1],
    "integers": lambda tensor: (tensor[:, 0] * 10).long(),
    "several": lambda tensor: tensor.T.contiguous().T.requires_grad_(),
}


@pytest.mark.parametrize("view", TARGETS)
def test_targets_on_the_gpu_give_the_fit_of_those_on_the_host(torch, view):
    rows = torch.from_numpy(blobs(5000, 16, 7)).cuda()
    y = TARGETS[view](rows[:, :3].float() ** 2)
    for device in ("cuda", "cpu"):
        expected = of.LinearRegression(device=device).fit(rows, y.detach().cpu().numpy())
        np.testing.assert_array_equal(
            of.LinearRegression(device=device).fit(rows, y).coef_, expected.coef_, strict=True
        )
    y = rows[:, 0].clone()
    y[4321] = np.nan
    with pytest.raises(ValueError, match="y is nan at row 4321"):
        of.Ridge().fit(rows, y)
    with pytest.raises(ValueError, match="y has targets for 4000 rows"):
        of.Ridge().fit(rows, y[:4000])
