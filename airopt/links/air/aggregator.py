"""Over-the-air aggregation for a training loop of your own."""

from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from airopt.core import checkpoint, checks
from airopt.core.streams import Purpose, Streams
from airopt.links.air.messages import Updates
from airopt.links.air.over_the_air import OverTheAir
from airopt.links.air.uplink import Uplink
from airopt.power import Allocation, Controller, Policy
from airopt.power.policy import name_of
from airopt.radio import Channels, Network

AIR_OPTIONS = ("scheme", "error_feedback", "momentum", "unbiased", "gap_weight")


class Aggregator:
    """Averages each cell's updates over the simulated air, one round per call.

    It is `links.OverTheAir` for one trial: the devices keep their places, fading is redrawn, and
    error feedback is remembered per device until `reset`.

    Parameters
    ----------
    network : radio.Network
    policy : callable, optional
    seed : int
    **options
        `scheme`, `error_feedback`, `momentum`, `unbiased` and a numeric `gap_weight`, as for
        `OverTheAir`. Give the `momentum` of the SGD that the means go to, 0 if it has none; for
        Adam, leave it out.

    Attributes
    ----------
    channel_uses, transmit_energy : (cells,) float
        Totals since `reset`. Energy is in watts × channel uses.
    """

    def __init__(
        self, network: Network, policy: Policy | None = None, seed: int = 0, **options: Any
    ) -> None:
        for name in options:
            checks.choice("An option", name, AIR_OPTIONS)
        self.network, self._link = network, OverTheAir(network, policy, **options)
        if isinstance(self._link.gap_weight, str):
            raise ValueError("gap_weight='theorem' needs simulate's tasks. Give numbers here.")
        self._gap_weight = checks.nonnegative("gap_weight", self._link.gap_weight)
        self._seed = checks.count("seed", seed, 0)
        self.reset()

    def reset(self) -> None:
        """Start again: forget the error feedback and the policy's state, and replay the seed."""
        random, scheme = Streams.seeded(self._seed), self._link.resolved_scheme()
        controller = Controller(scheme.policy, self.network.max_power_w)
        noise = random.keyed(Purpose.RECEIVER_NOISE, 0)
        self._uplink = Uplink(self.network, scheme, controller, noise)
        self._rounds = self.network.rounds(random)
        self._upcoming: Channels | None = None
        self.channel_uses, self.transmit_energy = np.zeros((2, self.network.n_cells))

    def state_dict(self) -> dict[str, Any]:
        """Return a copy of all that changes from round to round, for `load_state_dict`.

        It holds only built-in types, with arrays as their bytes, so `torch.load` takes it with its
        default settings. Under the default policy it is as large as two updates per device.
        """
        uplink, controller = self._uplink, self._uplink.controller
        state = {
            "seed": self._seed,
            "noise_calls": [stream.calls for stream in uplink.noise],
            "memory": {name: getattr(uplink, name) for name in Uplink.MEMORY},
            "policy_state": controller.state,
            "saved_energy": controller.saved_energy,
            "rounds": controller.steps,
            "costs": np.stack([self.channel_uses, self.transmit_energy]),
        }
        return {"settings": self._settings(), "state": checkpoint.pack(state)}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Go on exactly where the aggregator of this `state_dict` stood, with its seed.

        This one must have the same network, policy and options. The fading is drawn again up to
        the saved round.
        """
        if not isinstance(state_dict, Mapping) or set(state_dict) != {"settings", "state"}:
            raise ValueError("load_state_dict takes what an Aggregator's state_dict() returned.")
        for name, own in self._settings().items():
            if (saved := state_dict["settings"].get(name)) != own:
                raise ValueError(
                    f"The state was saved with {name}={saved!r:.80}, but this aggregator has "
                    f"{own!r:.80}. Build it with the same network, policy and options."
                )
        state = checkpoint.unpack(state_dict["state"])
        self._seed = state["seed"]
        self.reset()
        uplink, controller = self._uplink, self._uplink.controller
        vars(uplink).update({name: state["memory"][name] for name in Uplink.MEMORY})
        controller.state, controller.saved_energy = state["policy_state"], state["saved_energy"]
        controller.steps = state["rounds"]
        self.channel_uses, self.transmit_energy = state["costs"]
        for stream, calls in zip(uplink.noise, state["noise_calls"], strict=True):
            stream.calls = calls
        for _ in range(controller.steps):
            next(self._rounds)

    def _settings(self) -> dict[str, Any]:
        """Return what must agree between a saved state and the aggregator that loads it."""
        scheme = self._link.resolved_scheme()
        return {
            "cell_of": self.network.cell_of.tolist(),
            "channel_shape": [int(length) for length in self.network.source.shape],
            "policy": name_of(self._uplink.controller.policy),
            "scheme": self._link.scheme,
            "error_feedback": bool(self._link.has_error_feedback),
            "momentum": self._link.momentum,
            "scales_entries": scheme.scales_entries,
            "control_variates": scheme.control_variates,
        }

    @property
    def allocation(self) -> Allocation | None:
        """The last round's powers, denoising factors and predicted errors."""
        return self._uplink.allocation

    @property
    def seconds(self) -> np.ndarray:
        """(cells,): the time on the air since `reset`; NaN if the network has no bandwidth."""
        return self.channel_uses / (self.network.bandwidth_hz or np.nan)

    @property
    def joules(self) -> np.ndarray:
        """(cells,): the energy sent since `reset`; NaN if the network has no bandwidth."""
        return self.transmit_energy / (self.network.bandwidth_hz or np.nan)

    def aggregate(
        self,
        updates: Sequence[ArrayLike | None],
        weights: Any = None,
        active: Any = None,
        channels: ArrayLike | None = None,
    ) -> list[Any]:
        """Return each cell's estimate of the mean of its updates.

        Parameters
        ----------
        updates : list over cells of (devices, size) float
            Gradients or model differences. float32 stays float32. None is a silent cell, and gets
            None back. A cell in which no device takes part gets zeros.
        weights : list over cells of (devices,) float, or one array over all devices, optional
            Sample counts, for a weighted mean.
        active : like `weights`, of bool, optional
            Who takes part. The others' rows are never read, and their feedback waits.
        channels : (cells, devices) complex, optional
            This round's channels, known exactly, in place of the network's and in their shape.
        """
        members = self.network.members
        if not hasattr(updates, "__len__") or len(updates) != len(members):
            raise ValueError(
                f"updates must be a list with one (devices, size) array for each of the network's "
                f"{len(members)} cells. Give None for a cell that is silent."
            )
        arrays = [x if x is None else self._checked(cell, x) for cell, x in enumerate(updates)]
        client_weights = self.client_weights(weights, active)
        current = self._drawn() if channels is None else self._given(channels)
        momentum = self._link.momentum
        sending = {
            m: Updates(x, client_weights[m], momentum=momentum)
            for m, x in enumerate(arrays)
            if x is not None
        }
        if not sending:
            return arrays
        round = self._uplink.controller.steps + 1
        results = self._uplink.aggregate(sending, current, round, self._gap_weight, _refuse)
        self._upcoming = None  # only now: a refused round can be tried again
        uses, power_w = np.zeros((2, len(arrays)))
        for cell, result in results.items():
            uses[cell], power_w[cell] = result.mean.shape[1], result.power_w.sum()
        self.channel_uses = self.channel_uses + uses
        self.transmit_energy = self.transmit_energy + uses * power_w
        return [results[cell].mean[0] if cell in results else None for cell in range(len(arrays))]

    def client_weights(self, weights: Any = None, active: Any = None) -> list[np.ndarray]:
        """Return, cell by cell, the weight that `aggregate` gives each device in its mean."""
        counts = self._per_device("weights", weights)
        present = self._per_device("active", active)
        if not np.isin(present, (0, 1)).all():
            raise ValueError("active must hold True or False for each device, not device numbers.")
        return [x / (x.sum() or 1) for x in map((counts * present).take, self.network.members)]

    def _checked(self, cell: int, update: ArrayLike) -> np.ndarray:
        devices = len(self.network.members[cell])
        try:
            array = np.asarray(update)
        except ValueError:
            raise ValueError(f"The updates of cell {cell} differ in size.") from None
        if (
            array.ndim != 2
            or len(array) != devices
            or not array.size
            or array.dtype.kind not in "iuf"
        ):
            raise ValueError(
                f"The updates of cell {cell} must be real numbers of shape ({devices}, size), one "
                f"row per device; got {array.dtype} of shape {array.shape}."
            )
        return array.astype(np.float32 if array.dtype in ("f2", "f4") else float, copy=False)[None]

    def _per_device(self, name: str, given: Any) -> np.ndarray:
        members, values = self.network.members, np.ones(self.network.n_devices)
        if given is None:
            return values
        meaning = "a list with one value per device for each cell"
        if not np.iterable(given) or not any(x is None or np.iterable(x) for x in given):
            return checks.fitted(name, checks.nonnegative(name, given), values.shape, meaning)
        parts = list(given)
        if len(parts) != len(members):
            raise ValueError(
                f"{name} has {len(parts)} entries for {len(members)} cells. Give {meaning}."
            )
        for devices, part in zip(members, parts, strict=True):
            if part is not None:
                values[devices] = checks.fitted(
                    name, checks.nonnegative(name, part), devices.shape, meaning
                )
        return values

    def _drawn(self) -> Channels:
        if self._upcoming is None:
            parts = vars(next(self._rounds)).values()
            self._upcoming = Channels(*(x[0] if np.ndim(x) else x for x in parts))
        return self._upcoming

    def _given(self, channels: ArrayLike) -> Channels:
        true, usual = checks.finite("channels", channels, complex), self._drawn()
        if true.shape != usual.true.shape:
            raise ValueError(f"channels must have shape {usual.true.shape}; got {true.shape}.")
        return Channels(true, true, 0.0, usual.mean_gain, usual.phase_error)


def _refuse(cell: int, device: int) -> NoReturn:
    raise ValueError(
        f"The update of cell {cell}, device {device} holds NaN, or an infinite or enormous value. "
        "Nothing was sent. Lower that device's step, or leave it out with active=."
    )
