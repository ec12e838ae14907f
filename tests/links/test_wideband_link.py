import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import airopt
from airopt import links, power, radio
from airopt.links import OverTheAir
from airopt.links.air.spreading import subcarrier_order
from tests.fixtures import assert_mean, ridge_tasks, white_tasks

STDS = [[1, 0.5, 2], [0.1, 0.3]]
BAND = {"subcarriers": 6, "bandwidth_hz": 1e6, "delay_spread_s": 1e-6}


def network(**options):
    return radio.Network.hexagonal(2, [3, 2], **{"noise_w": 1e-11, "max_power_w": 0.3} | options)


@pytest.mark.parametrize("link", [
    OverTheAir(network(**BAND)),
    OverTheAir(network(**BAND), scheme="paper"),
    OverTheAir(network(**BAND), power.WaterFilling()),
    OverTheAir(network(**BAND), power.AveragePower()),
    OverTheAir(network(**BAND), power.Pricing(), unbiased=True),
    OverTheAir(network(**BAND, estimation_error=0.1), power.Naive(power.WaterFilling())),
    OverTheAir(network(**BAND, cell_power_w=0.2, phase_error_rad=0.4)),
    links.TakeTurns(network(**BAND, phase_error_rad=0.4)),
    OverTheAir(network(phase_error_rad=0.4), power.Pareto()),
    OverTheAir(network(phase_error_rad=[0, 0.2, 0.5, 1, 0.1]), power.Pareto(phases="free")),
    OverTheAir(network(phase_error_rad=0.4), power.Naive(power.Pareto(phases="free"))),
    OverTheAir(network(phase_error_rad=0.4, antennas=2)),
])  # fmt: skip
def test_the_predicted_error_is_the_mean_of_what_real_symbols_suffer(link):
    trials = 2000 if np.any(link.network.phase_error_rad) else 300  # its error has a heavy tail
    history = airopt.simulate(white_tasks(STDS, 200), link, rounds=1, trials=trials).isel(round=1)
    assert_mean((history["realised_mse"] / history["predicted_mse"]).T, 1)


def test_a_device_has_one_error_of_phase_for_all_entries_of_a_round():
    channels = np.full((4, 1, 1), 1e-3)
    cell = radio.Network.from_channels(channels, subcarriers=4, noise_w=1e-30, phase_error_rad=0.5)
    air = links.Aggregator(cell, power.Naive(), error_feedback=False)
    gains = np.array([air.aggregate([np.ones((1, 8))])[0] for _ in range(400)])
    assert_allclose(gains, gains[:, :1] * np.ones(8), atol=1e-9)
    assert_mean(gains[:, 0], np.exp(-(0.5**2) / 2))  # of cos δ
    assert_mean(gains[:, 0] ** 2, (1 + np.exp(-2 * 0.5**2)) / 2)


@pytest.mark.parametrize("options", [{}, {"scheme": "paper", "error_feedback": True}])
def test_identical_subcarriers_agree_with_the_flat_link(options):
    flat, wide = (
        airopt.simulate(ridge_tasks(), OverTheAir(cells, **options), rounds=8, trials=2)
        for cells in (
            radio.Network.hexagonal(noise_w=1e-9, bandwidth_hz=1e6),
            radio.Network.hexagonal(noise_w=1e-9, **BAND | {"delay_spread_s": 0}),
        )
    )
    for name in ("model", "predicted_mse", "realised_mse", "joules", "seconds"):
        assert_allclose(wide[name], flat[name], rtol=1e-5, atol=1e-12)


