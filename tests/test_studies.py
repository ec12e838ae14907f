from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from studies import step_schedules
from studies.study import Study
from tests.fixtures import assert_mean

SCRIPTS = [
    path.stem
    for path in sorted(Path(step_schedules.__file__).parent.glob("*.py"))
    if "def run(study" in path.read_text() and path.stem != "mnist"  # which has its own test
]


@pytest.fixture
def quick_run(tmp_path):
    """Run a study's small version, see that it drew a figure, and return one of its tables."""

    def table_of(study, table=None, index=None):
        import_module(f"studies.{study}").run(Study(tmp_path, quick=True))
        assert {".pdf", ".png"} <= {path.suffix for path in tmp_path.iterdir()}
        return pd.read_csv(tmp_path / f"{table or study}.csv", index_col=index).sort_index(
            kind="stable"
        )

    return table_of


@pytest.mark.parametrize("study", SCRIPTS)
def test_each_study_has_a_test_of_its_finding(study):
    assert any(name.startswith(f"test_{study}_") for name in globals())


def test_analog_or_digital_the_air_learns_more_from_few_channel_uses(quick_run):
    table = quick_run("analog_or_digital", index=["noise_w", "channel_uses", "method"])
    air, digital = (table.loc[1e-13, 1000, name] for name in ("Over the air", "Digital, 8 bits"))
    assert air["rounds"] > digital["rounds"]
    assert air["test_accuracy"] > digital["test_accuracy"] + 0.02
    vote = table.loc[1e-13, 1000, "Majority vote"]
    assert vote["rounds"] == air["rounds"]
    assert air["test_accuracy"] > vote["test_accuracy"] > 0.6


def test_coverage_of_what_is_shown_is_above_that_of_students_interval(quick_run):
    overall = quick_run("coverage", "coverage_overall", ["interval", "trials"])["coverage"]
    assert (overall[["mean", "median", "paired mean", "in a figure"]].dropna() > 0.9).all()
    assert overall["Student's, always", 20] < 0.9


def test_antennas_a_second_one_lowers_the_error_at_every_noise(quick_run):
    error = quick_run("antennas", index=["antennas", "method"])["realised_mse"]
    assert (error[2] < 0.8 * error[1]).all()


def test_beamforming_gap_a_generic_descent_does_no_better(quick_run):
    row = quick_run("beamforming_gap").iloc[0]
    assert row["mean_gap_db"] < 0.5
    assert row["converged"] == 1
    assert row["most_gained_from_answer"] < 0.01


def test_compression_a_tenth_of_the_entries_keeps_up_if_they_are_the_largest(quick_run):
    distance = quick_run("compression", index="method")["squared_distance"]
    exact, top_k = distance["DSGD, 64 bits"], distance["CHOCO-SGD+, top-5"]
    assert exact < top_k < 1.1 * exact < distance["CHOCO-SGD+, random-5"]


def test_convergence_bounds_theorem_1_fails_in_noise_where_the_one_with_bias_holds(quick_run):
    broken = quick_run("convergence_bounds", index=["bound", "noise_w"])["rounds_broken"]
    assert (broken["With bias"] == 0).all()
    assert (broken["Theorem 1", 1e-13] == 0).all()
    assert (broken["Theorem 1", 1e-7] == 10).all()  # every round of the quick run


def test_default_scheme_it_beats_its_best_rival_with_tuned_steps(quick_run):
    table = quick_run("default_scheme")
    assert (table["rival_ratio"] > 1).all()
    assert table["share"].max() < 0.6


def test_long_steps_no_cell_ends_above_its_start(quick_run):
    table = quick_run("long_steps", index="noise_w")
    assert table["above"].sum() == 0
    assert table.loc[1e-11, "worst"] < 1e-3
    assert table.loc[1e-6, "silent"] > 0


def test_distributed_convergence_it_settles_in_30_rounds_and_more_devices_help(quick_run):
    table = quick_run("distributed_convergence", "convergence", ["devices", "noise_w", "cell"])
    assert table["most_rounds"].max() < 30
    assert (table.loc[20, "gap_round_30"] < table.loc[10, "gap_round_30"]).all()
    limited_by_interference = table.xs(1e-13, level="noise_w")
    assert limited_by_interference.eval("gap_round_0 / gap_round_30").min() > 4


def test_distributed_distance_prices_overtake_the_papers_method_among_many_cells(quick_run):
    distance = quick_run("distributed_distance", "distance", ["rounds", "method", "cells"])[
        "distance"
    ]
    assert (distance[4] < distance[1]).all()
    assert distance[4, "Price exchange", 19] < distance[4, "Interference temperature", 19]


def test_distributed_paths_both_reach_the_boundary_and_prices_keep_the_profile(quick_run):
    table = quick_run("distributed_paths", "paths")
    assert table["distance"].abs().max() < 1e-4
    prices = table[table["method"] == "Price exchange"]
    assert_allclose(prices["gap_1"] / prices["gap_2"], [1 / 9, 1, 9], rtol=1e-3)


