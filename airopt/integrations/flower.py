"""A Flower strategy that aggregates over the simulated air. Needs the extra `flower`."""

from collections.abc import Collection, Iterable, Mapping
from logging import INFO, WARNING
from typing import Any, NoReturn

import numpy as np

from airopt.core import checks
from airopt.core.streams import Purpose, Streams
from airopt.integrations.buffers import unnamed_statistics
from airopt.integrations.extras import needs
from airopt.integrations.named import Named, NamedAggregator, misfit
from airopt.links.air.aggregator import AIR_OPTIONS, Aggregator
from airopt.power import Allocation, Policy
from airopt.radio import Network

with needs("flwr", extra="flower"):
    from flwr.app import Array, ArrayRecord, ConfigRecord, Message, MetricRecord
    from flwr.common import log
    from flwr.serverapp import Grid
    from flwr.serverapp.strategy import FedAvg
    from flwr.serverapp.strategy.strategy_utils import validate_message_reply_consistency

__all__ = ["OverTheAirFedAvg"]


class OverTheAirFedAvg(FedAvg):
    """`FedAvg`, with the clients' differences from the global model summed over the air.

    Each node is one device of the network. All cells send at once and interfere, and the server
    joins the cells' means without error, by their example counts. Buffers are averaged exactly.
    A client that is missing, fails or returns NaN is left out of that round.

    Parameters
    ----------
    network, policy, seed
        As for `airopt.Aggregator`.
    cell : int, optional
        Put all nodes in this cell. The other cells then stand for other people's tasks: their
        devices send independent Gaussian updates of about the size of ours.
    device_of : dict, optional
        The network's device for each node ID. Other nodes, in the order of their IDs, are dealt to
        the cells in turn, and keep their devices.
    buffers : collection of str, optional
        Names of buffers. Integers, booleans and BatchNorm's statistics are known without it.
    **options
        Those of `FedAvg`, and `scheme`, `error_feedback`, `momentum`, `unbiased` and `gap_weight`.
    """

    def __init__(
        self,
        network: Network,
        policy: Policy | None = None,
        seed: int = 0,
        *,
        cell: int | None = None,
        device_of: Mapping[int, int] | None = None,
        buffers: Collection[str] = (),
        **options: Any,
    ) -> None:
        air_options = {name: options.pop(name) for name in AIR_OPTIONS if name in options}
        super().__init__(**options)
        self._named = NamedAggregator(Aggregator(network, policy, seed, **air_options), buffers)
        self.network, self._seed = network, seed
        self._cell = None if cell is None else checks.count("cell", cell, 0, network.n_cells - 1)
        ours = network.members if cell is None else [network.members[cell]]
        turns = sorted((turn, m, int(x)) for m, xs in enumerate(ours) for turn, x in enumerate(xs))
        self._places = [device for *_, device in turns]
        self.device_of = dict(device_of or {})
        given = list(self.device_of.values())
        if len(set(given) & set(self._places)) < len(given):
            raise ValueError(
                f"device_of must give each node a device of its own, among {sorted(self._places)}."
            )
        self._model: Named | None = None
        self._given_buffers, self._has_trained = self._named.buffers, False

    @property
    def allocation(self) -> Allocation | None:
        """The last round's powers, denoising factors and predicted errors."""
        return self._named.air.allocation

    def summary(self) -> None:
        """Log the settings."""
        cells, devices = self.network.n_cells, len(self._places)
        log(INFO, "\t├──> Over the air: %d cells, with room for %d nodes", cells, devices)
        super().summary()

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        """Sample nodes as `FedAvg` does, give new ones a device, and remember the model."""
        if server_round == 1:  # a second start() owes nothing to the first
            self._named.air.reset()
            self._has_trained = False
        self._model = {name: array.numpy() for name, array in arrays.items()}
        messages = list(super().configure_train(server_round, arrays, config, grid))
        if messages and not self._model:
            raise ValueError(
                "initial_arrays is empty. Give the first model: clients' differences from it are "
                "what crosses the channel."
            )
        self._place({*grid.get_node_ids(), *(x.metadata.dst_node_id for x in messages)})
        return messages

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        """Return the new global model, which is the old one if no examples arrived."""
        if self._model is None:
            raise ValueError("Call configure_train first: updates are differences from its model.")
        answered, _ = self._check_and_log_replies(replies, is_train=True, validate=False)
        models, counts, contents = {}, np.zeros(self.network.n_devices), []
        misfits = []
        for reply in sorted(answered, key=lambda reply: reply.metadata.src_node_id):
            node, records = reply.metadata.src_node_id, list(reply.content.array_records.values())
            if count := self._examples(reply):
                model = {name: x.numpy() for record in records for name, x in record.items()}
                if fault := misfit(model, self._model):
                    misfits.append(f"node {node}'s {fault}")
                if fault := fault or self._fault(node, model, self._model):
                    log(WARNING, "Node %d is left out of this round: its reply %s.", node, fault)
                else:
                    models[self.device_of[node]] = model
                    counts[self.device_of[node]] = count
                    contents.append(reply.content)
        if not models and misfits and not self._has_trained:
            raise ValueError(
                f"No reply fits the global model: {misfits[0]}. Clients must return the arrays "
                "that they receive, with the same names and shapes."
            )
        if not models:
            return _record(self._model), None
        validate_message_reply_consistency(contents, self.weighted_by_key, check_arrayrecord=True)
        new = self._new_model(server_round, self._model, models, counts)
        return _record(new), self.train_metrics_aggr_fn(contents, self.weighted_by_key)

    def aggregate_evaluate(
        self, server_round: int, replies: Iterable[Message]
    ) -> MetricRecord | None:
        """Average the metrics as `FedAvg` does, over the clients that have examples."""
        counted = [reply for reply in replies if reply.has_error() or self._examples(reply)]
        return super().aggregate_evaluate(server_round, counted)

    def initialize_parameters(self, *arguments: Any, **options: Any) -> NoReturn:
        """Refuse Flower's older API, whose server calls this first."""
        raise ValueError(
            "OverTheAirFedAvg is a strategy of Flower's Message API, flwr.serverapp.strategy, and "
            "not of flwr.server.Server, start_server or server_fn. In a ServerApp's @app.main(), "
            "call strategy.start(grid, initial_arrays)."
        )

    configure_fit = aggregate_fit = initialize_parameters

    def _place(self, connected: set[int]) -> None:
        if len(connected) > len(self._places):
            raise ValueError(
                f"{len(connected)} nodes are connected, but there are only {len(self._places)} "
                "devices for them. Give the network more devices_per_cell."
            )
        taken = set(self.device_of.values())
        free = [device for device in self._places if device not in taken]
        departed = sorted(self.device_of.keys() - connected)
        for node in sorted(connected - self.device_of.keys()):
            self.device_of[node] = free.pop(0) if free else self.device_of.pop(departed.pop(0))

    def _examples(self, reply: Message) -> float:
        records, key = reply.content.metric_records.values(), self.weighted_by_key
        count = next((record[key] for record in records if key in record), None)
        if not isinstance(count, int | float):
            raise ValueError(
                f"Node {reply.metadata.src_node_id}'s reply has no number {key!r} in a "
                "MetricRecord. Add its example count, or set weighted_by_key."
            )
        return count if 0 < count < np.inf else 0

    def _fault(self, node: int, model: Named, old: Named) -> str | None:
        if node not in self.device_of:
            return "was not asked for"
        is_sound = all(_finite(x) or not _finite(old[name]) for name, x in model.items())
        return None if is_sound else "holds NaN or infinity"

    def _new_model(
        self, server_round: int, current: Named, models: Mapping[int, Named], counts: np.ndarray
    ) -> Named:
        # As in FedAvg, the replies set the precision: a first model of integers may become real.
        dtypes = {
            name: np.result_type(*{x[name].dtype for x in models.values()}) for name in current
        }
        old = {
            name: x.astype(dtypes[name] if dtypes[name].kind == "f" else x.dtype, copy=False)
            for name, x in current.items()
            if _finite(x)  # not, say, a mask of −∞
        }
        models = {
            device: {name: model[name].astype(x.dtype, copy=False) for name, x in old.items()}
            for device, model in models.items()
        }
        if not self._has_trained:
            self._find_buffers(old, next(iter(models.values())))
        changes = self._mean_change(server_round, models, counts, old)
        self._has_trained = True
        return {**current, **{name: _moved(old[name], changes[name]) for name in old}}

    def _find_buffers(self, first_model: Named, reply: Named) -> None:
        is_blank = not any(x.any() for x in first_model.values())
        statistics = unnamed_statistics(reply if is_blank else first_model)
        self._named.buffers = self._given_buffers | statistics
        kept_back = self._named.kept_back(first_model)
        if first_model.keys() <= kept_back:
            raise ValueError(
                "Every array is of integers or a buffer, so nothing would cross the channel. "
                "Give the model's weights as floats."
            )
        if names := [name for name in first_model if name in kept_back]:
            log(INFO, "These arrays are buffers, and are averaged exactly: %s", ", ".join(names))

    def _mean_change(
        self, server_round: int, models: Mapping[Any, Named], counts: np.ndarray, old: Named
    ) -> dict[str, Any]:
        updates: list[Any] = [[models.get(x) for x in devices] for devices in self.network.members]
        cell_weights = np.bincount(self.network.cell_of, counts) / counts.sum()
        if self._cell is not None:
            random = Streams.seeded(self._seed).keyed(Purpose.LINK, server_round)
            size, std = self._named.spread(self._cell, models.values(), old)
            for cell, devices in enumerate(self.network.members):
                if cell != self._cell and size:
                    updates[cell] = random.normal(len(devices), size, std=std, dtype=np.float32)[0]
                    counts[devices] = 1
        means = self._named.aggregate(updates, counts, origin=old)
        heard = [(weight, mean) for weight, mean in zip(cell_weights, means, strict=True) if weight]
        return {name: sum(weight * mean[name] for weight, mean in heard) for name in old}


def _finite(values: np.ndarray) -> bool:
    return bool(np.isfinite(values).all())


def _moved(old: np.ndarray, change: np.ndarray) -> np.ndarray:
    new = old + change
    return np.asarray(new if old.dtype.kind == "f" else np.rint(new), old.dtype)


def _record(model: Named) -> ArrayRecord:
    return ArrayRecord({name: Array(values) for name, values in model.items()})
