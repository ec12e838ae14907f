"""Control variates take power out of the messages, and leave the means as they were."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import airopt
from airopt import learning, links, power, radio

DEVICES = 8
CLEAR = radio.Network.from_channels(np.ones((1, DEVICES)), noise_w=1e-30, max_power_w=1e30)


class Fading:
    """Gives the devices random effective gains until `rounds` are over, and then gains of 1."""

    control_variates = True

    def __init__(self, rounds, heard=1):
        self.gains = np.random.default_rng(1).uniform(0.2, 0.9, size=(rounds, DEVICES))
        self.heard, self.fresh_energy = heard, []

    def __call__(self, problem):
        self.fresh_energy.append(np.sum(problem.round.fresh_std**2))
        index = problem.round.number - 1
        gain = self.heard * (self.gains[index] if index < len(self.gains) else 1)
        return power.evaluate(problem, (gain * problem.signal_std) ** 2, denoise=1)


def differing(size, rounds=1, noise_std=0.0, weights=None):
    """Return (rounds, devices, size) updates, whose lasting parts have a weighted mean of 0."""
    random = np.random.default_rng(0)
    lasting = random.normal(size=(DEVICES, size))
    lasting -= np.average(lasting, axis=0, weights=weights)
    return lasting + noise_std * random.normal(size=(rounds, DEVICES, size))


@pytest.mark.parametrize("dtype, atol", [(float, 1e-11), (np.float32, 1e-3)])
@pytest.mark.parametrize("weights", [np.ones(DEVICES), 5.0 + np.arange(DEVICES)])
def test_all_of_every_update_arrives_in_the_end(weights, dtype, atol):
    policy, updates = Fading(60), differing(50, 61, 0.5, weights).astype(dtype)
    air = airopt.Aggregator(CLEAR, policy)
    delivered = sum(air.aggregate([x], [weights])[0] for x in updates)
    assert policy.fresh_energy[-1] < 0.5 * policy.fresh_energy[0]
    assert delivered.dtype == dtype
    assert_allclose(delivered, np.average(updates.sum(axis=0), 0, weights), atol=atol)


def test_a_large_model_gains_as_much_as_a_small_one():
    """So what is learned crosses the channel: the side channel carries as much for both."""

    def energy_left(size):
        policy = Fading(40)
        air = airopt.Aggregator(CLEAR, policy)
        for x in differing(size, 40, 0.5):
            air.aggregate([x])
        return policy.fresh_energy[-1] / policy.fresh_energy[0]

    assert energy_left(20_000) < 0.5
    assert energy_left(20_000) == pytest.approx(energy_left(100), rel=0.15)


def test_they_never_add_to_the_energy_of_the_updates():
    policy, (lasting,) = Fading(50), differing(50)
    air = airopt.Aggregator(CLEAR, policy)
    updates = [lasting] * 40 + [lasting / 4, lasting / 1e6, -lasting, lasting[::-1]]
    for x in updates:
        air.aggregate([x])
    plain = np.array([np.sum(x**2) / 50 for x in updates])
    assert policy.fresh_energy[39] < plain[39] / 4
    assert np.all(policy.fresh_energy <= plain * (1 + 1e-9))


def test_the_mean_stays_right_when_a_device_sits_out():
    policy, (lasting,) = Fading(40), differing(50)
    air, active = airopt.Aggregator(CLEAR, policy), np.arange(DEVICES) > 0
    for _ in range(41):  # the last round clears the debts
        air.aggregate([lasting])
    assert policy.fresh_energy[-1] < policy.fresh_energy[0] / 4
    assert_allclose(air.aggregate([lasting], active=active)[0], lasting[1:].mean(0), atol=1e-12)
    assert_allclose(air.aggregate([lasting])[0], 0, atol=1e-12)


def test_a_device_that_is_never_heard_gets_none():
    policy, (lasting,) = Fading(40, heard=np.arange(DEVICES) > 0), differing(50)
    lasting[1:] -= lasting[1:].mean(axis=0)
    air = airopt.Aggregator(CLEAR, policy)
    means = [air.aggregate([lasting])[0] for _ in range(42)]
    assert policy.fresh_energy[-1] < policy.fresh_energy[0] / 2
    assert_allclose(means[-1], 0, atol=1e-12)


def test_a_saved_state_holds_them():
    air, restored = (airopt.Aggregator(CLEAR, Fading(30)) for _ in range(2))
    *earlier, last = differing(50, 30, 0.5)
    for x in earlier:
        air.aggregate([x])
    restored.load_state_dict(air.state_dict())
    assert_array_equal(restored.aggregate([last])[0], air.aggregate([last])[0])


def test_with_exact_gradients_they_take_away_the_floor_that_differing_data_leave():
    def final_gap(control_variates):
        data = learning.synthetic(10, np.arange(20) - 10, 100, 0.2, 0.5)
        task = airopt.Task(learning.LeastSquares(data.features, data.targets), learning.FedSGD(0.2))
        policy = power.LearningAware(control_variates=control_variates)
        link = links.OverTheAir(radio.Network.hexagonal(noise_w=1e-10), policy)
        history = airopt.simulate([task] * 2, link, 300, trials=4, record_every=300)
        return history["optimality_gap"][..., -1].median().item()

    assert final_gap(True) < final_gap(False) / 100


@pytest.mark.parametrize("options, has_them", [
    ({}, True),
    ({"policy": power.Pareto()}, False),
    ({"policy": power.LearningAware(), "scheme": "paper"}, False),
    ({"downlink_power_w": 1}, False),
])  # fmt: skip
def test_only_devices_that_know_the_means_have_them(options, has_them):
    assert links.OverTheAir(CLEAR, **options).resolved_scheme().control_variates is has_them
