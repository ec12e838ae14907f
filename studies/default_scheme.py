"""With each link's step tuned, how much of its best rival's loss does the default link keep?

The loss of a link is its final optimality gap above the ideal link's. The default's constants were
chosen on the settings in `DESIGN`. Those in `HELD_OUT` prompted its rules for momentum and for
sampled clients. Those of `drawn_settings` had no part in any choice.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

import airopt
from airopt import learning, links, power, radio
from airopt.app import plots
from airopt.app.render.figures import figure, line_style
from studies.study import Study, mnist_folder
from studies.tuning import SCORED_SEED, Size, final_errors, tuned_step

DEVICES, BATCH, IMAGES_PER_CELL = 10, 20, 2000
MEASURABLE = 1.1  # a rival's loss counts once its gap is this many times the ideal link's
RIVALS = {
    "Pareto": None,  # the paper's scheme's own, at an equal profile
    "IgnoreInterference": power.IgnoreInterference(),
    "TruncatedInversion": power.TruncatedInversion(),
}


@dataclass(frozen=True)
class Setting:
    """A learning problem and the network that it runs on."""

    problem: str
    cells: int
    noise_w: float
    static: bool = False
    momentum: bool = False
    local_steps: int = 1
    clients: int | None = None
    estimation_error: float = 0.0
    slow_decay: bool = False

    def __str__(self) -> str:
        extras = {
            "static": self.static,
            "momentum": self.momentum,
            f"{self.local_steps} local steps": self.local_steps > 1,
            f"{self.clients} clients": self.clients,
            f"{self.estimation_error:.0%} estimation error": self.estimation_error,
            "slow decay": self.slow_decay,
        }
        named = [name for name, applies in extras.items() if applies]
        return ", ".join([self.problem, f"{self.cells} cells", f"{self.noise_w:.0e} W", *named])

    @property
    def network(self) -> radio.Network:
        fading = radio.Rayleigh(correlation=float(self.static))
        options = {"noise_w": self.noise_w, "estimation_error": self.estimation_error}
        return radio.Network.hexagonal(self.cells, DEVICES, fading=fading, **options)

    def tasks(self, step: float) -> list[airopt.Task]:
        """Return a task per cell. The step halves in 10 rounds, or with `slow_decay` in 100."""
        offset = 100 if self.slow_decay else 10
        schedule = learning.Decay(step * offset, offset)
        options = {
            "clients": self.clients,
            "server": learning.Momentum(0.9) if self.momentum else None,
        }
        algorithm = learning.FedSGD(schedule, BATCH, **options)
        if self.local_steps > 1:
            algorithm = learning.FedAvg(schedule, BATCH, local_steps=self.local_steps, **options)
        return [airopt.Task(objective(self.problem, cell), algorithm) for cell in range(self.cells)]


EQUAL, DIFFERING, DIGITS, NETWORK = "Equal ridge", "Differing ridge", "Digits", "ReLU network"
DESIGN = [
    Setting(EQUAL, 2, 1e-7),
    Setting(EQUAL, 2, 1e-11),
    Setting(DIFFERING, 2, 1e-8),
    Setting(DIFFERING, 4, 1e-13),
    Setting(DIFFERING, 7, 1e-9),
    Setting(EQUAL, 3, 1e-7, static=True),
    Setting(DIFFERING, 2, 1e-11, static=True),
    Setting(DIFFERING, 2, 1e-9, momentum=True),
    Setting(DIFFERING, 3, 1e-11, local_steps=5),
    Setting(EQUAL, 2, 1e-9, clients=3),
    Setting(DIFFERING, 2, 1e-11, estimation_error=0.1),
    Setting(DIGITS, 2, 1e-9, slow_decay=True),
    Setting(DIGITS, 2, 1e-13, static=True, slow_decay=True),
    Setting(NETWORK, 2, 1e-8, slow_decay=True),
    Setting(EQUAL, 2, 1e-9),
    Setting(EQUAL, 7, 1e-11),
    Setting(DIFFERING, 2, 1e-13),
    Setting(DIFFERING, 4, 1e-7),
    Setting(DIFFERING, 3, 1e-10),
    Setting(EQUAL, 2, 1e-13, static=True),
    Setting(DIFFERING, 3, 1e-9, static=True),
    Setting(EQUAL, 3, 1e-11, momentum=True),
    Setting(DIFFERING, 2, 1e-8, local_steps=5),
    Setting(DIFFERING, 4, 1e-11, clients=5),
    Setting(EQUAL, 4, 1e-9, estimation_error=0.05),
    Setting(DIGITS, 3, 1e-11),
    Setting(DIGITS, 2, 1e-7, momentum=True),
    Setting(NETWORK, 3, 1e-11),
]
HELD_OUT = [
    Setting(EQUAL, 3, 1e-8),
    Setting(EQUAL, 4, 1e-13),
    Setting(EQUAL, 5, 1e-10),
    Setting(DIFFERING, 2, 1e-7),
    Setting(DIFFERING, 3, 1e-12),
    Setting(DIFFERING, 5, 1e-9),
    Setting(DIFFERING, 7, 1e-11),
    Setting(EQUAL, 2, 1e-8, static=True),
    Setting(EQUAL, 4, 1e-11, static=True),
    Setting(DIFFERING, 2, 1e-10, static=True),
    Setting(DIFFERING, 7, 1e-13, static=True),
    Setting(EQUAL, 2, 1e-8, momentum=True),
    Setting(DIFFERING, 4, 1e-12, momentum=True),
    Setting(EQUAL, 3, 1e-9, local_steps=5),
    Setting(DIFFERING, 2, 1e-13, local_steps=5),
    Setting(EQUAL, 3, 1e-8, clients=5),
    Setting(DIFFERING, 2, 1e-10, clients=3),
    Setting(EQUAL, 2, 1e-12, estimation_error=0.1),
    Setting(DIFFERING, 3, 1e-9, estimation_error=0.05),
    Setting(DIFFERING, 3, 1e-8, slow_decay=True),
    Setting(EQUAL, 2, 1e-10, slow_decay=True),
    Setting(DIFFERING, 4, 1e-10),
    Setting(DIGITS, 2, 1e-8),
    Setting(DIGITS, 4, 1e-13, slow_decay=True),
    Setting(DIGITS, 2, 1e-10, static=True),
    Setting(DIGITS, 3, 1e-9, momentum=True),
    Setting(NETWORK, 2, 1e-7),
    Setting(NETWORK, 3, 1e-9, slow_decay=True),
]


def drawn_settings(count: int = 28) -> list[Setting]:
    """Return the new ones among random settings, whose problems are mixed as in the lists above."""
    random = np.random.default_rng(0)
    problems = random.choice([setting.problem for setting in DESIGN + HELD_OUT], count)
    variations: list[dict[str, Any]] = [
        {}, {}, {"static": True}, {"momentum": True}, {"local_steps": 5}, {"clients": 5},
        {"estimation_error": 0.05}, {"slow_decay": True},
    ]  # fmt: skip
    drawn = [
        Setting(
            str(problem),
            cells=int(random.integers(2, 4 if problem == DIGITS else 7, endpoint=True)),
            noise_w=10.0 ** -int(random.integers(7, 13, endpoint=True)),
            **variations[random.integers(len(variations))],
        )
        for problem in problems
    ]
    return [setting for setting in dict.fromkeys(drawn) if setting not in DESIGN + HELD_OUT]


@cache
def objective(problem: str, cell: int) -> learning.Objective:
    if problem == DIGITS:
        features, labels = (x[cell * IMAGES_PER_CELL :][:IMAGES_PER_CELL] for x in small_digits())
        data = learning.split(features, labels, DEVICES, learning.ByLabel(), seed=cell)
        return learning.Softmax(data.features, data.targets, ridge=1e-3)
    weights = np.resize([1, -2, 3, 0, -2], 10 if problem == NETWORK else 40)
    shift = {EQUAL: 0.0, DIFFERING: 0.5, NETWORK: 1.0}[problem]
    data = learning.synthetic(DEVICES, np.roll(weights, cell), 200, 0.2, shift, seed=cell)
    if problem == NETWORK:
        return learning.ReluNetwork(data.features, np.maximum(data.targets, 0) / 4, seed=cell)
    return learning.LeastSquares(data.features, data.targets, ridge=1e-4)


@cache
def least_loss(cell: int) -> float:
    """Return the loss at which exact gradient descent leaves a cell's network, for its optimum."""
    task = airopt.Task(objective(NETWORK, cell), learning.FedSGD(0.3))
    return final_errors([task], links.Ideal(), 2000, 1, SCORED_SEED).item()


