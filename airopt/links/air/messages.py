"""Eqs. (5) and (6) of the multi-cell paper: what the devices will send, and how large it is."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from airopt.core.lazy import LazyModule
from airopt.links.air.entry_scales import EntryScales
from airopt.links.air.feedback import Debt, Feedback, Mix
from airopt.links.air.scheme import Scheme
from airopt.radio import Network

_kernel = LazyModule("airopt.links.air._kernel")
_LARGEST_SQUARE = 1e200  # past this, the squares in the policy's problem would overflow


class Updates(NamedTuple):
    """What one cell's devices have to send."""

    values: np.ndarray  # (trials, devices, size)
    weights: np.ndarray  # (1 or trials, devices): the receiver wants Σ weight × update
    may_follow_later: bool = True  # False where error feedback would count a miss twice
    meet_momentum: bool | None = None  # whether the receiver's optimiser has it; None if unknown


class Cell(NamedTuple):
    """The large arrays of one cell."""

    updates: np.ndarray  # (trials, devices, size)
    residual: np.ndarray  # the same; empty without error feedback
    scale: np.ndarray  # (trials, size); empty where all entries have a scale of 1


class Messages(NamedTuple):
    """All devices' messages. The arrays are (trials, devices)."""

    cells: dict[int, Cell]  # those that send
    weight: np.ndarray  # K × weight, in a cell of K devices; 0 for one that takes no part
    mean: np.ndarray  # 0 unless the scheme centres its messages
    update_std: np.ndarray  # of the weighted update
    fresh_std: np.ndarray  # of that update once its entries are scaled
    owed_std: np.ndarray
    std: np.ndarray  # υ: the root mean square of the entries that cross the channel
    unusable: np.ndarray  # bool: the update is not finite
    with_feedback: np.ndarray  # bool: the device sends, and will owe what is missed
    debt: Debt
    meet_momentum: dict[int, bool | None]  # by cell, as in `Updates`


def measure(
    network: Network,
    scheme: Scheme,
    updates: Mapping[int, Updates],
    feedback: Feedback,
    entry_scales: Mapping[int, EntryScales],
) -> Messages:
    """Return the messages that these updates make. The memories do not change."""
    shape = feedback.typical_std.shape
    weight, moments, owing = np.zeros(shape), np.zeros((5, *shape)), np.zeros(shape[1], bool)
    cells, meet_momentum = {}, {}
    for cell, (values, weights, may_follow_later, momentum) in updates.items():
        meet_momentum[cell] = momentum
        devices, values = network.members[cell], np.ascontiguousarray(values)
        residual, scale = np.zeros((0, 0, 0), values.dtype), np.zeros((0, 0), values.dtype)
        if scheme.error_feedback and may_follow_later:
            residual, owing[devices] = feedback.residual(cell, values), True
        if cell in entry_scales and entry_scales[cell].scale.shape[1] == values.shape[2]:
            scale = entry_scales[cell].scale.astype(values.dtype, copy=False)
        cells[cell], weight[:, devices] = Cell(values, residual, scale), weights * len(devices)
        moments[..., devices] = _kernel.moments(
            cells[cell], weight.take(devices, 1), scheme.centred
        )
    unusable = ~((np.abs(moments[:3]).max(axis=0) < _LARGEST_SQUARE) & np.isfinite(moments[4]))
    weight[unusable] = moments[:, unusable] = 0
    mean, update_square, fresh_square, cross, residual_square = moments

    def size_of(mix: Mix) -> np.ndarray:
        square = mix.fresh * (mix.fresh * fresh_square + 2 * mix.residual * cross)
        return np.sqrt(np.maximum(square + mix.residual**2 * residual_square, 0))

    with_feedback, nothing = owing & (weight != 0), np.zeros(shape)
    std = fresh_std = np.sqrt(fresh_square)
    debt, owed_std = Debt(Mix(nothing, nothing), nothing), nothing
    if owing.any():
        debt = feedback.debt(network, with_feedback, np.sqrt(residual_square), scheme.most_repaid)
        owed_std, std = size_of(debt.owed), size_of(debt.message) * (weight != 0)
    sizes = np.sqrt(update_square), fresh_std, owed_std, std
    return Messages(cells, weight, mean, *sizes, unusable, with_feedback, debt, meet_momentum)
