"""The parts of the uplink that can be switched on around the policy's answer."""

from dataclasses import dataclass

import numpy as np

from airopt import power
from airopt.power.scoring import rescored

LARGEST_GAIN = 1.5  # under `unbiased`; feedback is stable while every effective gain is below 2


@dataclass(frozen=True)
class Scheme:
    """The policy, and the parts of the uplink that are switched on around it.

    Attributes
    ----------
    error_feedback
        A device adds to its next message what it knows was missed of this one.
    unbiased
        Receivers use `with_unbiased_denoise` in place of the policy's denoising factors.
    sign_codes
        Cells flip their signs from round to round, as `sign_codes` explains.
    centred
        Each message's mean is taken off and reaches the receiver by side channel, as in eq. (7).
    most_repaid
        The most that error feedback adds to one message, in typical updates.
    scales_entries
        Cells share each message's power among its entries, by `EntryScales`.
    control_variates
        Devices with error feedback take `ControlVariates` off their updates.
    """

    policy: power.Policy
    error_feedback: bool
    unbiased: bool
    sign_codes: bool
    centred: bool
    most_repaid: float
    scales_entries: bool
    control_variates: bool

    def numbers_reported(self, with_feedback: bool) -> int:
        """Return how many numbers each sender reports by side channel for an upload.

        They are the size of its message, and where these differ from it, those of its fresh update,
        of that before scaling, and of that with its control variate. The AP knows the control
        variates, so the last two tell it how far they must shrink, before the first two are
        measured. A sender also reports a mean that is taken off.
        """
        steps = with_feedback + self.scales_entries + (with_feedback and self.control_variates)
        return 1 + steps + self.centred


def with_unbiased_denoise(problem: power.Problem, allocation: power.Allocation) -> power.Allocation:
    """Return the allocation with the factors at which a cell recovers its devices on average.

    With amplitudes √p |h| arriving, that is √θ = Σ √p |h| υ / Σ υ², raised where an effective gain
    would pass `LARGEST_GAIN`.
    """
    std, own = problem.after_combining(allocation).signal_std, problem.membership.T
    in_phase = problem.in_phase(allocation)[..., problem.cell_of, np.arange(problem.n_devices)]
    arriving = np.sqrt(allocation.power_w) * in_phase
    loudest = ((arriving / np.where(std > 0, std, np.inf))[..., None] * own).max(axis=-2)
    aligned, wanted = (arriving * std) @ own, std**2 @ own
    root = np.maximum(aligned / np.where(wanted > 0, wanted, 1), loudest / LARGEST_GAIN)
    denoise = np.where(root > 1e-150, np.minimum(root, 1e150) ** 2, np.inf)  # squares stay finite
    return rescored(problem, allocation, denoise)
