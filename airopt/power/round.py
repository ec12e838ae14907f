"""What a round of training knows, besides the channels."""

from typing import NamedTuple, Self

import numpy as np


class Round(NamedTuple):
    """What a policy finds in `problem.round`. All but `number` have the shape (..., devices).

    A device's message is its update times K × `weight`, for K devices in its cell, plus what error
    feedback repays. The problem's `signal_std` is the size of that whole message.

    Attributes
    ----------
    number : int
        The round, from 1. The uploads of one round share it.
    entries : int
        The length of the device's message, which is the number of channel uses that it takes.
    update_norm : float
        The Euclidean norm of the device's fresh update; 0 if it takes no part.
    weight : float
        The device's share of its cell's mean; 0 if it takes no part.
    fresh_std : float
        What `signal_std` would be without error feedback.
    owed_std : float
        The size of what error feedback still owes, in the units of `signal_std`.
    allowance_w : float
        The most that the device may send now [W]. Under an average budget, that is `max_power_w`
        and all that it has saved so far. It is infinite where no `Controller` keeps the account.
    steady_rounds : float
        For how long the updates of the device's cell have neither fallen fast nor grown. A round
        counts as its senders' mean effective gain, so one that delivers nothing proves nothing. It
        is 0 without error feedback.
    growths : int
        How often those updates have grown by more than chance. It returns to 0 after 100 rounds
        without a growth, or after one if the cell has over three senders and no momentum. It is 0
        without error feedback.
    jitter : float
        The usual relative change in the size of those updates from one round to the next, which is
        mostly the noise of their batches. It is 0 without error feedback.
    has_risen : bool
        Whether that size has ever risen by more than 1% and 3.5 times the jitter. It is False
        without error feedback.
    momentum : float
        That of the cell's optimiser; 0 if it is unknown.
    """

    number: int
    entries: np.ndarray
    update_norm: np.ndarray
    weight: np.ndarray
    fresh_std: np.ndarray
    owed_std: np.ndarray
    allowance_w: np.ndarray
    steady_rounds: np.ndarray
    growths: np.ndarray
    jitter: np.ndarray
    has_risen: np.ndarray
    momentum: np.ndarray

    @classmethod
    def without_training(cls, signal_std: np.ndarray, cell_size: np.ndarray) -> Self:
        """Return a first round with equal weights, messages of one entry, and nothing owed."""
        shape = signal_std.shape
        return cls(
            number=1,
            entries=np.ones(shape, int),
            update_norm=signal_std,
            weight=np.broadcast_to(1 / cell_size, shape),
            fresh_std=signal_std,
            owed_std=np.zeros(shape),
            allowance_w=np.full(shape, np.inf),
            steady_rounds=np.zeros(shape),
            growths=np.zeros(shape, int),
            jitter=np.zeros(shape),
            has_risen=np.zeros(shape, bool),
            momentum=np.zeros(shape),
        )

    def select(self, draws: int | np.ndarray) -> Self:
        """Return the round of one draw or of several, as `Problem.select` does."""
        return type(self)(self.number, *(x.reshape(-1, x.shape[-1])[draws] for x in self[1:]))