@cache
def small_digits() -> tuple[np.ndarray, np.ndarray]:
    """Return MNIST's images averaged down to 7 × 7, with a column of ones, and their labels."""
    images, labels = learning.load_mnist(mnist_folder())
    pixels = images.reshape(-1, 7, 4, 7, 4).mean(axis=(2, 4)).reshape(-1, 49) / 255
    return np.column_stack([pixels, np.ones(len(pixels))]), labels


def scored(
    setting: Setting, link: links.Link, start: float, size: Size
) -> tuple[float, np.ndarray]:
    """Return a link's tuned step, and each scored trial's final error as a mean over the cells."""
    step = tuned_step(setting.tasks, link, start, size)
    errors = final_errors(setting.tasks(step), link, size.rounds, size.scored_trials, SCORED_SEED)
    if setting.problem == NETWORK:
        errors -= np.mean([least_loss(cell) for cell in range(setting.cells)])
    return step, errors.mean(axis=0)


def compare(setting: Setting, size: Size) -> dict[str, object]:
    """Return a row of the table: each link's step and error, and the default's share."""
    results = {"ideal": scored(setting, links.Ideal(), 0.25, size)}
    for name, policy in RIVALS.items():
        link = links.OverTheAir(setting.network, policy, scheme="paper")
        results[name] = scored(setting, link, results["ideal"][0], size)
    default = links.OverTheAir(setting.network)
    results["default"] = scored(setting, default, results["ideal"][0], size)
    error = {name: errors.mean() for name, (_, errors) in results.items()}
    rival = min(RIVALS, key=error.get)
    loss, rival_loss = (results[name][1] - results["ideal"][1] for name in ("default", rival))
    share = loss.mean() / rival_loss.mean()
    # All links meet the same trials, and the delta method gives the ratio's standard error.
    share_error = np.std(loss - share * rival_loss, ddof=1) / np.sqrt(len(loss))
    return {
        "setting": str(setting),
        "best_rival": rival,
        "rival_ratio": error[rival] / error["ideal"],
        "default_ratio": error["default"] / error["ideal"],
        "share": share,
        "share_error": share_error / abs(rival_loss.mean()),
        **error,
        **{f"{name}_step": step for name, (step, _) in results.items()},
    }


