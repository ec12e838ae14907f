"""`LearningAware` minimises the sum that its documentation states."""

import numpy as np
import pytest
from scipy.optimize import minimize

import airopt
from airopt import power, radio

CELLS, DEVICES = 2, 4
NETWORK = radio.Network.hexagonal(CELLS, DEVICES)
OWN = NETWORK.membership


def weighted_sum(problem, sent, scale, noise_weight, interference_weight):
    heard = (problem.channels * sent).real * scale[:, None]
    misalignment = np.sum(OWN * (heard - problem.signal_std) ** 2, axis=1)
    interference = np.sum(~OWN * heard**2, axis=1)
    noise = scale**2 * problem.noise_w / 2
    total = misalignment + noise_weight * noise + interference_weight * interference
    return np.sum(total / (OWN @ problem.round.fresh_std**2))


@pytest.mark.parametrize("backlog, known, noise_weight, patience", [
    pytest.param(1, {}, 1, 1, id="a first round"),
    pytest.param(1, {"steady_rounds": 8}, 3, 3, id="steady, and owing nothing"),
    pytest.param(3, {"steady_rounds": 8}, (1 + 1 / 32) * 3 / 4 / 2, 1, id="steady, owing much"),
    pytest.param(2, {"growths": 5}, 8 * 2 / 4, 1, id="after growths"),
    pytest.param(2, {"momentum": 0.9}, 14 * 0.7 * 2 / 4, 1, id="momentum"),
    pytest.param(2, {"momentum": 0.9, "steady_rounds": 4}, 0.55 / 2, 1,
                 id="momentum, only falling"),
    pytest.param(2, {"momentum": 0.9, "steady_rounds": 4, "has_risen": 1}, 14 * 0.7 * 2 / 4 / 2, 1,
                 id="momentum, after a rise"),
])  # fmt: skip
@pytest.mark.parametrize("noise_w", [1e-9, 1e-12])
def test_no_local_search_does_better(backlog, known, noise_weight, patience, noise_w):
    random, ones = np.random.default_rng(0), np.ones(CELLS * DEVICES)
    std = random.uniform(0.5, 2, len(ones)) * np.repeat([1, 30], DEVICES)
    problem = airopt.PowerProblem(NETWORK.draw(1)[0], NETWORK.cell_of, noise_w, 1, std)
    problem = problem.in_round(
        problem.round._replace(
            entries=100 * ones,
            fresh_std=std / backlog,
            **{name: value * ones for name, value in known.items()},
        )
    )
    answer = power.LearningAware()(problem)

    def cost(change):
        amplitude, turn = change[:-CELLS].reshape(2, -1)
        sent = amplitude * np.exp(1j * (answer.phase_rad + turn))
        scale = np.exp(change[-CELLS:]) / np.sqrt(answer.denoise)
        return weighted_sum(problem, sent, scale, noise_weight, 3 * patience)

    start = np.concatenate([np.sqrt(answer.power_w), 0 * ones, np.zeros(CELLS)])
    bounds = [(0, 1)] * len(ones) + [(-4, 4)] * (len(ones) + CELLS)
    assert answer.converged
    assert cost(start) < 1.01 * minimize(cost, start, bounds=bounds, tol=1e-12).fun
