"""The two passes over one cell's updates, so that large models are read twice and never copied.

A device's fresh update is its `weight` × its update, less its `mean` where that goes by side
channel, and less `kept` × its control variate. Its message is a `Mix` of that and its `residual`,
with each entry divided by its `scale`. Empty arrays stand for parts that are switched off.
"""

from typing import NamedTuple

import numpy as np

from airopt.core.compiled import in_threads, inner, kernel
from airopt.links.air.feedback import Mix
from airopt.links.air.messages import Cell, Moments

Array = np.ndarray
_BLOCK = 2**14  # entries at a time, so that a device's block stays in the cache for all receivers


class Senders(NamedTuple):
    """How one cell's devices send. Entry i takes place i mod `places`, as `spreading` explains."""

    weight: Array  # (trials, devices): of the update; 0 for a device that takes no part
    mean: Array  # (trials, devices): what is taken off each entry, and sent by side channel
    kept: Array  # (trials,): the factor of the control variates
    sent: Mix  # (trials, devices): the message
    gain: Array  # (trials, cells, devices, places): from an entry to each receiver's mean
    left: Mix  # (trials, devices, places): the next residual


@inner
def _centred_moments(update: Array, owed: Array, weight: float, out: Array) -> None:
    """Set one device's `Moments` about its mean. There are no scales or control variates then."""
    # Sums are taken about the first entry, so that a constant update has exactly no variance.
    shift, size = np.float64(update[0]), len(update)
    total = squares = cross = owed_total = owed_squares = 0.0
    for i in range(size):
        total += update[i] - shift
        squares += (update[i] - shift) ** 2
        cross += (update[i] - shift) * owed[i]
        owed_total += owed[i]
        owed_squares += np.float64(owed[i]) ** 2
    offset = total / size
    out[0] = weight * (shift + offset)
    out[1] = out[2] = out[3] = weight**2 * max(squares / size - offset**2, 0)
    out[4], out[5] = weight * (cross - offset * owed_total) / size, owed_squares / size


@inner
def _whole_moments(
    update: Array, owed: Array, variate: Array, scale: Array, weight: float, kept: float, out: Array
) -> None:
    """Set one device's `Moments`, for a message that keeps its mean."""
    squares = corrected_squares = scaled_squares = cross = owed_squares = variate_squares = 0.0
    size = len(update)
    for i in range(size):
        inverse = np.float64(update.dtype.type(1) / scale[i]) if len(scale) else 1.0
        weighted, taken_off = weight * update[i], kept * variate[i]
        scaled, scaled_owed = inverse * (weighted - taken_off), inverse * owed[i]
        squares += weighted**2
        corrected_squares += (weighted - taken_off) ** 2
        scaled_squares += scaled**2
        cross += scaled * scaled_owed
        owed_squares += scaled_owed**2
        variate_squares += taken_off**2
    out[1], out[2], out[3] = squares / size, corrected_squares / size, scaled_squares / size
    out[4], out[5], out[6] = cross / size, owed_squares / size, variate_squares / size


@kernel
def _moments(
    start: int, stop: int, cell: Cell, weight: Array, kept: Array, centred: bool, out: Array
) -> None:
    updates, residual, control_variate, scale = cell
    for item in range(start, stop):
        trial, device = divmod(item, updates.shape[1])
        factor, own = weight[trial, device], out[:, trial, device]
        if factor == 0 and not residual.size:
            continue
        # Where a row is missing or may hold anything, another stands in, with a factor of 0.
        owed = residual[trial, device] if residual.size else updates[trial, device]
        update = updates[trial, device] if factor != 0 else owed
        variate = control_variate[trial, device] if kept[trial] != 0 else update
        if centred:
            _centred_moments(update, owed, factor, own)
        else:
            divisor = scale[trial] if scale.size else update[:0]
            _whole_moments(update, owed, variate, divisor, factor, kept[trial], own)
        if not residual.size:
            own[4] = own[5] = 0.0


def moments(cell: Cell, weight: Array, kept: Array, centred: bool) -> Array:
    """Return the fields of `Moments`, stacked, given each trial's factor `kept`."""
    out = np.zeros((len(Moments._fields), *weight.shape))
    cost_s = 2e-8 + cell.updates.shape[2] * 5e-10
    in_threads(_moments, weight.size, cost_s, cell, weight, kept, centred, out)
    return out


