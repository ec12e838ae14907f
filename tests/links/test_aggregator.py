import io
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import airopt
from airopt import links, power, radio
from tests.fixtures import Tap, white_tasks

RANDOM = np.random.default_rng(0)
CHANNELS = RANDOM.normal(size=(2, 5)) + 1j * RANDOM.normal(size=(2, 5))
CELL_OF = np.array([1, 0, 0, 1, 0])
UPDATES = [RANDOM.normal(1, 2, size=(3, 5000)), RANDOM.normal(size=(2, 30))]
APART = radio.Network.from_channels(CHANNELS * (np.arange(2)[:, None] == CELL_OF), noise_w=1e-20)
CLOSE = radio.Network.from_channels(CHANNELS, CELL_OF, noise_w=1e-20)


def test_the_papers_equations_symbol_by_symbol():
    air = airopt.Aggregator(APART, power.MaxPower(), scheme="paper")
    means = air.aggregate(UPDATES, channels=CHANNELS)
    symbols, offsets = np.zeros((5, 5000)), [update.mean() for update in UPDATES]
    for cell, update in enumerate(UPDATES):
        normalised = (update - update.mean(axis=1, keepdims=True)) / update.std(
            axis=1, keepdims=True
        )
        symbols[cell == CELL_OF, : update.shape[1]] = normalised
    own = CHANNELS[CELL_OF, range(5)]
    received = CHANNELS * own.conj() / abs(own) @ symbols
    for cell, update in enumerate(UPDATES):
        expected = (
            received[cell].real / np.sqrt(air.allocation.denoise[cell]) / len(update)
            + offsets[cell]
        )
        assert_allclose(means[cell], expected[: update.shape[1]], atol=1e-8)
    assert air.allocation.power_w.tolist() == [1] * 5


