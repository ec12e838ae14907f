"""Sign codes take back what a steady neighbour has added."""

import numpy as np
import pytest

import airopt
from airopt import power, radio


def full_power(problem):
    return power.evaluate(problem, 1, denoise=1)


def interference(channels):
    """Return (rounds, cells, size): what each AP hears of other cells' unchanging updates."""
    cells, devices = channels.shape[-2:]
    cell_of, band = np.arange(devices) % cells, {"subcarriers": True} if channels.ndim > 3 else {}
    own = np.arange(cells)[:, None] == cell_of
    network = radio.Network.from_channels(
        channels[0], cell_of, noise_w=1e-30, max_power_w=9, **band
    )
    updates = list(np.random.default_rng(1).normal(size=(cells, devices // cells, 200)))
    together, apart = (airopt.Aggregator(network, full_power, error_feedback=False) for _ in "ab")
    heard = [together.aggregate(updates, channels=h) for h in channels]
    return np.subtract(heard, [apart.aggregate(updates, channels=h * own) for h in channels])


def rayleigh(rounds, cells, devices, seed=0):
    return np.random.default_rng(seed).normal(size=(rounds, cells, devices, 2)) @ [1, 1j]


@pytest.mark.parametrize("cells", [2, 3, 4, 7])
@pytest.mark.parametrize("seed", range(3))
def test_on_a_static_channel_it_does_not_add_up(cells, seed):
    heard = interference(np.repeat(rayleigh(1, cells, 2 * cells, seed), 64, axis=0))
    # With fixed signs the sum would be 64 times one round's, and with random ones 8 times.
    assert np.std(heard.sum(axis=0)) < 3 * np.std(heard[0])


@pytest.mark.parametrize("cells, subcarriers", [(2, 2), (2, 8), (3, 5)])
def test_nor_does_it_on_a_static_band(cells, subcarriers):
    heard = interference(np.repeat(rayleigh(subcarriers, cells, 2 * cells)[None], 400, axis=0))
    assert np.std(heard.mean(axis=0)) < 0.1 * np.std(heard)


@pytest.mark.parametrize("cells", [2, 3])
def test_under_fading_less_adds_up_than_under_any_fixed_order_of_signs(cells):
    heard = interference(rayleigh(400, cells, 2 * cells))
    sums = heard.reshape(20, 20, cells, -1).sum(axis=1)
    # A fixed order would leave the rounds independent, and the variance of a sum 20 times as large.
    assert np.var(sums) < 0.6 * 20 * np.var(heard)
