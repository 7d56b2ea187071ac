import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from idadv.targets.uniform import training as mlp_training
from idadv.targets.uniform.bounds import lower_bound, lowest_found
from idadv.targets.uniform.mlp import Mlp


def test_the_widths_are_the_published_ones():
    shapes = [weights.shape for weights, _ in Mlp.initial(100, np.random.default_rng(0)).layers]
    assert shapes == [(100, 500), (500, 100), (100, 20), (20, 20), (20, 2)]


def test_training_and_inference_agree_with_pytorchs_own_layers_and_sgd(monkeypatch):
    monkeypatch.setattr(mlp_training, "_ROWS_AT_ONCE", 7)
    rng = np.random.default_rng(1)
    mlp, points, labels = Mlp.initial(20, rng), rng.uniform(-400, 400, (50, 20)).astype(np.float32), np.arange(50) % 2
    epochs = [[range(30), range(30, 50)], [range(30, 50), range(30)]]
    *_, trained = mlp_training.train_epochs(mlp, lambda rows: (points[rows], labels[rows]), epochs)

    modules = []
    for weights, biases in mlp.layers:
        modules += [torch.nn.Linear(*weights.shape), torch.nn.ReLU()]
        modules[-2].load_state_dict({"weight": torch.tensor(weights.T), "bias": torch.tensor(biases)})
    network = torch.nn.Sequential(*modules[:-1])
    optimiser = torch.optim.SGD(network.parameters(), 1e-4)
    for rows in (rows for epoch in epochs for rows in epoch):
        optimiser.zero_grad()
        torch.nn.CrossEntropyLoss()(network(torch.tensor(points[rows])), torch.tensor(labels[rows])).backward()
        optimiser.step()

    assert np.abs(trained(points) - mlp(points)).max() > 0.01
    np.testing.assert_allclose(trained(points), network(torch.tensor(points)).detach(), atol=1e-4)


@pytest.mark.parametrize(("label", "lowest", "corner"), [(0, -3, [0, 2]), (1, -4, [1, -1])])
def test_both_ends_are_exact_where_no_relu_switches(label, lowest, corner):
    """The logits are x - 2y + 1 and 0."""
    mlp = Mlp([(np.eye(2), np.full(2, 5.0)), (np.array([[1.0, 0], [-2, 0]]), np.array([6.0, 0]))])
    low, high = np.array([0.0, -1]), np.array([1.0, 2])
    found, point = lowest_found(mlp, label, low, high)
    assert (found, point.tolist()) == (pytest.approx(lowest), corner)
    assert lower_bound(mlp, label, low, high) == pytest.approx(lowest)


def test_descent_reaches_a_lowest_point_that_is_no_corner():
    """The margin is |x - 0.3| - 0.02."""
    mlp = Mlp([(np.array([[1.0, -1]]), np.array([-0.3, 0.3])), (np.array([[1.0, 0], [1, 0]]), np.array([0, 0.02]))])
    found, point = lowest_found(mlp, 0, np.array([-1.0]), np.array([1.0]))
    assert found == pytest.approx(-0.02, abs=0.005)
    assert point == pytest.approx([0.3], abs=0.005)


@given(st.integers(0, 10**6), st.sampled_from([0, 1]), st.sampled_from([0.01, 0.3, 10]))
def test_no_margin_is_under_the_bound(seed, label, reach):
    rng = np.random.default_rng(seed)
    mlp, centre = Mlp.initial(15, rng), rng.uniform(-10, 10, 15)
    low, high = centre - reach, centre + reach
    found, point = lowest_found(mlp, label, low, high)
    logits = mlp(np.vstack([point, rng.uniform(low, high, (200, 15))]))
    margins = logits[:, label] - logits[:, 1 - label]
    assert ((low <= point) & (point <= high)).all()
    assert margins[0] == pytest.approx(found)
    assert lower_bound(mlp, label, low, high) <= margins.min() + 1e-12