def test_it_is_the_simulators_link():
    network, tap = radio.Network.hexagonal(2, 3, noise_w=1e-11, estimation_error=0.05), Tap()
    link = links.Chain(tap, links.OverTheAir(network))
    history = airopt.simulate(white_tasks([[1, 2, 3]] * 2, 50), link, rounds=4, seed=3)
    air = airopt.Aggregator(network, seed=3)
    means = [air.aggregate([tap.stream(cell)[round, 0] for cell in (0, 1)]) for round in range(4)]
    assert_allclose(-np.sum(means, axis=0), history["model"][:, 0], rtol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_weights_and_absent_devices(dtype):
    updates = [update.astype(dtype) for update in UPDATES]
    updates[0][1] = np.nan
    for weights in [[10, 5, 30], [1, 3]], [1, 10, 5, 3, 30]:
        air = airopt.Aggregator(APART)
        means = air.aggregate(updates, weights, active=[[True, False, True], None])
        assert_allclose(means[0], (updates[0][0] + 3 * updates[0][2]) / 4, atol=1e-4)
        assert_allclose(means[1], (updates[1][0] + 3 * updates[1][1]) / 4, atol=1e-4)
        assert [mean.dtype for mean in means] == [dtype, dtype]
        assert air.allocation.power_w[2] == 0


def test_constant_messages_and_silent_cells_under_the_papers_scheme():
    network = radio.Network.from_channels(CHANNELS, CELL_OF, noise_w=1)
    air = airopt.Aggregator(network, power.MaxPower(), scheme="paper")
    means = air.aggregate([np.full((3, 7), 0.1) * [[1], [2], [6]], None])
    assert_allclose(means[0], 0.3, rtol=1e-14)
    assert means[1] is None
    assert not air.allocation.power_w.any()
    assert not np.concatenate(air.aggregate([UPDATES[0][:, :7], UPDATES[1]], active=False)).any()


def test_feedback_and_sign_codes_remove_the_bias_of_a_static_channel():
    def lasting_error(**options):
        air = airopt.Aggregator(CLOSE, **options)
        means = [air.aggregate([update[:, :30] for update in UPDATES])[1] for _ in range(200)]
        return np.square(np.mean(means, axis=0) - UPDATES[1].mean(axis=0)).mean()

    assert lasting_error() < 1e-3 * lasting_error(scheme="paper")


@pytest.mark.parametrize("policy, updates", [
    pytest.param(power.Pareto(), 1 + 3, id="as many updates as the cell has senders"),
    pytest.param(power.LearningAware(scales_entries=False), 1 + 2, id="as the policy repays"),
])  # fmt: skip
def test_the_memory_of_a_device_that_is_never_heard_stays_bounded(policy, updates):
    air = airopt.Aggregator(CLOSE, policy)
    for _ in range(100):
        air.aggregate(UPDATES, channels=CHANNELS * [1, 0, 1, 1, 1])
    message_size = air.allocation.signal_std[1] / np.sqrt(np.square(UPDATES[0][1]).mean())
    assert abs(message_size - updates) < 0.1
    assert abs(air.aggregate(UPDATES)[0] - UPDATES[0].mean(axis=0)).std() < 5


def test_reset_starts_again_and_a_refused_round_changes_nothing():
    air = airopt.Aggregator(radio.Network.hexagonal(2, [3, 2], noise_w=1e-11))
    first, second = air.aggregate(UPDATES)[1], air.aggregate(UPDATES)[1]
    air.reset()
    assert_array_equal(air.aggregate(UPDATES)[1], first)
    with pytest.raises(ValueError, match="cell 1, device 1 holds NaN"):
        air.aggregate([UPDATES[0], UPDATES[1] * [[1], [np.nan]]])
    with pytest.raises(ValueError, match="reset"):
        air.aggregate([UPDATES[0], UPDATES[1][:, :5]])
    assert_array_equal(air.aggregate(UPDATES)[1], second)


@pytest.mark.parametrize("arguments, message", [
    ({"updates": UPDATES[:1]}, "2 cells"),
    ({"updates": UPDATES[::-1]}, r"cell 0.*\(3, size\)"),
    ({"updates": UPDATES, "weights": [[1, -1, 1], [1, 1]]}, "negative"),
    ({"updates": UPDATES, "weights": np.array(-1)}, "negative"),
    ({"updates": UPDATES, "weights": [[1, [2], 3], [1, 1]]}, "weights must be an array"),
    ({"updates": UPDATES, "weights": [1, 2]}, "weights has shape"),
    ({"updates": UPDATES, "active": [[0, 1, 2], [0, 1]]}, "not device numbers"),
    ({"updates": UPDATES, "channels": CHANNELS.T}, r"\(2, 5\)"),
])  # fmt: skip
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        airopt.Aggregator(CLOSE).aggregate(**arguments)


def test_theorem_weights_are_refused_without_a_task():
    with pytest.raises(ValueError, match="Give numbers"):
        airopt.Aggregator(CLOSE, gap_weight="theorem")


class Tally(NamedTuple):
    rounds: int
    spent_w: np.ndarray


class Tiring:
    """Sends the less, the more it has sent."""

    def __call__(self, problem):
        return self.step(problem, None)[0]

    def step(self, problem, state):
        state = state or Tally(0, np.zeros(5))
        power_w = problem.max_power_w / (1 + state.spent_w) / problem.round.number
        return power.evaluate(problem, power_w), Tally(state.rounds + 1, state.spent_w + power_w)


def through_torch(state):
    torch, file = pytest.importorskip("torch"), io.BytesIO()
    torch.save(state, file)
    file.seek(0)
    return torch.load(file)


@pytest.mark.parametrize("policy, antennas, store", [
    (None, None, through_torch),
    (None, 2, dict),
    (power.AveragePower(), None, through_torch),
    (power.TruncatedInversion(budget="average"), None, dict),
    (power.Pricing(), None, through_torch),
    (Tiring(), None, dict),
])  # fmt: skip
def test_a_restored_aggregator_goes_on_identically(policy, antennas, store):
    network = radio.Network.hexagonal(
        2, [3, 2], noise_w=1e-9, fading=radio.Rayleigh(0.999), estimation_error=0.01,
        antennas=antennas,
    )  # fmt: skip
    updates = [UPDATES[0][:, :9].astype(np.float32), UPDATES[1]]
    air, resumed = (airopt.Aggregator(network, policy, seed) for seed in (4, 5))
    air.aggregate(updates), air.aggregate([None, updates[1]]), air.aggregate(updates)
    state = air.state_dict()
    expected = [np.concatenate(air.aggregate(updates)) for _ in range(4)]
    state = store(state)
    for _ in range(2):  # loading leaves the saved state as it was
        resumed.load_state_dict(state)
        assert_array_equal([np.concatenate(resumed.aggregate(updates)) for _ in range(4)], expected)


def test_a_state_that_does_not_fit_is_refused_and_changes_nothing():
    air, untouched = airopt.Aggregator(CLOSE), airopt.Aggregator(CLOSE)
    air.aggregate(UPDATES), untouched.aggregate(UPDATES)
    with pytest.raises(ValueError, match="saved with policy='MaxPower'"):
        air.load_state_dict(airopt.Aggregator(CLOSE, power.MaxPower()).state_dict())
    with pytest.raises(ValueError, match="state_dict"):
        air.load_state_dict({"weight": 1})
    assert_array_equal(air.aggregate(UPDATES)[0], untouched.aggregate(UPDATES)[0])


@pytest.mark.parametrize("size", [1e-25, 1e19])
def test_float32_keeps_its_whole_range(size):
    updates = (size * UPDATES[0] * np.resize([5, 1], 5000)).astype(np.float32)
    air = airopt.Aggregator(radio.Network.hexagonal(1, 3, noise_w=1e-20))
    for _ in range(6):
        assert_allclose(air.aggregate([updates])[0] / size, updates.mean(axis=0) / size, atol=0.01)


@pytest.mark.parametrize("dtype, size", [(np.float32, 1e21), (np.float64, 1e99)])
def test_one_enormous_update_does_not_lock_its_device_out(dtype, size):
    air, updates = airopt.Aggregator(radio.Network.hexagonal(1, 3)), UPDATES[0].astype(dtype)
    air.aggregate([updates * np.array([[1], [size], [1]], dtype)])
    assert np.isfinite(air.aggregate([updates], active=[1, 0, 1])).all()
    assert np.isfinite(air.aggregate([updates])).all()


@pytest.mark.parametrize("momentum", [False, True])
def test_a_cell_without_senders_gets_zeros_and_keeps_its_debts(momentum):
    updates, seen = np.ones((2, 10, 4)), []

    def half_gain(problem):
        seen.append(problem.round.owed_std[0])
        return power.evaluate(problem, problem.signal_std**2 / 4, denoise=1)

    network = radio.Network.from_channels(np.kron(np.eye(2), np.ones(10)), noise_w=1e-30)
    air = airopt.Aggregator(network, half_gain, momentum=momentum)
    for _ in range(30):
        air.aggregate(updates)
    for _ in range(10):
        assert_allclose(air.aggregate(updates, active=[np.zeros(10), None])[0], 0, atol=1e-12)
    assert_allclose(air.aggregate(updates)[0], 1, rtol=1e-6)
    assert_allclose(seen[-1], 1, rtol=1e-6)


def test_a_state_with_scaled_entries_does_not_fit_a_policy_without():
    state = airopt.Aggregator(CLOSE).state_dict()
    with pytest.raises(ValueError, match="scales_entries=True"):
        airopt.Aggregator(CLOSE, power.LearningAware(scales_entries=False)).load_state_dict(state)
