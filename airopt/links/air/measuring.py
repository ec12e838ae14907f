"""Eqs. (5) and (6) of the multi-cell paper: what the devices will send, and how large it is."""

from collections.abc import Mapping

import numpy as np

from airopt.core.lazy import LazyModule
from airopt.links.air.feedback import Debt, Mix
from airopt.links.air.memory import Memory
from airopt.links.air.messages import Cell, Messages, Moments, Updates
from airopt.links.air.scheme import Scheme
from airopt.radio import Network

_kernel = LazyModule("airopt.links.air._kernel")
_LARGEST_SQUARE = 1e200  # past this, the squares in the policy's problem would overflow


def measure(
    network: Network, scheme: Scheme, updates: Mapping[int, Updates], memory: Memory
) -> Messages:
    """Return the messages that these updates make. The memory does not change."""
    shape = memory.feedback.typical_std.shape
    weight, owing = np.zeros(shape), np.zeros(shape[1], bool)
    kept, cells = np.zeros((network.n_cells, shape[0])), {}
    for cell, sent in updates.items():
        devices, cells[cell] = network.members[cell], _arrays_of(cell, sent, scheme, memory)
        weight[:, devices], owing[devices] = sent.weights * len(devices), cells[cell].residual.size
        if cells[cell].control_variate.size:
            kept[cell] = memory.control_variates[cell].are_for(sent.weights != 0)
    moments, unusable = _moments(network, cells, weight, kept, scheme.centred)

    stated = [updates[m].momentum if m in updates else None for m in range(network.n_cells)]
    momentum = np.array([x or 0.0 for x in stated])
    may_have_momentum = np.array([x != 0 for x in stated])
    with_feedback, nothing = owing & (weight != 0), np.zeros(shape)
    senders = network.sum_by_cell(with_feedback)
    update_std, corrected_std, fresh_std = np.sqrt(moments[1:4])
    debt, owed_std, std = Debt.nothing(shape), nothing, fresh_std
    if owing.any():
        residual_std = np.sqrt(moments.residual_square)
        debt = memory.feedback.debt(
            network, with_feedback, senders, residual_std, scheme.most_repaid, memory.trend,
            momentum > 0,
        )  # fmt: skip
        owed_std, std = _size(debt.owed, moments), _size(debt.message, moments) * (weight != 0)
    return Messages(
        cells, weight, moments.mean, update_std, corrected_std, fresh_std, owed_std, std, unusable,
        with_feedback, senders, debt, kept, momentum, may_have_momentum,
    )  # fmt: skip


def _arrays_of(cell: int, updates: Updates, scheme: Scheme, memory: Memory) -> Cell:
    """Return a cell's arrays, all in the type of its updates."""
    values = np.ascontiguousarray(updates.values)
    residual = control_variate = np.zeros((0, 0, 0), values.dtype)
    scale = np.zeros((0, 0), values.dtype)
    if scheme.error_feedback and updates.may_follow_later:
        residual = memory.feedback.residual(cell, values)
        if cell in memory.control_variates:
            control_variate = memory.control_variates[cell].values.astype(values.dtype, copy=False)
    if cell in memory.entry_scales and memory.entry_scales[cell].scale.shape[1] == values.shape[2]:
        scale = memory.entry_scales[cell].scale.astype(values.dtype, copy=False)
    return Cell(values, residual, control_variate, scale)


def _moments(
    network: Network, cells: dict[int, Cell], weight: np.ndarray, kept: np.ndarray, centred: bool
) -> tuple[Moments, np.ndarray]:
    """Return the moments, and which updates are unusable.

    The `weight` of those is set to 0, and `kept` is lowered where control variates would do harm.
    """
    stacked = np.zeros((len(Moments._fields), *weight.shape))
    moments = Moments(*stacked)

    def fill(cell: int) -> None:
        devices = network.members[cell]
        own_weight = weight.take(devices, axis=1)
        stacked[..., devices] = _kernel.moments(cells[cell], own_weight, kept[cell], centred)

    for cell in cells:
        fill(cell)
    unusable = ~(np.abs(stacked[:4]).max(axis=0) < _LARGEST_SQUARE)
    unusable |= ~np.isfinite(moments.residual_square)
    weight[unusable] = stacked[:, unusable] = 0
    if kept.any():
        shrinkage = _shrinkage(network, moments)
        for cell in np.flatnonzero(shrinkage.any(axis=0)).tolist():
            kept[cell] *= 1 - shrinkage[:, cell]
            fill(cell)
        stacked[:, unusable] = 0
    return moments, unusable


def _shrinkage(network: Network, moments: Moments) -> np.ndarray:
    """Return (trials, cells): the least share of the control variates h that must go.

    Without a share s, Σ f² − Σ g² is (1 − s)(Σ f² − Σ g² − s Σ h²), which must be at most 0.
    """
    added = network.sum_by_cell(moments.corrected_square - moments.update_square)
    energy = network.sum_by_cell(moments.variate_square)
    is_harmful = (added > 0) & (energy > 0)
    return np.divide(np.fmin(added, energy), energy, out=np.zeros(added.shape), where=is_harmful)


def _size(mix: Mix, moments: Moments) -> np.ndarray:
    square = mix.fresh * (mix.fresh * moments.fresh_square + 2 * mix.residual * moments.cross)
    return np.sqrt(np.maximum(square + mix.residual**2 * moments.residual_square, 0))
