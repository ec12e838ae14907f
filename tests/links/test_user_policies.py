"""A policy runs as its author wrote it, and nothing crosses for free."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import airopt
from airopt import learning, links, power, radio
from airopt.links import OverTheAir
from tests.fixtures import Tap, regression, white_tasks

NETWORK = radio.Network.hexagonal(2, [3, 2], noise_w=1e-10, max_power_w=0.5)
STDS = [[1, 0.5, 2], [0.1, 0.3]]
RANDOM = np.random.default_rng(0)
UPDATES = [RANDOM.normal(1, 2, size=(3, 40)), RANDOM.normal(size=(2, 40))]


class Watcher:
    """Sends at full power, keeps what it sees, and counts its steps."""

    declared_metrics = (links.Metric("queue", "Queue length"),)

    def __init__(self):
        self.rounds, self.states = [], []

    def __call__(self, problem):
        return power.MaxPower()(problem)

    def step(self, problem, state):
        self.rounds.append(problem.round)
        self.states.append(state and state[0])
        return self(problem), (len(self.states), problem.signal_std)

    def recorded_values(self, state):
        steps, std = state
        return {"steps": steps, "queue": std, "first": std[:, [0, 3]], "total": std.sum(axis=1)}


def test_powers_phases_and_denoising_factor_are_used_as_given():
    channels = RANDOM.normal(size=(2, 5)) + 1j * RANDOM.normal(size=(2, 5))
    power_w, phase_rad, denoise = np.linspace(0.1, 1, 5), np.arange(5.0), np.array([1e-9, 3])
    air = airopt.Aggregator(
        radio.Network.from_channels(channels, [0, 0, 0, 1, 1], noise_w=1e-40),
        lambda problem: power.evaluate(problem, power_w, denoise, phase_rad=phase_rad),
    )
    means, messages = air.aggregate(UPDATES), np.concatenate(UPDATES)
    symbols = messages / np.sqrt(np.square(messages).mean(axis=1, keepdims=True))
    received = (channels * np.sqrt(power_w) * np.exp(1j * phase_rad)) @ symbols
    assert_allclose(means, received.real / (np.sqrt(denoise) * [3, 2])[:, None], rtol=1e-9)
    assert_array_equal(air.allocation.denoise, denoise)


def test_the_unbiased_denoiser_is_there_when_asked_for():
    air = airopt.Aggregator(NETWORK, power.ChannelInversion(), unbiased=True)
    shrinking = airopt.Aggregator(NETWORK, lambda x: power.evaluate(x, x.max_power_w, 1.0))
    air.aggregate(UPDATES), shrinking.aggregate(UPDATES)
    assert_allclose(air.allocation.effective_gain, 1)
    corrected = airopt.Aggregator(NETWORK, shrinking._link.policy, unbiased=True)
    corrected.aggregate(UPDATES)
    assert shrinking.allocation.effective_gain.max() < 0.01 < corrected.allocation.effective_gain[0]


def test_a_policy_above_its_budget_is_refused_wherever_it_runs():
    def greedy(problem):
        return power.evaluate(problem, problem.max_power_w * [1, 1, 1, 1, 100])

    message = r"greedy gives device 4 \(of cell 1\) 50 W"
    with pytest.raises(ValueError, match=message):
        airopt.Aggregator(NETWORK, greedy).aggregate(UPDATES)
    for link in OverTheAir(NETWORK, greedy, scheme="paper"), links.TakeTurns(NETWORK, greedy):
        with pytest.raises(ValueError, match=message):
            airopt.simulate(white_tasks(STDS, 5), link, rounds=1)


@pytest.mark.parametrize(
    "policy", [power.AveragePower(), power.TruncatedInversion(budget="average")]
)
@pytest.mark.parametrize("correlation", [0, 1])
def test_an_average_budget_holds_over_uploads_and_sampled_clients(policy, correlation):
    network = radio.Network.hexagonal(2, [3, 2], noise_w=1e-9, fading=radio.Rayleigh(correlation))
    tasks = [
        airopt.Task(regression(3), learning.FedSGD(0.02, clients=2)),
        airopt.Task(regression(2), learning.SCAFFOLD(0.02, local_steps=2)),
    ]
    history = airopt.simulate(tasks, OverTheAir(network, policy), rounds=20, trials=8)
    mean_w = history["device_energy"] / history["channel_uses"].isel(round=-1)
    assert 0.8 < mean_w.max() <= 1 + 1e-9


def test_a_policy_sees_the_round():
    watcher, weights = Watcher(), [[1, 3, 4], [1, 1]]
    air = airopt.Aggregator(NETWORK, watcher)
    air.aggregate(UPDATES, weights)
    missed = abs(1 - air.allocation.effective_gain) * air.allocation.signal_std
    air.aggregate(UPDATES, weights, active=[[True, False, True], None])
    first, second = watcher.rounds
    assert (first.number, second.number) == (1, 2)
    assert_allclose(first.update_norm, np.linalg.norm(np.concatenate(UPDATES), axis=1))
    assert_allclose(second.update_norm, first.update_norm * [1, 0, 1, 1, 1])
    assert_allclose(second.weight, [0.2, 0, 0.8, 0.5, 0.5])
    assert_allclose(second.fresh_std, second.weight * [3, 3, 3, 2, 2] * first.update_norm / 40**0.5)
    assert_allclose([first.owed_std, second.owed_std], [np.zeros(5), missed])
    assert_array_equal(second.entries, 40)
    assert_array_equal(second.allowance_w, 0.5)


def test_two_uploads_a_round_share_one_state():
    watcher = Watcher()
    tasks = [airopt.Task(regression(n), learning.ATC(0.1, mixing_rounds=2)) for n in (3, 2)]
    airopt.simulate(tasks, OverTheAir(NETWORK, watcher), rounds=2)
    assert watcher.states == [None, 1, 2, 3]
    assert [round.number for round in watcher.rounds] == [1, 1, 2, 2]


def test_a_policy_has_its_own_values_recorded():
    tap = Tap()
    link = links.Chain(tap, OverTheAir(NETWORK, Watcher(), scheme="paper"))
    history = airopt.simulate(white_tasks(STDS, 9), link, rounds=3, trials=4).isel(round=[1, 2, 3])
    assert history["queue"].dims == ("task", "trial", "round", "agent")
    assert history["queue"].attrs["long_name"] == "Queue length"
    assert_allclose(history["queue"][1, ..., :2], tap.stream(1).std(axis=3).swapaxes(0, 1))
    assert history["queue"][1, ..., 2].isnull().all()
    assert_array_equal(history["first"], history["queue"][..., 0])
    assert_allclose(history["total"][1], history["queue"].sum(["task", "agent"]))
    assert_array_equal(history["steps"][1, 2], [1, 2, 3])


def test_the_history_has_each_devices_energy_and_uploads():
    def in_turn(problem):
        return power.evaluate(problem, 0.25 * (np.arange(5) < problem.round.number))

    history = airopt.simulate(white_tasks(STDS, 10), OverTheAir(NETWORK, in_turn), 4, trials=2)
    assert_array_equal(history["device_uploads"][:, 1], [[4, 3, 2], [1, 0, np.nan]])
    assert_allclose(history["device_energy"], 2.5 * history["device_uploads"])
    assert_allclose(history["device_energy"].sum("agent"), history["transmit_energy"][..., -1])


@pytest.mark.parametrize("options, per_round, feedback", [
    ({}, 2 * 4, 1),
    ({"policy": power.LearningAware(control_variates=False)}, 2 * 3, 1),
    ({"policy": power.Pareto()}, 2 * 2, 1),
    ({"policy": power.Pareto(), "error_feedback": False}, 2 * 1, 0),
    ({"scheme": "paper"}, 2 * 2, 0),
    ({"downlink_power_w": 1}, 2 * 2 + 1, 1),
    ({"scheme": "paper", "error_feedback": True, "downlink_power_w": 1}, 2 * 3 + 2, 1),
])  # fmt: skip
def test_the_history_counts_the_side_channel_and_states_feedback(options, per_round, feedback):
    tasks = [airopt.Task(regression(n), learning.FedSGD(0.1, clients=2)) for n in (3, 2)]
    history = airopt.simulate(tasks, OverTheAir(NETWORK, **options), rounds=3)
    assert np.all(history["side_channel_numbers"] == per_round * np.arange(4))
    assert history.attrs["error_feedback"] == feedback


@pytest.mark.parametrize("policy", [None, power.MaxPower()])
def test_nothing_is_learned_without_power(policy):
    tasks = [airopt.Task(learning.Quadratic(np.ones((n, 4))), learning.FedSGD(0.5)) for n in (3, 2)]
    mute = radio.Network.hexagonal(2, [3, 2], max_power_w=0)
    assert not airopt.simulate(tasks, OverTheAir(mute, policy), rounds=20)["model"].any()
    by_side_channel = airopt.simulate(tasks, OverTheAir(mute, policy, scheme="paper"), rounds=20)
    assert_allclose(by_side_channel["model"], 1, rtol=1e-5)


def test_a_silent_device_adds_nothing():
    def without_the_first(problem):
        return power.evaluate(problem, [0, 0.5, 0.5, 0.5, 0.5], denoise=1e-8)

    means = [
        airopt.Aggregator(NETWORK, without_the_first).aggregate([first, UPDATES[1]])
        for first in (UPDATES[0], UPDATES[0] + [[100], [0], [0]])
    ]
    assert_array_equal(*means)


def test_a_model_of_one_parameter_feels_the_noise():
    network = radio.Network.from_channels([[1.0]], noise_w=2)
    tasks = [airopt.Task(learning.Quadratic([3.0]), learning.FedSGD(1))]
    models = airopt.simulate(tasks, OverTheAir(network), rounds=1, trials=4000)["model"]
    # At 0 dB, and with a lone sender's noise weight of 2, that is 3 × (1 + N(0, 1)) / (1 + 2).
    assert_allclose([models.mean(), models.std()], 1, rtol=0.05)
