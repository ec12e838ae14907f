"""Cells flip their signs from round to round, so that steady interference cancels.

A cell sends and receives with its sign, which leaves its own devices as they were. A neighbour's
updates change little between rounds, so what they add with one sign they take back with the other.
The signs are a row of a Walsh code. On a static channel a pass through its rows cancels all of the
interference, but under fading it cancels none. So each round takes the row that cancels the most.
"""

from functools import lru_cache

import numpy as np

from airopt.radio import Network

_MEMORY = 0.95  # per upload: updates change, so old interference cannot be taken back


def cancelling_signs(
    network: Network, built_up: np.ndarray, arriving: np.ndarray, fresh_std: np.ndarray
) -> np.ndarray:
    """Return (trials, places, cells): the signs that leave the least `built_up`, and update that.

    `arriving` is the size of each message in each AP's mean, (trials, places, cells, devices). Let
    G be that, relative to the size of the AP's own updates, and A what has built up of it. The
    signs s minimise Σ (A_mk + s_m s_j G_mk)² over the APs m and the devices k of other cells j.
    Only its cross term depends on s.
    """
    code = _walsh_code(network.n_cells)
    size = np.sqrt(network.sum_by_cell(fresh_std**2)) / network.cell_sizes
    interference = arriving * ~network.membership
    interference /= np.where(size > 0, size, np.inf)[:, None, :, None]
    agreement = network.sum_by_cell(built_up * interference)
    signs = code[np.vecdot(code @ agreement, code).argmin(axis=2)]
    built_up += signs[..., None] * interference * signs.take(network.cell_of, axis=2)[:, :, None]
    built_up *= _MEMORY
    return signs


@lru_cache(maxsize=16)
def _walsh_code(cells: int) -> np.ndarray:
    """Return (rows, cells) signs. The first row is all +1, and any two columns are orthogonal."""
    rows = np.arange(1 << (cells - 1).bit_length())[:, None]
    return 1.0 - 2 * (np.bitwise_count(rows & np.arange(cells)) % 2)
