"""The default link never blows up where the ideal link has room to spare."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose

import airopt
from airopt import learning, links, power, radio
from airopt.learning import FedAvg, FedSGD, Momentum
from tests.fixtures import ridge_tasks

hexagonal, STATIC = radio.Network.hexagonal, radio.Rayleigh(correlation=1)


@cache
def ridge(agents, cell, dim=20):
    weights = np.resize([1, -2, 3, 0, -2], dim)
    data = learning.synthetic(agents, weights, samples=200, noise_std=0.2, seed=cell)
    return learning.LeastSquares(data.features, data.targets)


def gap_left(algorithm, network, dim=20, trials=8):
    """Return (cells, trials): the gap after 100 rounds, as a share of that at the start."""
    tasks = [
        airopt.Task(ridge(len(devices), cell, dim), algorithm)
        for cell, devices in enumerate(network.members)
    ]
    history = airopt.simulate(tasks, links.OverTheAir(network), 100, trials, record_every=100)
    return (history["optimality_gap"][..., 1] / history["optimality_gap"][..., 0]).values


@pytest.mark.parametrize("algorithm, network, dim, median", [
    pytest.param(FedSGD(0.1, clients=2), hexagonal(), 20, 0.25, id="two clients at -25 dB"),
    pytest.param(FedSGD(0.1), hexagonal(2, 3), 20, 0.15, id="three devices at -25 dB"),
    pytest.param(learning.SAGA(0.05), hexagonal(noise_w=1e-10), 20, 1e-3, id="SAGA"),
    pytest.param(FedSGD(0.5), hexagonal(2, 1), 20, 0.6, id="one device at -25 dB"),
    pytest.param(FedSGD(0.7), hexagonal(2, 1), 20, 0.7, id="and a long step"),
    pytest.param(FedSGD(0.1, server=Momentum()), hexagonal(2, 1), 20, 0.7, id="and momentum"),
    pytest.param(FedSGD(0.5, server=Momentum()), hexagonal(), 20, 0.05, id="long momentum steps"),
    pytest.param(FedSGD(0.7, server=Momentum()), hexagonal(), 20, 0.05, id="longer ones"),
    pytest.param(FedSGD(1.0), hexagonal(noise_w=1e-6), 20, 0.01, id="a long step at -35 dB"),
    pytest.param(learning.SAGA(0.3), hexagonal(), 20, 0.6, id="SAGA at -25 dB"),
    pytest.param(FedSGD(0.7), hexagonal(2, 1, noise_w=1e-9), 20, 1e-6, id="one device"),
    pytest.param(FedSGD(0.7), hexagonal(7, 1, noise_w=1e-13), 20, 1e-6, id="seven such cells"),
    pytest.param(FedSGD(0.6, clients=1), hexagonal(fading=STATIC), 20, 0.4, id="one client"),
    pytest.param(FedSGD(1.0), hexagonal(), 20, 1e-3, id="a long step"),
    pytest.param(FedSGD(1.0), hexagonal(2, 3), 1, 0.01, id="one parameter"),
    pytest.param(FedAvg(0.15), hexagonal(2, 2), 20, 0.2, id="local steps"),
    pytest.param(FedSGD(0.1, server=Momentum()), hexagonal(), 20, 0.02, id="momentum at -25 dB"),
    pytest.param(FedSGD(1.0, server=Momentum()), hexagonal(noise_w=1e-11), 20, 0.01, id="momentum"),
    pytest.param(FedSGD(0.3, server=Momentum()), hexagonal(2, 1), 20, 0.8,
                 id="momentum and one device at -25 dB"),
    pytest.param(FedSGD(1.0, server=Momentum()), hexagonal(2, 1, noise_w=1e-9), 20, 1e-3,
                 id="momentum and one fading device"),
    pytest.param(FedSGD(0.7, server=Momentum()), hexagonal(2, 3), 20, 0.05,
                 id="momentum and three devices"),
    pytest.param(FedSGD(1.0, server=Momentum()), hexagonal(), 20, 1e-3, id="the longest momentum"),
    pytest.param(FedSGD(0.9, server=Momentum(0.4)), hexagonal(2, 2, noise_w=1e-9), 20, 1e-3,
                 id="a little momentum"),
    pytest.param(FedSGD(0.7), hexagonal(2, 1, noise_w=1e-13, estimation_error=0.5), 20, 1e-6,
                 id="half the channel unknown"),
    pytest.param(FedSGD(0.7), hexagonal(3, 2, noise_w=1e-13, phase_error_rad=0.35), 20, 1e-3,
                 id="20 degrees of phase error"),
])  # fmt: skip
def test_every_trial_ends_below_its_start(algorithm, network, dim, median):
    left = gap_left(algorithm, network, dim)
    assert left.max() < 1
    assert np.median(left) < median


@pytest.mark.parametrize("devices, server", [(1, None), (3, Momentum()), (10, Momentum())])
def test_cells_that_must_take_turns_do_not_blow_up(devices, server):
    network = hexagonal(3, devices, noise_w=1e-13, fading=STATIC)
    assert gap_left(FedSGD(1.0, server=server), network, trials=64).max() < 1


@pytest.mark.parametrize("devices, step", [(10, 0.1), (10, 1.0), (1, 0.7)])
@pytest.mark.parametrize("weak_w", [1e-9, 1e-10])
def test_a_hopeless_neighbour_is_as_good_as_none(devices, step, weak_w):
    def left(power_w):
        budgets_w = np.repeat([1, power_w], devices)
        return gap_left(FedSGD(step), hexagonal(2, devices, noise_w=1e-13, max_power_w=budgets_w))

    beside_weak, alone = left(weak_w), left(0)
    assert beside_weak[0].max() < 1e-7
    assert np.median(beside_weak[0]) < 2 * np.median(alone[0]) + 1e-20
    assert np.median(beside_weak[1]) <= 1
    assert beside_weak[1].max() <= 1 + 1e-12
    assert_allclose(alone[1], 1)


@pytest.mark.parametrize("server", [None, Momentum()])
def test_a_cell_that_only_its_best_fades_could_reach_stays_where_it_began(server):
    # At a mean SNR of −33 dB, some rounds pass −28 dB, but they cannot outweigh chance.
    gain = np.random.default_rng(0).exponential(5e-4, size=(100, 1, 1))
    network = radio.Network.from_channels(np.sqrt(gain), noise_w=1)
    assert_allclose(gap_left(FedSGD(1.0, server=server), network), 1, rtol=1e-12)


def test_a_large_model_is_heard_at_such_an_snr():
    gain = np.random.default_rng(0).exponential(5e-4, size=(100, 1, 1))
    air = airopt.Aggregator(radio.Network.from_channels(np.sqrt(gain), noise_w=1))
    assert sum(air.aggregate([np.ones((1, 10_000))])[0].mean() for _ in range(100)) > 1e-3


def test_two_senders_of_a_large_model_are_heard_on_a_static_channel_at_minus_32_db():
    air = airopt.Aggregator(radio.Network.from_channels(np.ones((1, 2)), noise_w=10**3.2))
    assert sum(air.aggregate([np.ones((2, 2000))])[0].mean() for _ in range(20)) > 0.01


def test_channels_that_are_given_count_although_the_network_is_hopeless():
    def means(amplitude):
        air = airopt.Aggregator(radio.Network.from_channels(np.full((1, 10), amplitude), noise_w=1))
        fading = np.random.default_rng(0).rayleigh(size=(20, 1, 10))
        return [air.aggregate([np.ones((10, 100))], channels=0.04 * x)[0] for x in fading]

    assert np.mean(means(0.05)) > 0.1
    assert_allclose(means(1e-6), means(0.05))


def test_a_cell_with_a_small_share_learns_as_well_as_under_the_papers_scheme():
    def final_gap(scheme):
        link = links.OverTheAir(hexagonal(noise_w=1e-13), power.Pareto([0.01, 0.99]), scheme=scheme)
        return airopt.simulate(ridge_tasks(), link, 100, 8, record_every=100)["optimality_gap"]

    assert final_gap("compensated")[1, :, -1].max() <= final_gap("paper")[1, :, -1].max()


def test_what_a_silent_device_held_back_follows_later():
    def every_other_round(problem):
        power_w = problem.signal_std**2 * [1, problem.round.number % 2 == 0]
        return power.evaluate(problem, power_w, denoise=1)

    network = radio.Network.from_channels([[1, 1]], noise_w=1e-30, max_power_w=100)
    air = airopt.Aggregator(network, every_other_round)
    updates = np.random.default_rng(0).normal(size=(10, 2, 100))
    delivered = sum(air.aggregate([x])[0] for x in updates)
    assert_allclose(delivered, updates.mean(axis=1).sum(axis=0), atol=1e-12)


@pytest.mark.parametrize("scheme", ["compensated", "paper"])
def test_once_updates_grow_a_device_catches_up_with_its_fresh_one(scheme):
    def without_round_3(problem):
        power_w = problem.signal_std**2 * (problem.round.number != 3)
        return power.evaluate(problem, power_w, denoise=1)

    network = radio.Network.from_channels(np.ones((1, 4)), noise_w=1e-30, max_power_w=1e4)
    air = airopt.Aggregator(network, without_round_3, scheme=scheme, error_feedback=True)
    updates = np.random.default_rng(0).normal(size=(4, 4, 50)) * np.c_[[1, 9, 9, 9]][..., None]
    updates[3, 0] = np.nan
    for x in updates[:3]:
        air.aggregate([x])
    last, exact = air.aggregate([updates[3]], active=[0, 1, 1, 1])[0], updates[3, 1:].mean(axis=0)
    assert_allclose(last, 2 * exact - exact.mean() * (scheme == "paper"), atol=1e-12)


def test_a_policy_is_told_how_long_the_updates_were_steady_and_how_often_they_grew():
    seen = []

    def half_gain(problem):
        seen.append((problem.round.steady_rounds[0], problem.round.growths[0]))
        return power.evaluate(problem, problem.signal_std**2 / 4, denoise=1)

    network = radio.Network.from_channels(np.ones((1, 10)), noise_w=1e-30, max_power_w=1e6)
    air, update = (
        airopt.Aggregator(network, half_gain),
        np.random.default_rng(0).normal(size=(10, 50)),
    )
    for size in [1] * 4 + [0.1] * 2 + [10] * 3:
        air.aggregate([size * update])
    assert_allclose(
        seen, [(0, 0), (0.5, 0), (1, 0), (1.5, 0), (2, 0), (0, 0), (0, 0), (0, 1), (0, 2)]
    )


def test_a_policy_is_told_of_momentum_and_of_a_rise_past_the_jitter():
    seen = []

    def watching(problem):
        seen.append(problem.round)
        return at_gain(1)(problem)

    def after(sizes):
        network = radio.Network.from_channels(np.ones((1, 2)), noise_w=1e-30, max_power_w=100)
        air = airopt.Aggregator(network, watching, momentum=True)
        for size in [*sizes, 1]:
            air.aggregate([np.full((2, 4), size)])
        return seen[-1].momentum[0], seen[-1].has_risen[0], seen[-1].jitter[0]

    assert after([1] * 40) == (0.9, False, 0)
    assert after([1] * 40 + [1.05])[1]
    assert after([0.95, 1.05] * 20 + [1.1]) == (0.9, False, pytest.approx(0.1, abs=0.01))


@pytest.mark.parametrize("subcarriers", [None, 3])
def test_a_policy_can_have_a_debt_repaid_in_parts(subcarriers):
    gains = np.random.default_rng(1).uniform(0.6, 1.1, size=(30, 8))

    def at_those_gains(problem):
        wanted = gains[problem.round.number - 1] * problem.signal_std
        return power.evaluate(
            problem, np.broadcast_to(wanted**2, problem.answer_shapes[0]), denoise=1
        )

    at_those_gains.most_repaid = 2
    channels = np.ones((1, 8)) if subcarriers is None else np.ones((1, subcarriers, 1, 8))
    source = {} if subcarriers is None else {"subcarriers": subcarriers}
    network = radio.Network.from_channels(channels, noise_w=1e-30, max_power_w=1e4, **source)
    air, owed = airopt.Aggregator(network, at_those_gains), 0
    for gain, update in zip(gains, np.random.default_rng(0).normal(size=(30, 8, 100)), strict=True):
        delivered = gain[:, None] * (update + 2 / 7 * owed)
        owed = owed + update - delivered
        assert_allclose(air.aggregate([update])[0], delivered.mean(axis=0), atol=1e-12)


def test_a_residual_shrinks_with_the_updates_while_its_device_sits_out():
    def after_round_1(problem):
        power_w = problem.signal_std**2 * (problem.round.number > 1)
        return power.evaluate(problem, power_w, denoise=1)

    network = radio.Network.from_channels(np.ones((1, 2)), noise_w=1e-30, max_power_w=1e4)
    air, small = airopt.Aggregator(network, after_round_1), np.full((2, 5), 1e-3)
    air.aggregate([np.ones((2, 5))])
    for _ in range(40):
        air.aggregate([small], active=[0, 1])
    # It owed 1, and now owes one update at most.
    assert_allclose(air.aggregate([small], active=[1, 0])[0], 2e-3, rtol=1e-6)


def at_gain(gain):
    return lambda problem: power.evaluate(problem, (gain * problem.signal_std) ** 2, denoise=1)


@pytest.mark.parametrize("momentum", [True, False])
def test_under_momentum_a_slow_change_arrives_without_delay(momentum):
    network = radio.Network.from_channels(np.ones((1, 10)), noise_w=1e-30, max_power_w=1e4)
    air = airopt.Aggregator(network, at_gain(0.4), momentum=momentum)
    angles = 0.1 * np.arange(60)
    turning = np.column_stack([np.cos(angles), np.sin(angles)])
    means = [air.aggregate([np.tile(update, (10, 1))])[0] for update in turning]
    delay = np.angle(np.exp(1j * angles[-1]) / (means[-1] @ [1, 1j])) / 0.1
    # Feedback at a gain γ is a first-order filter, which delays by (1 − γ)/γ rounds.
    assert delay == pytest.approx(0 if momentum else 1.5, abs=0.05)


@pytest.mark.parametrize("noise_ratio, rounds", [(0.5, 0.5), (2, 2), (50, 5)])
def test_under_momentum_the_ap_advances_by_the_noises_share(noise_ratio, rounds):
    # Four messages of size 1 arrive with an energy of 4, and half of the noise is in phase.
    network = radio.Network.from_channels(np.ones((1, 4)), noise_w=8 * noise_ratio, max_power_w=2)
    plain, ahead = (airopt.Aggregator(network, at_gain(1), momentum=x) for x in (False, True))
    last = 0
    for update in np.random.default_rng(0).choice([-1.0, 1.0], size=(3, 4, 30)):
        (mean,) = plain.aggregate([update])
        assert_allclose(ahead.aggregate([update])[0], mean + rounds * (mean - last), atol=1e-9)
        last = mean


@pytest.mark.parametrize("senders, stops", [(3, True), (4, False)])
def test_momentum_does_not_carry_a_model_on_once_its_few_senders_drop_away(senders, stops):
    def for_three_rounds(problem):
        return at_gain(problem.round.number <= 3)(problem)

    network = radio.Network.from_channels(np.ones((1, senders)), noise_w=1e-30, max_power_w=100)
    air, velocity = airopt.Aggregator(network, for_three_rounds, momentum=0.8), 0
    for _ in range(5):
        velocity = 0.8 * velocity + air.aggregate([np.ones((senders, 4))])[0]
    assert_allclose(velocity, 0 if stops else 0.8**2 * (1 + 0.8 + 0.8**2), atol=1e-12)


def test_with_momentum_and_equal_data_the_default_beats_ignoring_interference():
    def final_gap(link):
        def at(step):
            algorithm = FedSGD(learning.Decay(10 * step, 10), 20, server=Momentum())
            tasks = [airopt.Task(ridge(10, cell, 40), algorithm) for cell in range(2)]
            history = airopt.simulate(tasks, link, 100, trials=8, record_every=100)
            return history["optimality_gap"][..., -1].mean().item()

        return min(map(at, (0.06, 0.09, 0.13)))

    network, ideal = hexagonal(noise_w=1e-8), final_gap(links.Ideal())
    rival = final_gap(links.OverTheAir(network, power.IgnoreInterference(), scheme="paper"))
    assert final_gap(links.OverTheAir(network)) - ideal < 0.6 * (rival - ideal)


@pytest.mark.parametrize("server, momentum", [
    (None, False), (Momentum(0.9), True), (Momentum(0.2), 0.2),
])  # fmt: skip
def test_the_link_learns_of_momentum_from_the_algorithm(server, momentum):
    def model(**options):
        tasks = [airopt.Task(ridge(3, cell), FedSGD(0.01, server=server)) for cell in range(2)]
        link = links.OverTheAir(hexagonal(2, 3, noise_w=1e-9), **options)
        return airopt.simulate(tasks, link, rounds=5)["model"].values

    assert np.array_equal(model(), model(momentum=momentum))
    assert not np.allclose(model(), model(momentum=not momentum))
    assert not np.allclose(model(), model(momentum=0.7))


@pytest.mark.parametrize("momentum", [1, -0.1, "yes"])
def test_a_momentum_that_no_optimiser_has_is_refused(momentum):
    with pytest.raises(ValueError, match="momentum must be"):
        airopt.Aggregator(hexagonal(), momentum=momentum)


def test_adam_keeps_its_step_over_the_air():
    def final_gap(link):
        tasks = [
            airopt.Task(ridge(10, cell), FedSGD(0.02, server=learning.Adam())) for cell in (0, 1)
        ]
        return airopt.simulate(tasks, link, 100, 4, record_every=100)["optimality_gap"][..., -1]

    assert final_gap(links.OverTheAir(hexagonal())).median() < 2 * final_gap(links.Ideal()).median()


def test_noisy_batches_do_not_pass_for_a_long_step():
    task = airopt.Task(ridge(5, 0), FedSGD(0.002, batch=5, server=Momentum()))
    history = airopt.simulate(task, links.OverTheAir(hexagonal(1, 5)), 200, 16, record_every=200)
    gap = history["optimality_gap"]
    assert np.quantile(gap[..., 1] / gap[..., 0], 0.25) < 0.05  # the better heard cells


def test_a_silent_cell_with_momentum_warns_of_nothing(recwarn):
    air = airopt.Aggregator(hexagonal(1, 3, noise_w=1e-3), momentum=True)
    for update in 1e12 * np.random.default_rng(0).normal(size=(30, 3, 5)):
        assert not air.aggregate([update])[0].any()
    assert not recwarn


@pytest.mark.parametrize("senders, updates", [(10, 7), (5, 3.5), (3, 3), (2, 2)])
def test_sampled_clients_may_owe_fewer_updates(senders, updates):
    network = radio.Network.from_channels(np.ones((1, 10)), noise_w=1e-30)
    air = airopt.Aggregator(network, at_gain(0))
    for _ in range(20):
        air.aggregate([np.ones((10, 4))], active=np.arange(10) < senders)
    assert_allclose(air.allocation.signal_std[0], (1 + updates) * 10 / senders)


@pytest.mark.parametrize("momentum, growths", [(None, 1), (True, 1), (False, 0)])
def test_a_growth_is_soon_forgotten_only_where_there_is_no_momentum(momentum, growths):
    seen = []

    def watching(problem):
        seen.append(problem.round.growths[0])
        return at_gain(1)(problem)

    network = radio.Network.from_channels(np.ones((1, 10)), noise_w=1e-30, max_power_w=100)
    air = airopt.Aggregator(network, watching, momentum=momentum)
    for size in [1] * 5 + [1.6] * 10:
        air.aggregate([np.full((10, 4), size)])
    assert (max(seen), seen[-1]) == (1, growths)
