"""Every link and compressor, as the speed of a run beside the same run over a simpler link."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np

import airopt
from airopt import learning, links, power, radio
from studies.benchmarks.timing import Case

COMPRESSORS = [
    learning.TopK(4), learning.RandomK(4), learning.RandomProjection(4), learning.ScaledSign(),
    learning.QSGD(8), learning.FixedPoint(4), learning.Grid(0.1), learning.LowRank(1),
]  # fmt: skip
GRAPH_LINKS = [
    links.Noisy(0.01), links.Lossy(0.2), links.Bursty(0.1, 0.3), links.Delayed(2),
    links.CoherentAir(1e-6), links.NonCoherentAir(50, 0.01), links.ErrorStatistics(variance=1e-4),
    *map(links.Compressed, COMPRESSORS),
]  # fmt: skip


def objective(agents: int, dim: int) -> learning.LeastSquares:
    return learning.LeastSquares(*learning.synthetic(agents, np.ones(dim), 2 * dim, 0.1, 0.3)[:2])


def beside_ideal(tasks: object, link: links.Link, name: str, trials: int) -> Case:
    run = partial(airopt.simulate, tasks, rounds=100, trials=trials)
    return Case(f"{name}, trials={trials}", partial(run, link), "Ideal", run)


def cases() -> Iterator[Case]:
    algorithm = learning.DSGD(0.01, mixing_step=0.1)
    on_graph = airopt.Task(objective(30, 25), algorithm, learning.Graph.ring(30, 2))
    in_cells = [airopt.Task(objective(10, 25), learning.FedSGD(0.01))] * 2
    network = radio.Network.hexagonal(noise_w=1e-13)
    radios = {
        "OverTheAir": links.OverTheAir(network),
        "OverTheAir, paper, MaxPower": links.OverTheAir(network, power.MaxPower(), scheme="paper"),
        "OverTheAir, noisy downlink": links.OverTheAir(network, downlink_power_w=10),
        "TakeTurns": links.TakeTurns(network),
        "DigitalUplink": links.DigitalUplink(network),
    }
    for trials in (1, 50):
        for link in GRAPH_LINKS:
            yield beside_ideal(
                on_graph, link, type(getattr(link, "compressor", link)).__name__, trials
            )
        for name, link in radios.items():
            yield beside_ideal(in_cells, link, name, trials)
    for cells, noise_w, trials in product((2, 7, 19), (1e-7, 1e-13), (1, 50)):
        cellular = radio.Network.hexagonal(cells, noise_w=noise_w)
        run = partial(airopt.simulate, in_cells[:1] * cells, rounds=30, trials=trials)
        yield Case(
            f"The default link, {cells} cells, {noise_w:g} W, trials={trials}",
            partial(run, links.OverTheAir(cellular)),
            "The paper's scheme",
            partial(run, links.OverTheAir(cellular, scheme="paper")),
            target=0.5,
        )
    for size in (100, 10**6):
        updates = np.random.default_rng(0).standard_normal((2, 10, size), np.float32)
        aggregate = partial(airopt.Aggregator(network).aggregate, updates)
        moments = partial(np.std, updates, axis=2)
        yield Case(f"Aggregator, 20 × {size:,} float32", aggregate, "numpy.std alone", moments)