@inner
def _add_scaled(out: Array, factors: Array, message: Array, length: int) -> None:
    """Add the first `length` entries of `message` to `out`, each times the factor of its place."""
    places = len(factors)
    if places == 1:
        factor = factors[0]
        for i in range(length):
            out[i] += factor * message[i]
        return
    for first in range(0, length, places):
        target, source = out[first:], message[first:]
        for place in range(min(places, length - first)):
            target[place] += factors[place] * source[place]


@inner
def _block_size(places: int) -> int:
    """Return about `_BLOCK`, in whole turns through the places."""
    return max(_BLOCK // places, 1) * places


@inner
def _form_message(
    update: Array, owed: Array, variate: Array, senders: Senders, trial: int, device: int,
    exact: Array, message: Array,
) -> None:  # fmt: skip
    """Set a block of a device's `message`, add to the `exact` sum, and update what is `owed`."""
    number = update.dtype.type  # so that float32 is not widened
    weight, mean = senders.weight[trial, device], senders.mean[trial, device]
    if not len(owed):
        for i in range(len(update)):
            message[i] = weight * update[i] - mean
            exact[i] += message[i]
        return
    factor, offset, kept = number(weight), number(mean), number(senders.kept[trial])
    of_fresh = number(senders.sent.fresh[trial, device])
    of_owed = number(senders.sent.residual[trial, device])
    left_fresh, left_owed = senders.left.fresh[trial, device], senders.left.residual[trial, device]
    if len(left_fresh) == 1:  # one loop, so that the update and the residual stream in together
        next_fresh, next_owed = number(left_fresh[0]), number(left_owed[0])
        for i in range(len(update)):
            fresh = factor * update[i] - offset - kept * variate[i]
            exact[i] += fresh
            message[i] = of_fresh * fresh + of_owed * owed[i]
            owed[i] = next_fresh * fresh + next_owed * owed[i]
        return
    place = 0
    for i in range(len(update)):
        fresh = factor * update[i] - offset - kept * variate[i]
        exact[i] += fresh
        message[i] = of_fresh * fresh + of_owed * owed[i]
        owed[i] = left_fresh[place] * fresh + left_owed[place] * owed[i]
        place = place + 1 if place + 1 < len(left_fresh) else 0


@kernel
def _superpose(
    start: int, stop: int, cell: Cell, senders: Senders, own: int, received: Array, sums: Array
) -> None:
    updates, residual, control_variate, scale = cell
    devices, size = updates.shape[1:]
    block_size = _block_size(senders.gain.shape[3])
    message = np.empty(min(size, block_size), updates.dtype)
    for item in range(start, stop):
        trial, block = divmod(item, -(-size // block_size))
        begin, end = block * block_size, min(size, (block + 1) * block_size)
        exact, has_variates = sums[1, trial, begin:end], senders.kept[trial] != 0
        for device in range(devices):
            if senders.weight[trial, device] == 0:
                continue
            update = updates[trial, device, begin:end]
            owed = residual[trial, device, begin:end] if residual.size else message[:0]
            variate = control_variate[trial, device, begin:end] if has_variates else update
            _form_message(update, owed, variate, senders, trial, device, exact, message)
            if scale.size:
                divisor = scale[trial, begin:end]
                for i in range(end - begin):
                    message[i] /= divisor[i]
            for receiver in range(senders.gain.shape[1]):
                out = (
                    sums[0, trial, begin:end]
                    if receiver == own
                    else received[trial, receiver, begin:end]
                )
                _add_scaled(out, senders.gain[trial, receiver, device], message, end - begin)


def superpose(cell: Cell, senders: Senders, own: int, received: Array) -> Array:
    """Add the messages of cell `own`, times their gains, to what the other cells have `received`.

    The residuals are updated in place. Returns what the cell itself hears of its devices, and the
    exact sum of their fresh updates, both without the means that go by side channel.
    """
    trials, devices, size = cell.updates.shape
    sums = np.zeros((2, trials, size), received.dtype)
    cost_s = devices * (senders.gain.shape[1] + 2) * (20 + min(size, _BLOCK)) * 2e-10
    blocks = -(-size // _block_size(senders.gain.shape[3]))
    in_threads(_superpose, trials * blocks, cost_s, cell, senders, own, received, sums)
    return sums
