"""The two passes over one cell's updates, so that large models are read twice and never copied.

A device's fresh update is its `weight` × its update, less its `mean` where that goes by side
channel. Its message is a `Mix` of that and its `residual`, with each entry divided by its `scale`.
An empty `residual` stands for no error feedback, and an empty `scale` for scales of 1.
"""

from typing import NamedTuple

import numpy as np

from airopt.core.compiled import in_threads, inner, kernel
from airopt.links.air.feedback import Mix
from airopt.links.air.messages import Cell

Array = np.ndarray
_BLOCK = 2**14  # entries at a time, so that a device's block stays in the cache for all receivers


class Senders(NamedTuple):
    """How one cell's devices send. Entry i takes place i mod `places`, as `spreading` explains."""

    weight: Array  # (trials, devices): of the update; 0 for a device that takes no part
    mean: Array  # (trials, devices): what is taken off each entry, and sent by side channel
    sent: Mix  # (trials, devices): the message
    gain: Array  # (trials, cells, devices, places): from an entry to each receiver's mean
    left: Mix  # (trials, devices, places): the next residual


@kernel
def _moments(start: int, stop: int, cell: Cell, weight: Array, centred: bool, out: Array) -> None:
    updates, residual, scale = cell
    devices, size = updates.shape[1:]
    for item in range(start, stop):
        trial, device = divmod(item, devices)
        factor = weight[trial, device]
        if factor == 0 and not residual.size:
            continue
        owed = residual[trial, device] if residual.size else updates[trial, device]
        update = updates[trial, device] if factor != 0 else owed  # its own row may hold anything
        # Sums are taken about the first entry, so that a constant update has exactly no variance.
        shift = np.float64(update[0]) if centred else 0.0
        total = squares = scaled_squares = cross = owed_total = owed_squares = 0.0
        if scale.size:
            divisor = scale[trial]
            for i in range(size):
                inverse = updates.dtype.type(1) / divisor[i]
                scaled, scaled_owed = np.float64(inverse * update[i]), np.float64(inverse * owed[i])
                squares += np.float64(update[i]) ** 2
                scaled_squares += scaled**2
                cross += scaled * scaled_owed
                owed_squares += scaled_owed**2
        else:
            for i in range(size):
                total += update[i] - shift
                squares += (update[i] - shift) ** 2
                cross += (update[i] - shift) * owed[i]
                owed_total += owed[i]
                owed_squares += np.float64(owed[i]) ** 2
            scaled_squares = squares
        offset = total / size if centred else 0.0
        out[0, trial, device] = factor * (shift + offset)
        out[1, trial, device] = factor**2 * max(squares / size - offset**2, 0)
        out[2, trial, device] = factor**2 * max(scaled_squares / size - offset**2, 0)
        if residual.size:
            out[3, trial, device] = factor * (cross - offset * owed_total) / size
            out[4, trial, device] = owed_squares / size


def moments(cell: Cell, weight: Array, centred: bool) -> Array:
    """Return five means over the entries of each fresh update f and residual e, with the scales a.

    They are those of f, f², (f/a)², f e/a² and (e/a)². If messages are `centred`, the last four are
    taken about the first, and there are no scales. If not, the first is given as 0.
    """
    out, cost_s = np.zeros((5, *weight.shape)), 2e-8 + cell.updates.shape[2] * 5e-10
    in_threads(_moments, weight.size, cost_s, cell, weight, centred, out)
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
    update: Array, owed: Array, senders: Senders, trial: int, device: int, exact: Array,
    message: Array,
) -> None:  # fmt: skip
    """Set a block of a device's `message`, add to the `exact` sum, and update what is `owed`."""
    number = update.dtype.type  # so that float32 is not widened
    weight, mean = senders.weight[trial, device], senders.mean[trial, device]
    if not len(owed):
        for i in range(len(update)):
            message[i] = weight * update[i] - mean
            exact[i] += message[i]
        return
    of_fresh = number(senders.sent.fresh[trial, device])
    of_owed = number(senders.sent.residual[trial, device])
    left_fresh, left_owed = senders.left.fresh[trial, device], senders.left.residual[trial, device]
    if len(left_fresh) == 1:  # one loop, so that the update and the residual stream in together
        kept_fresh, kept_owed = number(left_fresh[0]), number(left_owed[0])
        for i in range(len(update)):
            fresh = number(weight * update[i] - mean)
            exact[i] += fresh
            message[i] = of_fresh * fresh + of_owed * owed[i]
            owed[i] = kept_fresh * fresh + kept_owed * owed[i]
        return
    place = 0
    for i in range(len(update)):
        fresh = number(weight * update[i] - mean)
        exact[i] += fresh
        message[i] = of_fresh * fresh + of_owed * owed[i]
        owed[i] = left_fresh[place] * fresh + left_owed[place] * owed[i]
        place = place + 1 if place + 1 < len(left_fresh) else 0


@kernel
def _superpose(
    start: int, stop: int, cell: Cell, senders: Senders, own: int, received: Array, sums: Array
) -> None:
    updates, residual, scale = cell
    devices, size = updates.shape[1:]
    block_size = _block_size(senders.gain.shape[3])
    message = np.empty(min(size, block_size), updates.dtype)
    for item in range(start, stop):
        trial, block = divmod(item, -(-size // block_size))
        begin, end = block * block_size, min(size, (block + 1) * block_size)
        for device in range(devices):
            if senders.weight[trial, device] == 0:
                continue
            update = updates[trial, device, begin:end]
            owed = residual[trial, device, begin:end] if residual.size else message[:0]
            _form_message(update, owed, senders, trial, device, sums[1, trial, begin:end], message)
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