def run(study: Study) -> None:
    size = Size(100, 2, 4) if study.quick else Size(100, 24, 96)
    groups = {"design": DESIGN, "held out": HELD_OUT, "drawn": drawn_settings()}
    if study.quick:
        groups = {"design": DESIGN[2:3]}
    table = pd.DataFrame(
        {"group": group} | compare(setting, size)
        for group, settings in groups.items()
        for setting in settings
    )
    with figure() as (canvas, ax):
        for index, (group, part) in enumerate(table.groupby("group")):
            style = line_style(index) | {"linestyle": "none", "markevery": 1}
            ax.loglog(part["rival_ratio"], part["default_ratio"], label=group.capitalize(), **style)
        ax.axline((1, 1), (10, 10), color="grey", linewidth=0.8, label="A tie")
        ax.set(
            xlabel="Best rival's gap ÷ the ideal link's", ylabel="The default's gap ÷ the ideal's"
        )
        plots.legend_below(canvas, ax)
        study.save_figure("default_scheme", canvas)
    study.save_table("default_scheme", table)
    measurable = table[table["rival_ratio"] >= MEASURABLE]
    with_all = pd.concat([measurable, measurable.assign(group="all")])
    shares = with_all.groupby("group", sort=False)["share"].agg(["count", "median", "max"])
    study.save_table("shares", shares.reset_index())


if __name__ == "__main__":
    run(Study.from_command_line())
