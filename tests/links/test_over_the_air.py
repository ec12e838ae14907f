import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import airopt
from airopt import learning, links, power, radio
from airopt.core.streams import Streams
from airopt.learning import bounds
from airopt.links import OverTheAir
from airopt.links.air.uplink import Updates, Uplink
from tests.fixtures import PAW, QUAD, Tap, assert_mean, regression, ridge_tasks, run, white_tasks

STDS = [[1, 0.5, 2], [0.1, 0.3]]


def network(noise_w=1e-12, **options):
    return radio.Network.hexagonal(2, [3, 2], noise_w=noise_w, max_power_w=0.3, **options)


AIR = OverTheAir(network())


def final_gap(tasks, link):
    history = airopt.simulate(tasks, link, rounds=100, trials=12, record_every=100)
    return float(history["optimality_gap"][..., -1].sum("task").mean())


@pytest.mark.parametrize("link", [
    OverTheAir(network()),
    OverTheAir(network(1e-8)),
    OverTheAir(network(), scheme="paper"),
    OverTheAir(network(), power.MaxPower(), scheme="paper"),
    OverTheAir(network(), power.IgnoreInterference(), scheme="paper"),
    OverTheAir(network(), power.Pricing()),
    OverTheAir(network(), power.InterferenceTemperature(), scheme="paper"),
    OverTheAir(network(), power.ChannelInversion(), scheme="paper"),
    OverTheAir(network(), power.TruncatedInversion(), scheme="paper"),
    OverTheAir(network(), power.DeviceSelection(), scheme="paper"),
    OverTheAir(network(), power.WeightedSum()),
    OverTheAir(network(estimation_error=0.1)),
    OverTheAir(network(estimation_error=0.1), power.Naive(), scheme="paper"),
    OverTheAir(network(antennas=3)),
    OverTheAir(network(antennas=2, estimation_error=0.1), scheme="paper"),
    OverTheAir(network(fading=radio.Rician(3), shadowing_db=6)),
    links.TakeTurns(network()),
    links.TakeTurns(network(antennas=2), scheme="paper"),
])  # fmt: skip
def test_the_predicted_error_is_what_real_symbols_suffer(link):
    tasks = white_tasks(STDS, 500, mean=0.3 * (link.scheme == "paper"))
    history = airopt.simulate(tasks, link, rounds=1, trials=600).isel(round=1)
    assert_mean((history["realised_mse"] / history["predicted_mse"]).T, 1)


def test_the_realised_error_is_what_reaches_the_model():
    tap = Tap()
    link = links.Chain(tap, OverTheAir(network(), scheme="paper"))
    history = airopt.simulate(white_tasks(STDS), link, rounds=1, trials=3)
    for cell in range(2):
        error = history["model"][cell] + tap.stream(cell)[0].mean(axis=1)
        assert_allclose(np.square(error).mean(axis=1), history["realised_mse"][cell, :, 1])


@pytest.mark.parametrize("heterogeneity", [0, 0.5])
@pytest.mark.parametrize("noise_w", [1e-7, 1e-11, 1e-13])
def test_the_default_has_at_most_a_quarter_of_the_papers_excess_gap(noise_w, heterogeneity):
    tasks, cells = ridge_tasks(heterogeneity), radio.Network.hexagonal(noise_w=noise_w)
    ideal, paper = (
        final_gap(tasks, links.Ideal()),
        final_gap(tasks, OverTheAir(cells, scheme="paper")),
    )
    assert final_gap(tasks, OverTheAir(cells)) - ideal <= (paper - ideal) / 4


def static(noise_w):
    return ridge_tasks(0.5), radio.Network.hexagonal(
        noise_w=noise_w, fading=radio.Rayleigh(correlation=1)
    )


def never_heard(noise_w):
    cells = radio.Network.hexagonal(noise_w=noise_w)
    rounds = cells.rounds(Streams.seeded(0))
    channels = np.array([next(rounds).true[0] for _ in range(100)]) * (np.arange(20) != 3)
    return ridge_tasks(0.5), radio.Network.from_channels(channels, cells.cell_of, noise_w=noise_w)


def logistic(noise_w):
    sets = [
        learning.synthetic(10, np.arange(6) - 2, 100, 1, 0.5, labels=True, seed=i) for i in (0, 1)
    ]
    algorithm = learning.FedSGD(learning.Decay(20, 20), batch=50)
    tasks = [airopt.Task(learning.Logistic(*data[:2], ridge=0.01), algorithm) for data in sets]
    return tasks, radio.Network.hexagonal(noise_w=noise_w)