def test_distributed_rounds_prices_are_optimal_where_the_papers_method_stalls(quick_run, tmp_path):
    prices = quick_run("distributed_rounds", "pricing")
    assert (prices["converged"] == 1).all()
    assert prices["most_excess"].max() < 1e-4
    distance = pd.read_csv(tmp_path / "temperature.csv").groupby("cells")["most_distance"].max()
    assert distance[2] < 1e-4
    assert distance[4] > 0.01


def test_estimation_error_allowing_for_it_wins_back_some_of_its_cost(quick_run):
    error = quick_run("estimation_error", index=["method", "estimation_error"])["realised_mse"]
    robust, naive = error["Robust, compensated scheme"], error["Naive, compensated scheme"]
    assert_allclose(robust[0.0], naive[0.0], rtol=1e-6)
    assert robust[0.0] < robust[0.3] < naive[0.3]


def test_free_phases_gain_most_with_two_cells_little_noise_and_exact_phases(quick_run):
    table = quick_run("free_phases")
    assert (table["gain"] >= np.maximum(table["naive_gain"], 1) * (1 - 1e-6)).all()
    by_noise = table.query("swept == 'noise_w'").set_index(["cells", "noise_w"])["gain"]
    assert by_noise[2, 1e-9] < 1.1 < by_noise[7, 1e-13] < 10 < by_noise[2, 1e-13]
    by_error = table.query("swept == 'phase_error_deg' and cells == 2")["gain"]
    assert (np.diff(by_error) < 0).all()


def test_gap_region_profiles_trade_one_cells_gap_for_the_others(quick_run):
    table = quick_run("gap_region", index=["preset", "method"]).loc["paper-interference"]
    traced = table.loc["Centralised, by profile"].sort_values("profile_1")
    assert (np.diff(traced["gap_1"]) > 0).all()
    assert (np.diff(traced["gap_2"]) < 0).all()


def test_learning_curves_power_control_pays_only_where_interference_dominates(quick_run):
    gap = quick_run("learning_curves", index=["preset", "method", "cell"])["optimality_gap"]
    printed, quiet = gap["paper"], gap["paper-interference"]
    assert_allclose(printed["Distributed"], printed["Full power"], rtol=0.02)
    assert (quiet["Distributed"] < quiet["Full power"] / 2).all()
    assert_allclose(quiet["airopt default"], quiet["Ideal link"], rtol=0.02)


def test_nonsmooth_power_law_steps_agree_sooner_than_the_papers(quick_run):
    error = quick_run("nonsmooth", index="method")["consensus_error"]
    for method in ("CHOCO-SGD+", "QDGD+"):
        assert error[f"{method}, power law"] < error[f"{method}, paper's steps"] / 2


def test_robustness_every_answer_meets_every_requirement(quick_run):
    table = quick_run("robustness")
    assert table["case"].nunique() == 6
    assert (table["problems"] == 150).all()


def test_step_schedules_only_a_decaying_step_leaves_the_floor(quick_run):
    slope = quick_run("step_schedules", index=["schedule", "noise"])["exact_slope"]
    assert slope["Constant"].abs().max() < 1e-3
    assert slope["Gradient-noise-aware", "Gradient noise"] < -1
    assert slope["Link-noise-aware"].max() < -0.2


@pytest.mark.parametrize("schedule, after_a_thousand, at_the_end, slopes", [
    ("Constant", [0.26007, 0.67464, 0.67613], None, None),
    ("Gradient-noise-aware", [4.8e-5, 1.2815e-4, 7.1102e-2],
     [4.9163e-9, 5.9472e-7, 6.8114], [-2, -1.04, 1]),
    ("Link-noise-aware", [5.5889e-2, 5.6544e-2, 5.6614e-2],
     [8.1190e-3, 8.1218e-3, 8.1273e-3], [-0.44] * 3),
])  # fmt: skip
def test_the_tutorials_experiment(schedule, after_a_thousand, at_the_end, slopes):
    algorithm = step_schedules.SCHEDULES[schedule]
    exact = np.array(list(step_schedules.exact(algorithm, 100_000 if slopes else 1000).values()))
    assert_allclose(exact[:, 1000], after_a_thousand, rtol=1e-4)
    if slopes:
        assert_allclose(exact[:, -1], at_the_end, rtol=1e-4)
        assert_allclose(np.log10(exact[:, -1] / exact[:, 10_000]), slopes, atol=0.006)
    simulated = [
        step_schedules.simulated(algorithm, noise, 1000, 300)[:, -1]
        for noise in step_schedules.NOISES
    ]
    assert_allclose(simulated[0], exact[0, 1000], rtol=1e-9)
    assert_mean(np.transpose(simulated[1:]), exact[1:, 1000])
