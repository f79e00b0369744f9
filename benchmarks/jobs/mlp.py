"""Networks on 23 overlapping classes, timed as the whole public call."""

import functools
import warnings
from typing import Any

import sklearn.neural_network

import orefold as of
from benchmarks.harness import JOBS, Run, show, show_target
from benchmarks.workloads import labelled_blobs

COLUMNS = 32
CLASSES = 23
EPOCHS = 2


def fit(library: Any, rows: Any, labels: Any, hidden: tuple[int, ...], batch: int, **options: Any) -> Any:
    with warnings.catch_warnings(action="ignore"):
        model = library.MLPClassifier(hidden, batch_size=batch, max_iter=EPOCHS, random_state=0, **options)
        return model.fit(rows, labels)


def pytorch(rows: Any, labels: Any, hidden: tuple[int, ...], batch: int) -> float:
    """Eager, with its fused Adam. Returns the last epoch's loss."""
    import torch

    torch.manual_seed(0)
    layers: list[Any] = []
    for inputs, units in zip((COLUMNS, *hidden), (*hidden, CLASSES), strict=True):
        layers += [torch.nn.Linear(inputs, units, device="cuda"), torch.nn.ReLU()]
    model = torch.nn.Sequential(*layers[:-1])
    optimiser = torch.optim.Adam(model.parameters(), fused=True)
    for _ in range(EPOCHS):
        order = torch.randperm(len(rows), device="cuda")
        losses = []
        for inputs, targets in zip(rows[order].split(batch), labels[order].long().split(batch), strict=True):
            optimiser.zero_grad()
            loss = torch.nn.functional.cross_entropy(model(inputs), targets)
            loss.backward()
            optimiser.step()
            losses.append(loss.detach())
    return float(torch.stack(losses).mean())


def on_cpu(run: Run) -> None:
    job = *labelled_blobs(500_000, COLUMNS, CLASSES), (128,), 256
    ours = run.time(functools.partial(fit, of, *job, device="cpu"))
    peer = run.time(functools.partial(fit, sklearn.neural_network, *job))
    show("shape", f"500,000 x {COLUMNS}, hidden 128, batch 256, {EPOCHS} epochs")
    show("Orefold", f"{ours.seconds:.3f} s, loss {ours.result.loss_:.4f}")
    show("scikit-learn", f"{peer.seconds:.3f} s, loss {peer.result.loss_:.4f}")
    run.check("the loss is at most 1% above the peer's", ours.result.loss_ < 1.01 * peer.result.loss_)
    ratio = peer.seconds / ours.seconds
    show_target("against the best peer", f"{ratio:.1f}x", "2x", ratio >= 2)


def on_gpu(run: Run) -> None:
    import torch

    job = *(torch.from_numpy(array).cuda() for array in labelled_blobs(2_000_000, COLUMNS, CLASSES)), (256, 256), 4096
    ours = run.time(functools.partial(fit, of, *job, device="cuda"))
    peer = run.time(functools.partial(pytorch, *job))
    show("shape", f"2,000,000 x {COLUMNS}, hidden 256 and 256, batch 4096; a fit over its {EPOCHS} epochs")
    show("Orefold", f"{1000 * ours.seconds / EPOCHS:.1f} ms, loss {ours.result.loss_:.4f}")
    show("PyTorch", f"{1000 * peer.seconds / EPOCHS:.1f} ms, loss {peer.result:.4f}")
    run.check("the loss is at most 1% above the peer's", ours.result.loss_ < 1.01 * peer.result)
    ratio = peer.seconds / ours.seconds
    show_target("against the best peer", f"{ratio:.1f}x", "1.5x", ratio >= 1.5)


JOBS.update({"mlp-cpu": on_cpu, "mlp-gpu": on_gpu})
