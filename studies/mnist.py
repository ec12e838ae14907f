"""Does the multi-cell paper's MNIST experiment (its section 5.3) come within 1% of ideal?

Each link gets its own step, tuned on other seeds and images than those that are scored.
Set AIROPT_MNIST to the folder of the four IDX files. Each run is saved as it ends, and starting
the study again with the same --out goes on from there.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import nn
from torch.utils.data import Subset, TensorDataset

import airopt
from airopt import learning, links, power, radio
from airopt.app.render.figures import figure, line_style
from airopt.integrations.torch import TorchObjective
from studies.study import Study, mnist_folder

CELLS, CLASSES, DEVICES = 2, 5, 10
NOISES_W = (1e-13, 1e-7)
SPLITS = {"IID": learning.IID(), "by label": learning.ByLabel()}
BASELINES = {
    "full power": power.MaxPower(),
    "ignore interference": power.IgnoreInterference(),
    "paper's distributed": power.InterferenceTemperature(),
}
SCORES = ["test_accuracy", "test_loss", "realised_mse", "diverged"]
SETTING = ["split", "noise_w", "link"]
FIRST_STEP = 0.1  # from which tuning doubles or halves
TUNING_IMAGES = 1000  # of each cell's training set, so that tuning never sees the test set
FIRST_TUNING_SEED = 100
Digits = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Size:
    """Sized for minutes on one core. The paper has a width of 32, and batches of 128."""

    rounds: int = 60
    record_every: int = 15
    seeds: int = 6
    tuning_seeds: int = 2
    most_doublings: int = 6
    batch: int = 16
    width: int = 8
    images: int | None = None
    splits: tuple[str, ...] = tuple(SPLITS)


QUICK = Size(
    1, 1, seeds=1, tuning_seeds=1, most_doublings=0, batch=4, width=2, images=100, splits=("IID",)
)


class Setting(NamedTuple):
    split: str
    noise_w: float
    name: str
    link: links.Link


def paper_cnn(width: int = 32) -> nn.Sequential:
    """Return the paper's network. Pooling before ReLU is the same function, and cheaper."""
    layers = nn.Sequential(
        *(nn.Conv2d(1, width, 5), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Conv2d(width, 2 * width, 5), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(32 * width, 32 * width), nn.ReLU()),
        nn.Linear(32 * width, CLASSES),
    )
    for values in layers.parameters():
        (nn.init.xavier_uniform_ if values.ndim > 1 else nn.init.zeros_)(values)
    return layers