@pytest.mark.parametrize("noise_w", [1e-5, 1e-7, 1e-11, 1e-13])
@pytest.mark.parametrize("setting", [static, never_heard, logistic])
def test_the_default_is_no_worse_than_the_paper(setting, noise_w):
    tasks, cells = setting(noise_w)
    assert final_gap(tasks, OverTheAir(cells)) <= final_gap(
        tasks, OverTheAir(cells, scheme="paper")
    )


def test_policies_meet_the_same_channels_and_their_state_is_passed_on():
    class Spy:
        def __init__(self, policy):
            self.policy, self.seen, self.states = policy, [], []

        def __call__(self, problem):
            return self.policy(problem)

        def step(self, problem, state):
            self.seen.append(problem)
            self.states.append(state)
            return self(problem), (state or 0) + 1

    spies, tap = [Spy(power.MaxPower()), Spy(power.Pareto())], Tap()
    for spy in spies:
        link = links.Chain(tap, OverTheAir(network(), spy, scheme="paper"))
        airopt.simulate(white_tasks(STDS, 9), link, rounds=3, trials=2, seed=5)
    assert_array_equal(*([problem.channels for problem in spy.seen] for spy in spies))
    assert_array_equal(spies[0].seen[0].channels, network().draw(2, seed=5))
    assert_array_equal(tap.stream(0), tap.stream(2))
    assert_allclose(spies[0].seen[2].signal_std[:, :3], tap.stream(0)[2].std(axis=2))
    assert spies[0].states == [None, 1, 2]


def test_error_feedback_uses_the_estimates_and_never_the_true_channels():
    cells, updates = network(), [np.random.default_rng(0).normal(size=(1, n, 9)) for n in (3, 2)]
    estimate, *truths = cells.draw(3)[:, None]
    heard, owed = [], []
    for true in truths:
        scheme = OverTheAir(cells).resolved_scheme()
        uplink = Uplink(cells, scheme, power.Controller(scheme.policy), Streams.seeded(0))
        channels = radio.Channels(true, estimate, 1e-11, abs(estimate) ** 2)
        sending = {cell: Updates(x, 1 / x.shape[1]) for cell, x in enumerate(updates)}
        heard.append(uplink.aggregate(sending, channels, round=1)[0].mean)
        owed.append(uplink.memory.feedback.residuals[0])
    assert np.all(heard[0] != heard[1])
    assert owed[0].any()
    assert_array_equal(*owed)


def test_gap_weights_follow_theorem_1():
    tasks, seen = ridge_tasks(), []
    link = OverTheAir(
        radio.Network.hexagonal(),
        lambda p: seen.append(p.gap_weight[0]) or power.MaxPower()(p),
        gap_weight="theorem",
    )
    airopt.simulate(tasks, link, rounds=3)
    for cell, (task, offset) in enumerate(zip(tasks, (8, 10), strict=True)):
        inputs = task.objective.features
        spectrum = np.linalg.eigvalsh(inputs.T @ inputs / 5000 + 1e-4 * np.eye(20))
        steps = 2 / (np.arange(1, 4) + offset)
        decay = 1 - spectrum[0] * steps
        carried = np.array([decay[n:].prod() / (2 * decay[n]) for n in range(3)])
        assert_allclose(np.array(seen)[:, cell], carried * spectrum[-1] * steps**2)


@pytest.mark.parametrize("noise_w, printed_holds", [(1e-7, False), (1e-13, True)])
def test_the_bound_with_bias_holds_where_theorem_1_fails(noise_w, printed_holds):
    tasks = [
        airopt.Task(task.objective, learning.FedSGD(task.algorithm.step)) for task in ridge_tasks()
    ]
    history = airopt.simulate(
        tasks, OverTheAir(radio.Network.hexagonal(noise_w=noise_w), scheme="paper"), 60, 30
    )
    gap = history["optimality_gap"][0].mean("trial")
    assert np.all(gap <= bounds.with_bias(history, tasks[0]).mean("trial"))
    assert bool(np.all(gap <= bounds.theorem_1(history, tasks[0]).mean("trial"))) is printed_holds


def test_tasks_of_other_sizes_and_algorithms_share_the_air():
    tasks = [
        airopt.Task(regression(3, dim=7), learning.FedAvg(0.1, batch=5)),
        airopt.Task(regression(2, dim=3), learning.ATC(0.3, mixing_rounds=2)),
    ]
    history = airopt.simulate(tasks, OverTheAir(network(1e-15)), rounds=40, trials=4)
    gap = history["optimality_gap"].median("trial")
    assert np.all(gap[:, -1] < 0.1 * gap[:, 0])
    assert history["channel_uses"][:, 0, -1].values.tolist() == [7 * 40, 2 * 3 * 40]


