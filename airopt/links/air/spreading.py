"""Which subcarrier carries each entry of a message.

The entries are dealt out in turn, so entry i takes place i mod N of N. All cells deal alike, and
the places hop over the subcarriers from upload to upload. A flat channel is the case N = 1.
"""

import math
from functools import lru_cache

import numpy as np

_GOLDEN_SECTION = (math.sqrt(5) - 1) / 2


def subcarrier_order(subcarriers: int, upload: int) -> np.ndarray:
    """Return the subcarrier of each place, in the upload of this number."""
    return (np.arange(subcarriers) + upload * _stride(subcarriers)) % subcarriers


@lru_cache(maxsize=16)
def _stride(subcarriers: int) -> int:
    """Return a hop that reaches every subcarrier in turn.

    It is near the golden section of the band, which keeps any few successive hops far apart. A hop
    to the next subcarrier would stay in a fade for many rounds.
    """
    stride = round(_GOLDEN_SECTION * subcarriers)
    while math.gcd(stride, subcarriers) != 1:
        stride += 1
    return stride


def place_shares(subcarriers: int, size: int) -> np.ndarray:
    """Return the share of a message's `size` entries that each place carries."""
    each, left_over = divmod(size, subcarriers)
    return (each + (np.arange(subcarriers) < left_over)) / size


def scale_by_place(entries: np.ndarray, factors: np.ndarray, out: np.ndarray) -> None:
    """Write (trials, size) `entries` times the (trials, subcarriers) `factors` of their places."""
    subcarriers = factors.shape[1]
    if subcarriers > 1:
        repeats = -(-entries.shape[1] // subcarriers)
        factors = np.tile(factors, repeats)[:, : entries.shape[1]]
    np.multiply(entries, factors, out=out)
