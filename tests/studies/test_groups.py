"""Tables as lanes. A device's form, with compiled steps and vmapped kernels, runs here on the CPU."""

import threading

import jax
import numpy as np
import pytest

import jaxlasso as jl
from bench import tuning_loop as loop
from jaxlasso.engine import devices, steps
from jaxlasso.engine.programs import Program
from jaxlasso.engine.threads import one_blas_thread
from jaxlasso.studies import tuning
from jaxlasso.studies.groups import Draws, Study, in_groups
from jaxlasso.studies.screened import screened
from jaxlasso.studies.tuning import tuning_rows

pytestmark = pytest.mark.filterwarnings("error::jaxlasso.JaxlassoWarning", "error::RuntimeWarning")
N, P = 48, 90
NUMBERS = (1, 2, 3, 5)  # which draw each kind of awkward table
DESIGN = jl.Design(n=N, coef=[3, -2, 2], noise=3)


@pytest.fixture
def as_on_a_device(monkeypatch):
    def switch():
        monkeypatch.setattr(steps, "is_compiled", lambda platform: True)

    with one_blas_thread():
        yield switch


def awkward(rng, p):
    """Tables of four kinds, of which the fast forms cannot rank the shifted ones."""
    X, y, coef, covariance = DESIGN(rng, p)
    X, kind = X.copy(), rng.integers(4)
    if kind == 1:
        X += 1e7
    elif kind == 2:
        X[:, 40:50] = X[:, :10]
    elif kind == 3:
        X[:, 10:20] = 0
    return X, y, coef, covariance


def assert_same_rows(found, expected):
    assert len(found) == len(expected)
    for one, other in zip(found, expected, strict=True):
        assert one == other | {"emse": pytest.approx(other["emse"], rel=1e-7)} and one["converged"]


@pytest.mark.xdist_group("batched study")
@pytest.mark.parametrize(("design", "screen"), [(DESIGN, jl.ISIS()), (awkward, jl.ISIS()), (DESIGN, jl.SIS())])
def test_the_batched_kernels_give_the_rows_of_those_that_take_lanes_in_turn(design, screen, as_on_a_device):
    expected = list(tuning_rows(P, NUMBERS, design=design, screen=screen))
    as_on_a_device()
    assert_same_rows(list(tuning_rows(P, NUMBERS, design=design, screen=screen)), expected)


@pytest.mark.xdist_group("batched study")
def test_on_a_device_a_new_seed_compiles_nothing_and_a_table_s_place_changes_no_bit(as_on_a_device, monkeypatch):
    as_on_a_device()
    first, compiles, kernels, compile = list(tuning_rows(P, NUMBERS, design=DESIGN)), [], set(), Program.compile

    def noted(program, shared, lanes):
        kernels.add((program.kernel.__name__, program.lockstep, len(lanes)))
        return compile(program, shared, lanes)

    def listen(event, seconds, **_):
        compiles.append("backend_compile" in event)

    monkeypatch.setattr(Program, "compile", noted)
    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        assert list(tuning_rows(P, NUMBERS[:0:-1], design=DESIGN)) == first[:0:-1]
        assert len(list(tuning_rows(P, range(2), seed=1, design=DESIGN))) == 2
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
    assert not any(compiles) and kernels == {("pilot_round", True, 4 * 12), ("fit_replicate", True, 4)}


@pytest.mark.parametrize("screen", [jl.ISIS(), jl.SIS(5), jl.ANOVA(), jl.ISIS(4, "scad")], ids=repr)
def test_a_group_keeps_the_columns_of_an_ordinary_fit(screen):
    train = 1.0 * (np.arange(N) % 3 != np.arange(1, 4)[:, None])

    def results(group):
        kept, columns = screened(screen, group, train)
        return list(zip(group.samples, kept, columns, strict=False))

    for sample, kept, columns in in_groups(
        [Draws(awkward, P, 0, range(9))], lambda n, p: Study(results, 3, 1, 1), "cpu"
    ):
        for weight, own, gathered in zip(train, kept, columns, strict=True):
            model = jl.Ridge(screen=screen).fit(sample.X, sample.y, weight)
            assert own[own >= 0].tolist() == np.flatnonzero(model.coef_).tolist()
            assert np.array_equal(gathered[own >= 0], sample.X.T[own[own >= 0]])


def test_columns_that_float32_cannot_tell_apart_are_ranked_as_the_loop_does():
    def twins(rng, p):
        X, y, *truth = DESIGN(rng, p)
        X[:, p // 2 :] = X[:, : p // 2] + 1e-8 * X[:, p // 2 :]
        return X, y, *truth

    def results(group):
        return list(zip(group.samples, screened(jl.SIS(7), group, np.ones((1, N)))[0], strict=False))

    for sample, kept in in_groups([Draws(twins, P, 0, range(20))], lambda n, p: Study(results, 1, 1, 1), "cpu"):
        assert kept[0, :7].tolist() == loop.sis(sample.X, sample.y, 7).tolist()


def numbered(results, count):
    return list(in_groups([Draws(DESIGN, P, 0, range(count))], lambda n, p: Study(results, 10, 1, 1), "cpu"))


def test_the_next_tables_are_drawn_while_the_device_works(as_on_a_device):
    as_on_a_device()
    has_begun = threading.Event()

    def design(rng, p):
        if p == 9 and threading.current_thread() is not threading.main_thread():
            has_begun.set()
        return DESIGN(rng, p)

    plan = Study(lambda group: [(group.p, has_begun.wait(60))], 1, 1, 1)
    found = in_groups([Draws(design, p, 0, range(2)) for p in (8, 9)], lambda n, p: plan, "cpu")
    assert list(found) == [(8, True), (9, True)]


@pytest.mark.parametrize(
    ("count", "limits", "expected"),
    [
        (3, {}, [4]),
        (60, {}, [200]),
        (230, {}, [200] * 2),
        (40, {"batch_size": 170}, [16] * 3),
        (6, {"memory": 2**19}, [4] * 2),
    ],
)
def test_a_device_s_groups_come_in_a_few_sizes_within_the_limits(count, limits, expected, as_on_a_device):
    as_on_a_device()
    with jl.settings(**limits):
        assert numbered(lambda group: [len(group.stack)], count) == expected


def test_a_group_that_runs_out_of_memory_is_done_again_in_smaller_ones(as_on_a_device):
    as_on_a_device()
    tried = []

    def holding(most):
        def results(group):
            tried.append(group.capacity)
            if group.capacity > most:
                raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory")
            return list(group.numbers)

        return results

    assert numbered(holding(4), 18) == list(range(18)) and tried == [50, 16, *[4] * 5]
    with pytest.raises(jl.TooLargeError, match="a single table"):
        numbered(holding(0), 3)


@pytest.mark.parametrize("on_device", [False, True])
def test_a_design_that_changes_its_rows_is_refused(on_device, as_on_a_device):
    if on_device:
        as_on_a_device()
    with pytest.raises(jl.InputError, match="same number of rows"):
        jl.tuning_study(P, 4, design=lambda rng, p: jl.Design(n=int(rng.integers(30, 90)))(rng, p))


@pytest.mark.parametrize(("replicates", "expected"), [(5, "cpu"), (200, "cuda")])
def test_beside_a_card_only_a_large_study_goes_there(replicates, expected, monkeypatch):
    host, platforms = devices.local_devices("cpu"), []
    monkeypatch.setattr(devices, "local_devices", lambda platform: host)
    monkeypatch.setattr(tuning, "in_groups", lambda draws, plan, platform: platforms.append(platform) or [])
    assert jl.tuning_study(replicates=replicates).device == expected and platforms == [expected]
