"""The form that a GPU runs, with all lanes together under `vmap`, against the same lanes one by one."""

import re
from functools import partial

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jaxlasso.core.losses.classes import Softmax
from jaxlasso.trees import by_node, primitives, ranks
from jaxlasso.trees.boosting import boost
from jaxlasso.trees.splits import TIE
from jaxlasso.trees.tiles import tiled
from tests.trees.test_kernel import BINNED, GENERAL, PLAIN, N, P, compiled, double_precision, lane, table  # noqa: F401

PLANS = {"plain": PLAIN, "general": GENERAL, "classes": GENERAL._replace(loss=Softmax(3)), "bins": BINNED}


def stacked(lanes):
    return jax.tree.map(lambda *parts: np.stack(parts), *lanes)


def unlike_lanes(plan):
    """They differ in rows, columns, depth, rounds and pruning. Rounded responses give many ties."""
    lanes = []
    shares = {"subsample": 0.7, "colsample_bytree": 0.6} if plan.sampled else {}
    for seed, (columns, settings) in enumerate(
        [(P, {}), (2, {"max_depth": 2}), (P, {"trees": 7, "gamma": 3.0}), (0, {}), (P, {"reg_lambda": 0.0, **shares})]
    ):
        X, y, weight = table(seed, plan.weighted and seed < 2, plan.missing)
        y = np.round(y) if plan.loss.is_quadratic else np.eye(3)[:, np.digitize(y, [-1, 1])]
        lanes.append(lane(plan, X[:, :columns], y, weight, **settings))
    return lanes


def together(plan):
    return jax.jit(jax.vmap(partial(boost, (), plan=plan)))


@pytest.mark.parametrize(("name", "in_one_tile"), [*((name, True) for name in PLANS), ("plain", False)])
def test_a_batch_grows_the_trees_of_its_lanes(name, in_one_tile):
    plan = PLANS[name]
    lanes = unlike_lanes(plan)
    batch = together(plan._replace(tile=plan.columns) if in_one_tile else plan)(stacked(lanes))
    for number, one in enumerate(lanes):
        alone = compiled((), one, plan=plan)
        assert_allclose(batch.margin[number], alone.margin, atol=1e-12)
        for found, expected in zip(*(jax.tree.leaves(each.trees) for each in (batch, alone)), strict=True):
            assert_allclose(found[number, : one.rounds], expected[: one.rounds], rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("name", PLANS)
def test_a_batch_scatters_only_integers_so_that_a_gpu_repeats_its_results(name):
    plan = PLANS[name]._replace(tile=GENERAL.columns)
    text = together(plan).trace(stacked(unlike_lanes(plan))).lower(lowering_platforms=("cuda",)).as_text()
    combining = re.findall(r'"stablehlo\.scatter".*\n.*\n *%\w+ = stablehlo\.(\w+) .*tensor<(\w+)>', text)
    assert "stablehlo.scatter" in text
    assert set(combining) == ({("add", "i64")} if plan.binned else set())


def in_both_forms(function, *arguments):
    """Its results for a lone lane, and for the second lane of a batch."""
    batch = jax.jit(jax.vmap(function))(*stacked([jax.tree.map(np.zeros_like, arguments), arguments]))
    return jax.jit(function)(*arguments), jax.tree.map(lambda part: part[1], batch)


@pytest.mark.parametrize("rows", [5, 40, 49, 240, 1000])
def test_running_sums_and_partitions_match_numpy(rows):
    rng = np.random.default_rng(rows)
    X, terms, less, behind = (
        rng.normal(size=(rows, 4)),
        rng.normal(size=rows),
        rng.random((1, rows)),
        rng.random(rows) < 0.4,
    )
    keys, order = ranks.sort_table(X, rows, 4).keys, np.argsort(X.T, axis=1)

    def summed_and_regrouped(terms, keys, less, behind):
        tiles = (tiled(keys, width, np.ones(4, bool)).regrouped(behind, True).tile(0)[:2] for width in (2, 4))
        return ranks.running_sums(terms, keys, less), primitives.prefix_sum(terms[None]), *tiles

    expected = np.take_along_axis(keys, np.argsort(behind[order], axis=1, kind="stable"), axis=1)
    for along_keys, in_order, *moved in in_both_forms(summed_and_regrouped, terms, keys, less, behind):
        assert_allclose(along_keys, (terms[order] - less).cumsum(axis=1), atol=1e-10)
        assert_allclose(in_order[0], terms.cumsum(), atol=1e-10)
        assert_array_equal(moved, [expected[:2]] * 2)


def test_the_first_best_cell_ignores_rounding_but_not_a_real_lead():
    rng = np.random.default_rng(0)
    at, scale = np.repeat(np.arange(1, 5, dtype=np.int32), N // 4), np.repeat([1e-30, 1.0, 1e30, 0.0], N // 4)[None]
    level = rng.integers(40, size=(50, N))
    level[45, 40] = 40  # a lone leader
    score = scale * (0.5 + 3 * TIE * level + 0.3 * TIE * rng.random(level.shape))
    cell = np.arange(level.size, dtype=np.int32).reshape(level.shape)
    for best, first in in_both_forms(partial(by_node.first_best, nodes=6, columns=50), score, cell // N, scale, at):
        assert_allclose(best, [0, *(score[:, at == node].max() for node in range(1, 5)), 0], rtol=1e-13)
        for node in range(1, 4):
            assert first[node] == cell[(at == node) & (level == level[:, at == node].max())].min()
        assert first[4] == 3 * N // 4 and first[5] > cell.max()