def test_a_diverging_cell_does_not_spoil_its_neighbour():
    tasks = [
        airopt.Task(regression(size), learning.FedSGD(step)) for size, step in ((3, 1e9), (2, 0.1))
    ]
    with pytest.warns(RuntimeWarning, match="diverged"):
        history = airopt.simulate(tasks, OverTheAir(network()), rounds=80, trials=3)
    assert history["diverged"].values.tolist() == [[True] * 3, [False] * 3]
    assert history["optimality_gap"][1, :, -1].max() < 0.01


def test_energy_and_channel_uses():
    def costs(kind):
        history = airopt.simulate(white_tasks(STDS, 10), kind(network(), power.MaxPower()), 4)
        return history[["transmit_energy", "channel_uses"]].to_dataarray()[:, :, 0, -1]

    assert_allclose(costs(OverTheAir), [[36, 24], [40, 40]])
    assert_allclose(costs(links.TakeTurns), [[36, 24], [80, 80]])


def test_taking_turns_reaches_the_single_cell_optimum():
    gains = np.array([[0.2, 0.5, 1, 2, 9], [9, 9, 9, 9, 1]])
    cells = radio.Network.from_channels(gains, [0, 0, 0, 0, 1], noise_w=0.2)
    tasks = white_tasks([[1] * 4, [1]], 100_000)
    history = airopt.simulate(tasks, links.TakeTurns(cells, scheme="paper"), rounds=1)
    assert_allclose(history["realised_mse"][0, 0, 1], 29 / 624, rtol=0.02)


def test_the_digital_uplink_counts_shannon_channel_uses():
    gains = np.sqrt([[1, 3, 0, 5, 5], [5, 5, 5, 15, 255]])
    cells, tap = (
        radio.Network.from_channels(gains, [0, 0, 0, 1, 1], noise_w=2, max_power_w=2),
        Tap(),
    )
    link = links.Chain(tap, links.DigitalUplink(cells, bits_per_entry=4))
    history = airopt.simulate(white_tasks(STDS, 100), link, rounds=1, trials=120).isel(round=1)
    bits = 4 * 100 + 128
    assert_allclose(history["channel_uses"], bits * (1 + 1 / 2 + 1 / 4 + 1 / 8))
    assert_allclose(history["transmit_energy"][:, 0], [2 * bits * 1.5, 2 * bits * 0.375])
    heard = tap.stream(0)[0, :, :2]
    error = history["model"][0].values + heard.mean(axis=1)
    assert_mean(error.mean(axis=1), 0)
    assert_mean(
        np.square(error).mean(axis=1) / np.square(np.ptp(heard, axis=2) / 15).sum(axis=1) * 24, 0.98
    )


@pytest.mark.parametrize("scheme, mean_square", [("paper", 4), ("compensated", 5)])
def test_the_downlink_has_the_stated_error(scheme, mean_square):
    gains = np.array([[1, 2j, 0, 0.5], [0.5 + 1j, 1 + 1j, 1, 3]])
    cells, copies = radio.Network.from_channels(gains, [0, 0, 0, 1], noise_w=0.4), []
    starts = np.random.default_rng(0).normal(1, [[2], [5]], size=(2, 200_000))
    tasks = [
        airopt.Task(
            learning.Custom(lambda x: copies.append(x[0]) or 0 * x, agents, 200_000),
            learning.FedSGD(1),
            start=start,
        )
        for agents, start in zip((3, 1), starts, strict=True)
    ]
    airopt.simulate(tasks, OverTheAir(cells, downlink_power_w=2, scheme=scheme), rounds=1)
    interference_w = 2 * (gains[1, :2] / gains[0, :2]).real ** 2 * [1, 4]
    expected = mean_square * (0.2 + interference_w) / (2 * np.array([1, 4]))
    assert_allclose(np.square(copies[0] - starts[0]).mean(axis=1), [*expected, 0], rtol=0.02)


@pytest.mark.parametrize("build, message", [
    (lambda: run(QUAD, learning.DSGD(0.1), PAW, AIR), "CoherentAir"),
    (lambda: run(QUAD, learning.FedSGD(0.1), learning.Server(), AIR), "one task per cell"),
    (lambda: OverTheAir(network(), scheme="papers"), "Did you mean 'paper'"),
    (lambda: OverTheAir(network(), downlink_power_w=-30), "dBm"),
    (lambda: airopt.simulate(white_tasks(STDS), OverTheAir(network(), id)), "evaluate"),
    (lambda: links.Chain(AIR, links.CoherentAir(1)), "Keep one"),
])  # fmt: skip
def test_bad_input(build, message):
    with pytest.raises(ValueError, match=message):
        build()