@pytest.mark.parametrize(("size", "dtype"), [(3, float), (50, float), (40_001, np.float32)])
def test_each_entry_gets_the_gains_of_its_subcarrier(size, dtype):
    cells, random = network(**BAND, noise_w=1e-40), np.random.default_rng(0)
    air = links.Aggregator(cells, power.MaxPower(), scheme="paper")
    for upload in range(3):
        channels, values = cells.draw(1, upload)[0], random.normal(size=(5, size)).astype(dtype)
        heard = air.aggregate([values[:3], values[3:]], channels=channels)
        used = subcarrier_order(6, upload)[np.arange(size) % 6]
        symbols = (values.T - values.mean(axis=1)) / values.std(axis=1)
        sent = (np.sqrt(air.allocation.power_w) * air.allocation.phasor)[used] * symbols
        real_part = np.einsum("imk,ik->im", channels[used], sent).real
        expected = real_part[:, 1] / np.sqrt(air.allocation.denoise[used, 1]) / 2
        assert_allclose(heard[1], expected + values[3:].mean(), atol=1e-5)


@pytest.mark.parametrize("subcarriers", [1, 2, 6, 64, 100])
def test_an_entry_meets_every_subcarrier_in_turn(subcarriers):
    visited = [subcarrier_order(subcarriers, upload)[0] for upload in range(subcarriers)]
    assert sorted(visited) == list(range(subcarriers))


@pytest.mark.parametrize("scheme", ["compensated", "paper"])
def test_feedback_delivers_what_a_dead_stretch_of_the_band_missed(scheme):
    channels = np.full((32, 1, 2), 1e-3) * (np.arange(32) >= 8)[:, None, None]
    cell = radio.Network.from_channels(channels, subcarriers=True, noise_w=1e-20)
    air = links.Aggregator(cell, scheme=scheme, error_feedback=True)
    updates = np.random.default_rng(0).uniform(1, 3, size=(2, 64))
    delivered = np.array([air.aggregate([updates])[0] for _ in range(20)])
    behind = np.cumsum(updates.mean(axis=0) - delivered, axis=0)
    assert np.all(abs(behind) <= 1.001 * updates.mean(axis=0))  # never more than one round


def test_a_bandwidth_gives_seconds_and_joules():
    cells, tasks = network(**BAND), white_tasks(STDS, 600)
    history = airopt.simulate(tasks, OverTheAir(cells, power.MaxPower()), rounds=2).isel(trial=0)
    assert_allclose(history["seconds"], [[0, 6e-4, 12e-4]] * 2)
    assert_allclose(history["joules"][:, -1], [3 * 0.3 * 12e-4, 2 * 0.3 * 12e-4])
    digital = airopt.simulate(tasks, links.DigitalUplink(network(bandwidth_hz=1e3)), rounds=1)
    assert_allclose(digital["seconds"], digital["channel_uses"] / 1e3)
    assert airopt.simulate(tasks, OverTheAir(network()), rounds=1)["seconds"].isnull().all()


def test_an_aggregator_counts_its_costs_and_resumes_on_the_same_subcarriers():
    cells = network(**BAND, phase_error_rad=0.1)
    air, resumed = (links.Aggregator(cells, power.MaxPower()) for _ in range(2))
    updates = [np.random.default_rng(0).normal(size=(3, 60)), None]
    air.aggregate(updates)
    resumed.load_state_dict(air.state_dict())
    assert_array_equal(resumed.aggregate(updates)[0], air.aggregate(updates)[0])
    assert_allclose([resumed.seconds, resumed.joules], [[12e-5, 0], [0.9 * 12e-5, 0]])


def test_a_budget_is_the_total_over_the_band():
    def whole_budget_everywhere(problem):
        return power.evaluate(problem, 0.3)

    with pytest.raises(ValueError, match=r"1\.8 W .* exceeds its max_power_w of 0\.3 W"):
        links.Aggregator(network(**BAND), whole_budget_everywhere).aggregate([np.eye(3), None])


def test_links_that_cannot_use_subcarriers_are_refused():
    with pytest.raises(ValueError, match="DigitalUplink needs a network without subcarriers"):
        links.DigitalUplink(network(**BAND))
    with pytest.raises(ValueError, match="Leave out downlink_power_w"):
        OverTheAir(network(**BAND), downlink_power_w=1.0)
