"""Turns a launch that the rules have passed into a quick test for the launches that they would also pass.

The test is all that a checked call costs, so it is compiled: a loop over the arguments takes far longer.
Its source is made of the hooks' own fixed phrases. Whatever comes from the program is bound to a name.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

# Expressions in `{0}` for what, beyond its type, can differ between two values that the rules judge differently.
Readings = tuple[str, ...]
# Takes the grid, the block, the shared memory, the arguments and their form.
Verdict = Callable[[Any, Any, Any, Any, "str | None"], bool]

_TEMPLATE = """
def verdict(grid, block, shared, args, form):
    try:
        [{args}] = args
        if {conditions}:
            if grid is first_grid:
                return True
            [{sides}] = grid
            return {grid_conditions}
        return False
    except Exception:
        return False
"""


def never(grid: Any, block: Any, shared: Any, args: Any, form: str | None) -> bool:
    return False


def always(grid: Any, block: Any, shared: Any, args: Any, form: str | None) -> bool:
    return True


def compile_verdict(
    shape: tuple[Any, Any, Any],
    args: Sequence[Any],
    form: str | None,
    readings: Sequence[Readings],
    answer: dict[str, Any],
) -> Verdict:
    """The test for launches like this one, within the bounds that the rules' `answer` gives."""
    grid, block, shared = shape
    names: dict[str, Any] = {"first_grid": tuple(grid), "type": type}

    def bound(value: object) -> str:
        name = f"c{len(names)}"
        names[name] = value
        return name

    def same(expression: str, value: object) -> str:
        if isinstance(value, tuple):
            return f"({expression}) == {bound(value)}"
        # Most calls pass the very same object. Else ask a set, since NumPy holds that float64 equals `None`.
        return f"(({expression}) is {bound(value)} or ({expression}) in {bound({value})})"

    conditions = [same("block", tuple(block)), same("form", form)]
    conditions.append(f"(shared is {bound(shared)} or 0 <= shared <= {bound(max(shared, answer['most_shared']))})")
    grid_conditions = []
    for axis, side in enumerate(grid):
        most = answer["largest_grid"] and answer["largest_grid"][axis]
        grid_conditions.append(f"(g{axis} == {bound(side)}" + (f" or 0 < g{axis} <= {bound(most)})" if most else ")"))
    for index, (arg, expressions) in enumerate(zip(args, readings)):
        conditions.append(f"type(a{index}) is {bound(type(arg))}")
        conditions += [same(each.format(f"a{index}"), eval(each.format("arg"), {"arg": arg})) for each in expressions]
    conditions += [f"{bound(low)} <= int(a{index}) <= {bound(high)}" for index, low, high in answer["ranges"]]

    source = _TEMPLATE.format(
        args=", ".join(f"a{index}" for index in range(len(args))),
        sides=", ".join(f"g{axis}" for axis in range(len(grid))),
        conditions=" and ".join(conditions),
        grid_conditions=" and ".join(grid_conditions),
    )
    exec(source, names)
    return names["verdict"]  # type: ignore[no-any-return]
