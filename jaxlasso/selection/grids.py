"""From the grid that a user gives, a product or a list of points and of products, to a `Grid` for each row set."""

from __future__ import annotations

import itertools
import math
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from jaxlasso.core.data import Data, Lanes
from jaxlasso.core.errors import InputError
from jaxlasso.core.grid import Axes, Candidates, Grid, NoValue, Params, identity
from jaxlasso.engine import memory
from jaxlasso.selection.protocol import Model, reads_source

_POINT_BYTES = 1024  # of a listed point, as dicts of Python objects


def products_in(grid: object) -> Iterator[Mapping[str, object]]:
    """The mappings that make up a user's grid, which may be lists within lists."""
    if isinstance(grid, Mapping):
        yield grid
    elif isinstance(grid, list | tuple) and grid:
        for part in grid:
            yield from products_in(part)
    else:
        raise InputError(
            "grid must map parameter names to values, such as {'alpha': [1, 0.1]}, or be a list of such mappings or "
            f"a RandomGrid. It holds {grid!r}."
        )


def names_in(grid: object) -> list[str]:
    """The parameters that a grid sets anywhere."""
    return [] if grid is None else list(dict.fromkeys(name for part in products_in(grid) for name in part))


def is_several(values: object) -> bool:
    """Whether a grid's entry lists values. Text, a dict, an ensemble and an Optax optimiser iterate, but are one."""
    is_one = isinstance(values, str | Mapping) or hasattr(values, "get_params") or hasattr(values, "init")
    return isinstance(values, Iterable) and not is_one


def as_values(values: object) -> list[object]:
    if hasattr(values, "tolist"):
        values = values.tolist()
    return list(values) if isinstance(values, Iterable) and is_several(values) else [values]


def check_axes(model: Model, grid: object) -> Candidates | None:
    """The user's grid as lists of values, or as a list of points, each in range for the model."""
    own = model.get_params() if names_in(grid) else {}  # asking would cost a twentieth of a small tuning
    products = [_check_product(part, own) for part in products_in({} if grid is None else grid)]
    if len(products) == 1:
        model.check(products[0])
        return None if grid is None else products[0]
    count = sum(math.prod(map(len, axes.values())) for axes in products)
    memory.require(_POINT_BYTES * count, f"A list of {count:,} points")
    points = [dict(zip(axes, row, strict=True)) for axes in products for row in itertools.product(*axes.values())]
    columns = _columns(points, own)
    model.check({name: _distinct(values) for name, values in columns.items()})
    return points


def make_grid(model: Model, data: Data, row_sets: Lanes, candidates: Candidates | None) -> Grid:
    """`Model.make_grid`, for a list too. Each of its points gains the axis that it would gain as a grid of its own."""
    if not isinstance(candidates, list):
        return model.make_grid(data, row_sets, candidates)
    points: list[Params] = []
    paths: list[Grid | None] = []  # for each point, the grid that holds its automatic values
    for given, made in zip(candidates, _completed(model, data, row_sets, candidates), strict=True):
        added = [{}] if made is None or made.automatic else made.params(0)
        points += [other | given for other in added]
        paths += [made if made is not None and made.automatic else None] * len(added)
    grid = Grid.of_list(_columns(points, model.get_params()), len(points), row_sets.size, reads_source(model))
    return _with_paths(grid, paths) if any(paths) else grid.select(np.arange(grid.size), grid.shape)


def _check_product(given: Mapping[str, object], own: Params) -> Axes:
    axes = {name: as_values(values) for name, values in given.items()}
    known = dict.fromkeys(own)
    for name, values in axes.items():  # a step that the grid puts in place brings its own parameters
        steps = [value for value in values if hasattr(value, "get_params") and not isinstance(value, type)]
        known |= dict.fromkeys(f"{name}__{inner}" for step in steps for inner in step.get_params())
    for name, values in axes.items():
        if name not in known:
            raise InputError(f"Unknown grid key {name!r}. The model's parameters are {', '.join(known)}.")
        if not values:
            raise InputError(f"The grid has no values for {name!r}.")
        if hasattr(given[name], "rvs"):
            raise InputError(f"The grid has a distribution for {name!r}. To draw from it, use RandomGrid(grid, size).")
    return axes


def _columns(points: list[Params], own: Params) -> dict[str, list[object]]:
    """Each parameter's value at each point, which is the model's `own` where the point leaves it out."""

    def left_out(name: str, point: Params) -> object:
        is_of_another_step = "__" in name and any(name.startswith(f"{step}__") for step in point)
        return NoValue.LEFT_OUT if is_of_another_step or name not in own else own[name]

    names = dict.fromkeys(name for point in points for name in point)
    return {name: [point[name] if name in point else left_out(name, point) for point in points] for name in names}


def _distinct(values: list[object]) -> list[object]:
    return list({identity(value): value for value in values if value is not NoValue.LEFT_OUT}.values())


def _completed(model: Model, data: Data, row_sets: Lanes, points: list[Params]) -> Iterator[Grid | None]:
    """For each point, the model's grid around it, or None if the model adds no axis. Few need one of their own."""
    complete: set[frozenset[str]] = set()
    made: dict[Hashable, Grid] = {}
    shared = model.shares_automatic
    for point in points:
        if (names := frozenset(point)) not in complete:
            key = names, frozenset((name, identity(value)) for name, value in point.items() if name not in shared)
            if key not in made:
                made[key] = model.make_grid(data, row_sets, {name: [value] for name, value in point.items()})
            if made[key].shape.keys() - names:
                yield made[key]
                continue
            complete.add(names)
        yield None


def _with_paths(grid: Grid, paths: list[Grid | None]) -> Grid:
    """In place of each point that has a path, that path's points. The user's values take the places after them."""
    axis = next(path.automatic for path in paths if path is not None)
    assert axis is not None
    lengths = np.array([1 if path is None else path.size for path in paths])
    source, starts = np.repeat(np.arange(grid.size), lengths), np.cumsum(lengths) - lengths
    memory.require(8 * grid.lanes * len(source) * (len(grid.shape) + 3), f"A grid of {len(source):,} points")
    is_given = np.array([path is None for path in paths])[source]
    values, depth = grid.column(axis, None)[:, source], np.zeros((grid.lanes, len(source)), int)
    for start, path in zip(starts, paths, strict=True):
        if path is not None:
            values[:, start : start + path.size] = path.values[axis]
            depth[:, start : start + path.size] = 0 if path.depth is None else path.depth
    step = np.arange(len(source)) - starts[source]
    place = np.where(is_given, lengths.max() + grid.places.get(axis, lengths)[source], step)
    others = grid.select(source, [name for name in grid.shape if name != axis])
    whole = replace(
        others,
        shape=others.shape | {axis: int(place.max()) + 1},
        values=others.values | {axis: values},
        automatic=axis,
        depth=depth if any(path is not None and path.depth is not None for path in paths) else None,
        listed=np.array([*others.places.values(), place]),
        is_given=is_given,
    )
    return whole.select(np.arange(whole.size), whole.shape)
