"""At steps that leave the ideal link room to spare, does any cell end above where it started?

A step has room to spare if the ideal link, at twice that step, cuts every trial's gap by 100.
"""

import warnings
from itertools import product

import numpy as np
import pandas as pd

import airopt
from airopt import learning, links, radio
from airopt.app import plots
from airopt.app.render.figures import figure, line_style
from studies.study import Study

ROUNDS, SEED = 100, 8  # the default's constants were chosen on lower seeds
DEVICES = (1, 2, 3, 5, 10)
CELLS_BY_NOISE_W = {1e-6: 2, 1e-7: 2, 1e-8: 2, 1e-9: 3, 1e-11: 3, 1e-13: 7}
STEPS = (0.03, 0.1, 0.3, 0.7, 1.0)
SERVERS = {"Plain": None, "Momentum 0.9": learning.Momentum(0.9)}


def gap_left(
    cells: int, devices: int, algorithm: learning.FedSGD, link: links.Link, trials: int
) -> np.ndarray:
    """Return the last gap over the first, for every cell of every trial."""
    weights = np.resize([1, -2, 3, 0, -2], 20)
    sets = [learning.synthetic(devices, weights, 200, 0.2, seed=cell) for cell in range(cells)]
    tasks = [airopt.Task(learning.LeastSquares(x.features, x.targets), algorithm) for x in sets]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* trials diverged")  # their gap is infinite
        history = airopt.simulate(tasks, link, ROUNDS, trials, SEED, ROUNDS, progress=False)
    gap = history["optimality_gap"].values
    return (gap[..., -1] / gap[..., 0]).ravel()


def runs_of(devices: int, server: str, batch: int | None, step: float, trials: int) -> list[dict]:
    """Return a row for each cell of each trial, or none if the step has no room to spare."""
    algorithm, doubled = (
        learning.FedSGD(x, batch, server=SERVERS[server]) for x in (step, 2 * step)
    )
    most_cells = max(CELLS_BY_NOISE_W.values())
    if not gap_left(most_cells, devices, doubled, links.Ideal(), trials).max() < 0.01:
        return []
    rows = []
    for (noise_w, cells), static in product(CELLS_BY_NOISE_W.items(), (False, True)):
        fading = radio.Rayleigh(correlation=float(static))
        network = radio.Network.hexagonal(cells, devices, noise_w=noise_w, fading=fading)
        case = {"server": server, "devices": devices, "batch": batch, "step": step}
        case |= {"noise_w": noise_w, "static": static}
        left = gap_left(cells, devices, algorithm, links.OverTheAir(network), trials)
        rows += [case | {"left": x} for x in left]
    return rows


def summary(runs: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    is_silent = np.isclose(runs["left"], 1, rtol=1e-12, atol=0)
    runs = runs.assign(silent=is_silent, above=(runs["left"] > 1) & ~is_silent)
    table = runs.groupby(by).agg(
        runs=("left", "size"),
        silent=("silent", "sum"),
        above=("above", "sum"),
        median=("left", "median"),
        worst=("left", "max"),
    )
    return table.reset_index()


def run(study: Study) -> None:
    cases = list(product(DEVICES, SERVERS, (None, 20), STEPS))
    cases, trials = ([(1, "Plain", None, 0.3)], 2) if study.quick else (cases, 32)
    runs = pd.DataFrame(row for case in cases for row in runs_of(*case, trials))
    runs.to_csv(study.folder / "runs.csv", index=False)
    with figure() as (canvas, ax):
        for index, (server, part) in enumerate(runs.groupby("server")):
            left = part.groupby("noise_w")["left"]
            style = line_style(index) | {"markevery": 1}
            ax.loglog(left.median(), label=f"{server}, median", **style)
            ax.loglog(left.max(), label=f"{server}, worst", **style | {"linestyle": ":"})
        ax.axhline(1, color="grey", linewidth=0.8)
        ax.set(xlabel="Noise [W]", ylabel="Last gap ÷ first gap")
        plots.legend_below(canvas, ax)
        study.save_figure("long_steps", canvas)
    study.save_table("long_steps", summary(runs, ["server", "noise_w"]))
    study.save_table("by_devices", summary(runs, ["server", "devices"]))


if __name__ == "__main__":
    run(Study.from_command_line())
