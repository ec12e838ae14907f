"""The records of one upload, from the devices' updates to what the channel does to them."""

from typing import NamedTuple

import numpy as np

from airopt.links.air.feedback import Debt


class Updates(NamedTuple):
    """What one cell's devices have to send."""

    values: np.ndarray  # (trials, devices, size)
    weights: np.ndarray  # (1 or trials, devices): the receiver wants Σ weight × update
    may_follow_later: bool = True  # False where error feedback would count a miss twice
    momentum: float | None = None  # that of the receiver's optimiser; None if unknown


class Cell(NamedTuple):
    """The large arrays of one cell."""

    updates: np.ndarray  # (trials, devices, size)
    residual: np.ndarray  # the same; empty without error feedback
    control_variate: np.ndarray  # the same; empty where there are none
    scale: np.ndarray  # (trials, size); empty where all entries have a scale of 1


class Moments(NamedTuple):
    """Means over the entries, each (trials, devices).

    The weighted update is g, and the fresh update f is g less its control variate. The residual is
    e, and the entries' scales are a. If messages are centred, g is taken about its mean.
    """

    mean: np.ndarray  # of g; 0 unless messages are centred
    update_square: np.ndarray  # g²
    corrected_square: np.ndarray  # f²
    fresh_square: np.ndarray  # (f/a)²
    cross: np.ndarray  # f e/a²
    residual_square: np.ndarray  # (e/a)²
    variate_square: np.ndarray  # (g − f)²


class Messages(NamedTuple):
    """All devices' messages. The arrays are (trials, devices), unless noted."""

    cells: dict[int, Cell]  # those that send
    weight: np.ndarray  # K × weight, in a cell of K devices; 0 for one that takes no part
    mean: np.ndarray  # 0 unless the scheme centres its messages
    update_std: np.ndarray  # of the weighted update
    corrected_std: np.ndarray  # of that, less its control variate
    fresh_std: np.ndarray  # of that, once its entries are scaled
    owed_std: np.ndarray
    std: np.ndarray  # υ: the root mean square of the entries that cross the channel
    unusable: np.ndarray  # bool: the update is not finite
    with_feedback: np.ndarray  # bool: the device sends, and will owe what is missed
    senders: np.ndarray  # (trials, cells): how many such devices there are
    debt: Debt
    kept: np.ndarray  # (cells, trials): the factor of the control variates
    momentum: np.ndarray  # (cells,): that of the receiver's optimiser; 0 if unknown
    may_have_momentum: np.ndarray  # (cells,) bool: it is above 0, or unknown


class Gains(NamedTuple):
    """What a trial's powers, phases and channels do to the entries at each place."""

    power_w: np.ndarray  # (trials, devices, places), as sent
    gain: np.ndarray  # (trials, cells, devices, places): from an entry to each receiver's mean
    noise_std: np.ndarray  # (trials, cells, places): in an entry of the mean
    known_gain: np.ndarray  # (trials, devices, places): the effective gain, as devices know it
    mse: np.ndarray  # (trials, cells, places): as the allocation predicts it
