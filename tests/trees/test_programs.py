"""How many programs trees compile, and that how a run is cut into launches changes nothing."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxlasso as jl
from jaxlasso.engine import launch, stream
from jaxlasso.engine.programs import Program
from jaxlasso.models import lasso_boost, tree_plans
from jaxlasso.models.boosted_trees import Mean
from jaxlasso.trees.boosting import boost
from tests.trees.test_models import table


class AnySubsets(Mean):
    """Stands in for the lasso, with subsets of any size that it could choose."""

    def __init__(self, lasso, start, data, lanes, grid):
        super().__init__(data, lanes, grid)
        self.sizes = np.random.default_rng(lanes.train.argmin(axis=1)).integers((lanes.train > 0).sum(axis=1) + 1)

    def columns(self, lane, point):
        return np.arange(self.sizes[lane])


@pytest.fixture
def programs(monkeypatch):
    """The programs that are prepared and launched. None is compiled: each gives trees with no splits."""
    asked = {"prepared": set(), "launched": set()}

    def prepare(program, shared, lanes):
        asked["prepared"].add(program._key(shared, lanes))

    def compile(program, shared, lanes):
        assert program.kernel is boost
        asked["launched"].add(key := program._key(shared, lanes))
        if key not in outputs:
            shapes = jax.eval_shape(program.function(), shared, lanes, np.int32(1))
            outputs[key] = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
        return lambda *_: outputs[key]

    outputs = {}
    monkeypatch.setattr(Program, "prepare", prepare)
    monkeypatch.setattr(Program, "compile", compile)
    monkeypatch.setattr(lasso_boost, "Subsets", AnySubsets)
    return asked


def nested(rows, columns, seed=0, model=None, grid=None, **options):
    rng = np.random.default_rng(seed)
    X, y = rng.random((rows, columns)), rng.random(rows)
    grid = grid or {"alpha": [0.1], "n_estimators": [1, 2]}
    jl.nested_cv(model or jl.LassoBoost(), X, y, grid, seed=seed, device="cpu", **options)


def test_twenty_tables_share_at_most_eight_programs(programs):
    widths = np.random.default_rng(0).permutation(np.geomspace(1000, 20_000, 20).astype(int))
    for rows, columns in zip(np.geomspace(50, 400, 20).round().astype(int), widths, strict=True):
        nested(rows, columns)
    assert 0 < len(programs["launched"]) <= 8
    assert programs["prepared"] == programs["launched"]


def test_the_next_job_needs_no_new_program(programs):
    nested(150, 1000)
    first = set(programs["launched"])
    assert len(first) == 2  # for the folds, and for the refits
    nested(150, 1000, seed=1)
    nested(135, 3000, scoring="mae")
    nested(165, 300, grid={"alpha": [0.1, 0.2], "n_estimators": list(range(0, 1000, 40))})
    assert programs["launched"] | programs["prepared"] == first


@pytest.mark.parametrize(("method", "widths"), [("exact", (600, 1500, 4000)), ("hist", (3, 20, 60))])
def test_tables_of_other_widths_and_trees_of_all_depths_share_a_program(programs, method, widths):
    for columns in widths:
        nested(
            44, columns, model=jl.BoostedTrees(tree_method=method), grid={"max_depth": [1, 3, 6], "n_estimators": [5]}
        )
    assert len(programs["launched"]) <= 2  # for the folds, and for the refits


def test_room_for_spare_columns_gives_way_to_the_memory_budget(programs):
    with jl.settings(memory=20 * 2**20):
        nested(44, 600, model=jl.BoostedTrees(max_depth=2), grid={"n_estimators": [1, 2]})
    assert {dict(program.static)["plan"].columns for program, *_ in programs["launched"]} <= set(range(600, 750))


def test_the_larger_folds_of_the_final_tuning_do_not_pad_the_others(programs):
    nested(230, 1000)
    assert sorted(dict(program.static)["plan"].rows for program, *_ in programs["launched"]) == [160, 320]


def test_refits_use_the_program_of_the_deepest_trees(programs):
    nested(40, 30, model=jl.BoostedTrees(), grid={"max_depth": [1, 3, 6], "n_estimators": [5]})
    assert len(programs["launched"]) <= 2 and programs["prepared"] == programs["launched"]


@pytest.mark.parametrize(
    ("lane_bytes", "capacities"),
    [(2**20, [1, 4, 16, 64, 256, 320, 512, 640]), (2**27, [1, 2, 4, 8, 16, 32, 48, 80, 128, 208, 320, 512, 640])],
)
def test_a_gpu_gets_few_numbers_of_lanes_and_each_job_its_own_outputs(lane_bytes, capacities, monkeypatch):
    launched = set()

    def run(kernel, shared, lanes, finish, **options):
        launched.add(len(lanes["x"]))
        return [finish({"x": 2 * lanes["x"]}, slice(None))]

    def job(number):
        return (yield {"x": np.full(2, number)})["x"].sum()

    monkeypatch.setattr(launch, "run", run)
    monkeypatch.setattr(stream, "resolve", lambda device: "cuda")
    with jl.settings(memory=2**34):
        for count in [*range(1, 40), *range(40, 600, 37)]:
            results = stream.Stream(boost, {}, "cuda", 1, lane_bytes).run([job(number) for number in range(count)])
            assert list(results) == [4 * number for number in range(count)]
    assert sorted(launched) == capacities


@pytest.mark.parametrize("kind", [jl.BoostedTrees, jl.BoostedTreesClassifier])
@pytest.mark.parametrize("in_turn", [True, False], ids=["alone", "together"])
def test_a_run_that_takes_several_launches_is_the_same_run(kind, in_turn, monkeypatch):
    X, y = table()
    y = y if kind is jl.BoostedTrees else np.digitize(y, [-1, 1])
    model = kind(max_depth=3, subsample=0.7, colsample_bytree=0.7)
    grid = {"n_estimators": [11, 0, 4, 6], "learning_rate": [0.1, 0.3]}
    whole = jl.tune(model, X, y, grid, cv=3)

    launches, run = [], launch.run
    monkeypatch.setattr(launch, "run", lambda *given, **named: launches.append(given[2]) or run(*given, **named))
    monkeypatch.setattr(tree_plans, "_MOST_ROUNDS", 4)
    for module in (stream, tree_plans):
        monkeypatch.setattr(module, "takes_lanes_in_turn", lambda device: in_turn)
    cut = jl.tune(model, X, y, grid, cv=3)
    assert {int(lanes.done.max()) for lanes in launches} == {0, 4, 8}
    assert max(len(lanes.done) for lanes in launches) == (1 if in_turn else 6)
    assert_allclose(cut.loss, whole.loss, rtol=1e-12)
    assert len(whole.model.tree_gain_) > 4
    for part in ("column", "threshold", "missing_left", "gain", "value"):
        assert_allclose(getattr(cut.model, f"tree_{part}_"), getattr(whole.model, f"tree_{part}_"), rtol=1e-10)
