"""What screening finds and what it costs in accuracy, and the tuning study's table and plot.

python -m bench.screening [--plot docs/tuning-study.png]
"""

import argparse

import numpy as np

import jaxlasso as jl
from bench.measure import DATA, table

SCREENS = {"no screen": None, "SIS": jl.SIS(), "ISIS": jl.ISIS()}
REPLICATES = 100


def eight_slopes(rng):
    """The design of Fan and Lv (2008) at n = 200."""
    return rng.choice([-1, 1], 8) * (4 * np.log(200) / np.sqrt(200) + np.abs(rng.standard_normal(8)))


def sure_screening():
    design, kept = jl.Design(pattern="independent", coef=eight_slopes, noise=1.5), {"SIS": 0, "ISIS": 0}
    for number in range(REPLICATES):
        X, y, *_ = design(np.random.default_rng(number), 5000)
        for name in kept:
            kept[name] += jl.Ridge(screen=SCREENS[name]).fit(X, y).coef_[:8].all()  # ridge zeroes no kept column
    print(table(["screen", f"replicates of {REPLICATES} with all eight columns kept"], kept.items()))


def real_data():
    rows = []
    for name in ("cookie", "riboflavin"):
        values = np.loadtxt(DATA / f"{name}.csv", delimiter=",", skiprows=1)
        X, y = values[:, 1:], values[:, 0]
        results = [jl.nested_cv(jl.Lasso(screen=screen), X, y, final=None) for screen in SCREENS.values()]
        errors = [*(result.pooled["mse"] for result in results), results[0].baseline["mse"]]
        rows.append([f"{name}, {len(X)} × {X.shape[1]}", *(f"{error:.3g}" for error in errors)])
    print(table(["nested MSE of the lasso", *SCREENS, "the mean"], rows))


def study_table(plot):
    study = jl.tuning_study()
    cells = {(row["selector"], row["p"]): f"{row['emse']:.2f} ({row['sd']:.2f})" for row in study.summary}
    rows = [[name, *(cells[name, p] for p in study.p)] for name in study.selectors]
    print(table(["selector", *(f"p = {p}" for p in study.p)], rows))
    rows = [[row["selector"], f"{row['true']:.2f}", f"{row['false']:.2f}"] for row in study.summary[-len(rows) :]]
    print(table([f"p = {study.p[-1]}", "true selections", "false selections"], rows))
    if plot:
        jl.plot(study, "emse").savefig(plot, dpi=90)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--plot", help="where to save the study's plot")
    study_table(parser.parse_args().plot)
    real_data()
    sure_screening()
