"""Input checks. Each raises a ValueError that names the argument, the value and the fix."""

import math
from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any

import numpy as np


def count(name: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    """Return `value` as a whole number from `least` to `most`."""
    if type(value) is int and least <= value <= most:  # the test for `Integral` is slow
        return value
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}; got {value!r}.")
    if int(value) > most:
        raise ValueError(f"{name} is limited to {most:,}; got {int(value):,}.")
    return int(value)


def number(
    name: str, value: Any, least: float = -math.inf, most: float = math.inf, *, strict: bool = False
) -> float:
    """Return `value` as a finite number from `least` (excluded if `strict`) to `most`."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise ValueError(f"{name} must be a finite number; got {value!r}.")
    checked = float(value)
    if checked < least or checked > most or (strict and checked == least):
        limits = [f"{'above' if strict else 'at least'} {least:g}"] if least > -math.inf else []
        limits += [f"at most {most:g}"] if most < math.inf else []
        raise ValueError(f"{name} must be {' and '.join(limits)}; got {checked:g}.")
    return checked


def decay(name: str, value: Any) -> float:
    """Return the share of the past that a momentum or a running mean keeps: from 0 to below 1."""
    if number(name, value, 0) >= 1:
        raise ValueError(f"{name} must be below 1, or old gradients never fade; got {value:g}.")
    return float(value)


def as_array(value: Any) -> np.ndarray:
    """Return `value` as an array. A PyTorch tensor, or a list of them, gives its values."""
    if hasattr(value, "resolve_conj"):  # a tensor, which may need gradients or be a lazy view
        return (value.double() if value.is_floating_point() else value).numpy(force=True)
    try:
        return np.asarray(value)
    except RuntimeError:
        return np.asarray([as_array(item) for item in value])


def finite(name: str, value: Any, dtype: type = float) -> np.ndarray:
    """Return `value` as an array of `dtype`, without NaN or infinity. It may share memory."""
    try:
        array = as_array(value)
    except ValueError as error:
        raise ValueError(f"{name} must be an array whose rows have equal length.") from error
    if array.dtype.kind not in ("biufc" if dtype is complex else "biuf"):
        kind = "numbers" if dtype is complex else "real numbers"
        raise ValueError(f"{name} must hold {kind}; got {array.dtype.name} values.")
    array = array.astype(dtype, copy=False)
    good = np.isfinite(array)
    if not good.all():
        index = tuple(int(i) for i in np.unravel_index(np.argmin(good), array.shape))
        place = f" at index {index}" if index else ""
        raise ValueError(
            f"{name} must be finite, with no NaN or infinite value; got {array[index]}{place}."
        )
    return array


def nonnegative(name: str, value: Any) -> np.ndarray:
    """Return `value` as a finite array with no negative entry."""
    array = finite(name, value)
    if array.size and array.min() < 0:
        raise ValueError(f"{name} cannot be negative; got {array.min():g}.")
    return array


def watts(name: str, value: Any) -> np.ndarray:
    """Return a power as a finite array, refusing negative values as likely dBm."""
    array = finite(name, value)
    if array.size and array.min() < 0:
        raise ValueError(
            f"{name} is a power in watts and cannot be negative; got {array.min():g}. "
            "If the value is in dBm, convert it to W: 10 ** ((dbm - 30) / 10)."
        )
    return array


def phase_error(value: Any) -> np.ndarray:
    """Return standard deviations of phase as an array, refusing those that look like degrees."""
    std_rad = nonnegative("phase_error_rad", value)
    if std_rad.max(initial=0) > np.pi:
        raise ValueError(
            f"phase_error_rad is in radians, and limited to π; got {std_rad.max():g}. "
            "If the value is in degrees, pass np.radians(value)."
        )
    return std_rad


def fitted(name: str, array: np.ndarray, shape: tuple[int, ...], meaning: str) -> np.ndarray:
    """Return `array` broadcast to `shape`; `meaning` says in words what would fit."""
    try:
        return np.broadcast_to(array, shape)
    except ValueError:
        raise ValueError(
            f"{name} has shape {array.shape}, which does not fit {shape}. Give {meaning}."
        ) from None


def choice(name: str, value: Any, options: Iterable[str]) -> str:
    """Return `value` if it is among `options`; otherwise name the nearest one."""
    options = list(options)
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} cannot be {value!r}. {suggestion(str(value), options)}")
    return value


def suggestion(word: str, options: Iterable[str]) -> str:
    """Return a sentence with the option nearest to `word`, if one is near, and all the options."""
    by_lower = {option.lower(): option for option in options}
    nearest = get_close_matches(word.lower(), by_lower, n=1)
    hint = f"Did you mean {by_lower[nearest[0]]!r}? " if nearest else ""
    return f"{hint}Choose from: {', '.join(by_lower.values())}."
