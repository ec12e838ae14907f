"""Scaled entries lower the noise, and change neither the mean nor the power that is sent."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import airopt
from airopt import links, power, radio

SIZES = np.resize([4, 1, 0.3, 0.3, 0.3], 2000)


class Inverting:
    """Lets every device arrive with a gain of 1, at the least noise that the budgets allow."""

    def __init__(self, scales_entries=True):
        self.scales_entries = scales_entries

    def __call__(self, problem):
        denoise = 1 / problem.signal_std.max() ** 2
        return power.evaluate(problem, denoise * problem.signal_std**2, denoise=denoise)


def one_cell(devices=3, noise_w=0.1):
    return radio.Network.from_channels(np.ones((1, devices)), noise_w=noise_w)


def errors(air, updates):
    return np.array([np.mean((air.aggregate([x])[0] - x.mean(axis=0)) ** 2) for x in updates])


def white(rounds, sizes, devices=3):
    return np.random.default_rng(0).normal(size=(rounds, devices, len(sizes))) * sizes


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_noise_falls_nearly_as_far_as_any_scales_could_take_it(dtype):
    updates = white(60, SIZES).astype(dtype)
    scaled, equal = (
        errors(airopt.Aggregator(one_cell(), Inverting(on)), updates)[40:].mean()
        for on in (True, False)
    )
    least = SIZES.mean() ** 2 / np.mean(SIZES**2)  # by the Cauchy-Schwarz inequality
    assert 0.98 * least < scaled / equal < 1.15 * least


def test_entries_that_are_alike_keep_equal_scales():
    updates = white(30, np.ones(2000))
    scaled, equal = (
        errors(airopt.Aggregator(one_cell(), Inverting(on)), updates) for on in (True, False)
    )
    assert_allclose(scaled, equal, rtol=0.01)


def test_a_mean_that_is_unlike_its_terms_does_not_mislead_for_long():
    mean, cancelling = np.resize([1.0, 0], 2000), np.resize([0, 3.0], 2000)
    updates = [np.stack([mean + cancelling, mean - cancelling])] * 40
    scaled, equal = (
        errors(airopt.Aggregator(one_cell(2, 1e-3), Inverting(on)), updates) for on in (True, False)
    )
    assert scaled[:5].max() > 1.1 * equal[:5].max()
    assert scaled[15:].mean() < 1.05 * equal[15:].mean()


@pytest.mark.parametrize("size", [1, 2, 7, 40_000])
def test_without_noise_the_mean_arrives_exactly(size):
    updates = white(12, np.resize(SIZES, size))
    assert errors(airopt.Aggregator(one_cell(noise_w=1e-40), Inverting()), updates).max() < 1e-28


def test_a_neighbour_hears_the_power_that_the_policy_set():
    def quarter_watt(problem):
        return power.evaluate(problem, [0.25, 0], denoise=1)

    quarter_watt.scales_entries = True
    network = radio.Network.from_channels([[1, 0], [3, 1]], [0, 1], noise_w=1e-30)
    air, updates = airopt.Aggregator(network, quarter_watt), white(20, SIZES, devices=1)
    for x in updates[1:]:
        air.aggregate([x, None])
    heard = air.aggregate([updates[0], np.zeros((1, len(SIZES)))])[1]
    assert_allclose(np.mean(heard**2), 3**2 * 0.25)
    assert np.std(heard[::5]) / np.std(heard[2::5]) < 0.5 * SIZES[0] / SIZES[2]


def test_a_message_of_another_size_starts_afresh():
    air = airopt.Aggregator(one_cell(noise_w=1e-40), Inverting(), error_feedback=False)
    assert errors(air, [*white(9, SIZES), *white(9, SIZES[:50])]).max() < 1e-28


def test_a_restored_aggregator_has_the_same_scales():
    first, second = (airopt.Aggregator(radio.Network.hexagonal(1, 3, noise_w=1e-12)) for _ in "ab")
    updates = white(12, SIZES)
    errors(first, updates[:10])
    second.load_state_dict(first.state_dict())
    assert_array_equal(errors(first, updates[10:]), errors(second, updates[10:]))


@pytest.mark.parametrize("options, scaled", [
    ({}, True),
    ({"policy": power.Naive(power.LearningAware())}, True),
    ({"policy": power.LearningAware(scales_entries=False)}, False),
    ({"policy": power.Pareto()}, False),
    ({"policy": power.LearningAware(), "scheme": "paper"}, False),
    ({"downlink_power_w": 1}, False),
])  # fmt: skip
def test_entries_are_scaled_only_where_asked_and_where_devices_can_know_how(options, scaled):
    assert links.OverTheAir(one_cell(), **options).resolved_scheme().scales_entries is scaled
