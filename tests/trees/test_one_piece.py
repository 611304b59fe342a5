"""Kernels that are compiled in one piece, against the same kernels run operation by operation."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxlasso as jl
from jaxlasso.models import tree_plans
from jaxlasso.selection.inputs import check_data
from jaxlasso.trees import boosting
from jaxlasso.trees.primitives import BLOCK, MOST_IN_A_PIECE
from tests.trees.test_kernel import GENERAL, PLAIN, compiled, double_precision, lane, table  # noqa: F401


def assert_same(found, expected):
    for ours, theirs in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        assert_allclose(ours, theirs, rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("plan", [PLAIN, GENERAL], ids=["plain", "general"])
def test_a_piece_grows_the_same_trees(plan):
    X, y, weight = table(0, plan.weighted, plan.missing)
    shares = {"subsample": 0.7, "colsample_bytree": 0.6} if plan.sampled else {}
    for settings in ({}, {"gamma": np.pi, **shares}, {"max_depth": 2, "reg_lambda": 0.0, **shares}):
        one = lane(plan, X, np.round(y), weight, **settings)
        assert_same(compiled((), one, plan=plan._replace(in_one_piece=True, tile=4)), compiled((), one, plan=plan))


def test_a_deep_tree_on_few_rows_is_the_one_that_a_whole_heap_gives():
    plan = GENERAL._replace(depth=9, rounds=5)
    X, y, weight = table(1, weights=True, missing=True)
    for subsample in (1.0, 0.7):
        one = lane(plan, X, y, weight, 5, max_depth=9, reg_lambda=0.0, min_child_weight=0.0, subsample=subsample)
        whole_heap = compiled((), one, plan=plan._replace(tile=plan.columns))
        assert whole_heap.trees.splits.gain[..., 2**8 :].any()
        assert_same(compiled((), one, plan=plan._replace(in_one_piece=True)), whole_heap)


@pytest.mark.skipif(not tree_plans.CAN_MARK, reason="this release of JAX compiles nothing in one piece")
def test_the_largest_piece_compiles_and_has_the_derivatives_of_the_whole():
    """One more row, level or class, and XLA might call a library."""
    rows, classes, depth = MOST_IN_A_PIECE, MOST_IN_A_PIECE // BLOCK, MOST_IN_A_PIECE.bit_length() - 1
    rng = np.random.default_rng(0)
    X, y = np.where(rng.random((rows, 16)) < 0.1, np.nan, rng.normal(size=(rows, 16))), np.arange(rows) % classes
    planner = tree_plans.Planner(
        check_data(jl.BoostedTreesClassifier(), X, y, device="cpu"), "exact", False, rows, depth, True, True, False
    )
    plan = planner.plan(16, depth, binned=False)
    assert plan.in_one_piece and not planner._replace(rows=rows + 1).plan(16, depth, binned=False).in_one_piece
    one = lane(plan, X, np.eye(classes)[:, y], np.ones(rows), 1, gamma=1e9, min_child_weight=0.0)
    one = one._replace(margin=rng.normal(size=one.margin.shape), varies=np.arange(plan.columns) < 1)
    g, h = boosting._derivatives(plan.loss, one.target, one.margin)
    step = -0.1 * g.sum(axis=1, keepdims=True) / (h.sum(axis=1, keepdims=True) + 1)  # every tree is pruned to its root
    assert_allclose(compiled((), one, plan=plan).margin, one.margin + step, atol=1e-12)