def cell_dataset(digits: Digits, cell: int, most: int | None) -> TensorDataset:
    """Return the standardised images of digits 0-4 for cell 0, or of 5-9 for cell 1."""
    images, labels = digits
    rows = np.flatnonzero(labels // CLASSES == cell)[:most]
    pixels = (torch.from_numpy(images[rows, None]) / 255 - 0.1307) / 0.3081
    return TensorDataset(pixels, torch.from_numpy(labels[rows] % CLASSES))


def settings(size: Size) -> Iterator[Setting]:
    for split in size.splits:
        yield Setting(split, 0.0, "ideal", links.Ideal())
        for noise_w in NOISES_W:
            network = radio.Network.hexagonal(CELLS, DEVICES, noise_w=noise_w)
            for name, policy in BASELINES.items():
                link = links.OverTheAir(network, policy, scheme="paper")
                yield Setting(split, noise_w, name, link)
            yield Setting(split, noise_w, "default", links.OverTheAir(network))


class Runs:
    """Trains both cells' networks, or reads the scores from `folder` if that was done before."""

    def __init__(self, size: Size, folder: Path) -> None:
        name = f"{size.rounds} {size.record_every} {size.batch} {size.width} {size.images}"
        self.size, self.folder = size, folder / name.replace(" ", "_")
        self.folder.mkdir(parents=True, exist_ok=True)
        self.train, self.test = (
            [cell_dataset(digits, cell, size.images) for cell in range(CELLS)]
            for digits in (learning.load_mnist(mnist_folder(), part) for part in ("train", "test"))
        )

    def curves(self, setting: Setting, step: float, seed: int) -> pd.DataFrame:
        """Return one run's scores by cell and round."""
        split, noise_w, name, link = setting
        saved = self.folder / f"{split} {noise_w:g} {name} {step:g} {seed}.csv".replace(" ", "_")
        if not saved.exists():
            tasks = [self._task(cell, split, step, seed) for cell in range(CELLS)]
            every = self.size.rounds if seed >= FIRST_TUNING_SEED else self.size.record_every
            history = airopt.simulate(tasks, link, self.size.rounds, 1, seed, every)
            curves = history[SCORES].isel(trial=0, drop=True).to_dataframe().reset_index()
            curves = curves.assign(split=split, noise_w=noise_w, link=name, step=step, seed=seed)
            curves.to_csv(saved.with_suffix(".part"), index=False)
            saved.with_suffix(".part").replace(saved)  # so that no run is saved by half
        return pd.read_csv(saved)

    def tuning_accuracy(self, setting: Setting, step: float) -> float:
        """Return the final accuracy on training images, over both cells and the tuning seeds."""
        seeds = FIRST_TUNING_SEED + np.arange(self.size.tuning_seeds)
        curves = pd.concat(self.curves(setting, step, int(seed)) for seed in seeds)
        return curves.loc[curves["round"] == self.size.rounds, "test_accuracy"].mean()

    def _task(self, cell: int, split: str, step: float, seed: int) -> airopt.Task:
        torch.manual_seed(seed)
        train, module = self.train[cell], paper_cnn(self.size.width)
        shares = [Subset(train, rows) for rows in SPLITS[split](train.tensors[1], DEVICES, seed)]
        objective = TorchObjective(module, shares, nn.functional.cross_entropy, loss_samples=1)
        scored = train[:TUNING_IMAGES] if seed >= FIRST_TUNING_SEED else self.test[cell]
        return airopt.Task(objective, learning.FedSGD(step, self.size.batch), test_data=scored)


def tuned_step(accuracy: Callable[[float], float], most_doublings: int) -> float:
    """Double or halve the step for as long as that raises the accuracy."""
    step = FIRST_STEP
    for _ in range(most_doublings):
        best = max((step, step / 2, 2 * step), key=accuracy)
        if best == step:
            break
        step = best
    return step


def learning_curves(size: Size, folder: Path) -> Iterator[pd.DataFrame]:
    """Yield, for each setting, the scored runs at its tuned step."""
    runs = Runs(size, folder)
    for setting in settings(size):
        step = tuned_step(partial(runs.tuning_accuracy, setting), size.most_doublings)
        yield pd.concat(runs.curves(setting, step, seed) for seed in range(size.seeds))


def summary(curves: pd.DataFrame) -> pd.DataFrame:
    """Return final scores, as means over cells and seeds, and the points lost against ideal."""
    last = curves[curves["round"] == curves["round"].max()]
    runs = last.groupby(["seed", *SETTING], sort=False)[[*SCORES, "step"]].mean().reset_index()
    runs["percent"] = 100 * runs["test_accuracy"]
    ideal = runs[runs["link"] == "ideal"].set_index(["seed", "split"])["percent"].rename("ideal")
    runs["behind"] = runs.join(ideal, on=["seed", "split"])["ideal"] - runs["percent"]
    table = runs.groupby(SETTING, sort=False).agg(
        step=("step", "first"),
        seeds=("seed", "count"),
        accuracy_percent=("percent", "mean"),
        behind_ideal=("behind", "mean"),
        least_behind=("behind", "min"),
        most_behind=("behind", "max"),
        test_loss=("test_loss", "mean"),
        diverged_share=("diverged", "mean"),
    )
    return table.reset_index()


def draw(curves: pd.DataFrame, study: Study) -> None:
    """Plot the test error of each split and noise: the mean over seeds, and their range."""
    errors = 100 - 100 * curves.groupby([*SETTING, "round", "seed"])["test_accuracy"].mean()
    splits = curves["split"].unique()
    with figure(len(splits), len(NOISES_W), sharex=True, sharey=True) as (canvas, panels):
        for ax, (split, noise_w) in zip(panels.flat, product(splits, NOISES_W), strict=True):
            for index, name in enumerate(curves["link"].unique()):
                runs = errors[split, 0.0 if name == "ideal" else noise_w, name].unstack()
                style = line_style(index)
                ax.plot(runs.mean(axis=1), label=name, **style)
                band = runs.index, runs.min(axis=1), runs.max(axis=1)
                ax.fill_between(*band, color=style["color"], alpha=0.12, linewidth=0)
            ax.set(title=f"{split}, noise {noise_w:g} W", yscale="log")
            ax.set(xlabel="Round", ylabel="Test error [%]")
            ax.set_yticks([1, 2, 5, 10, 20, 50, 100], labels=[1, 2, 5, 10, 20, 50, 100])
            ax.label_outer()
        panels.flat[0].legend()
        study.save_figure("mnist", canvas)


def run(study: Study) -> None:
    size, runs = QUICK if study.quick else Size(), []
    for curves in learning_curves(size, study.folder / "runs"):
        runs.append(curves)
        step, split, noise_w, name = curves.iloc[0][["step", *SETTING]]
        print(f"Done: {split}, {name} at {noise_w:g} W, with step {step:g}", flush=True)
    study.save_table("mnist", summary(pd.concat(runs)))
    draw(pd.concat(runs), study)


if __name__ == "__main__":
    run(Study.from_command_line())
