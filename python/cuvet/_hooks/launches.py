"""Checks launches, and remembers what passed so that the next call like it costs almost nothing."""

from __future__ import annotations

import operator
import weakref
from collections.abc import Callable, Container, Sequence
from typing import Any

from . import State, judge
from .judge import Json

# Reads what, beyond its type, can differ between two values that the rules would judge differently.
Reader = Callable[[Any], object]
# The facts about one argument, and its reader if it needs one.
Described = tuple[Json, "Reader | None"]
# An argument's position, its reader, and the readings that have passed.
Guard = tuple[int, Reader, Container[object]]

_MOST_VERDICTS = 256
_programs: weakref.WeakSet[Program] = weakref.WeakSet()


def forget_verdicts() -> None:
    """What passed under one listener may not pass under the next."""
    for program in list(_programs):
        for verdicts in list(program.verdicts.values()):
            verdicts.clear()


class Program:
    """A loaded image, and the source that it was compiled from if that is known."""

    def __init__(self, library: str, image: bytes, source: Json | None) -> None:
        self.library = library
        self._image = image
        self._source = source
        self._answer: Json = {}
        # By symbol, and kept here since programs often look a kernel up anew for each launch.
        self.verdicts: dict[str, dict[object, Verdict]] = {}
        _programs.add(self)

    def describe(self, symbol: str) -> Json | None:
        """What the rules know of a kernel. The first use may compile, to learn the parameters' types."""
        if not self._answer:
            self._answer = judge.ask("module", lambda: {"source": self._source}, self._image)
        if symbol in self._answer.get("untyped", ()):
            judge.say(f"cannot learn the parameter types of `{symbol}`, so only their count and sizes are checked")
        return self._answer.get("kernels", {}).get(symbol)  # type: ignore[no-any-return]

    def explain_missing(self, name: object, kind: str, error: Exception) -> None:
        facts = {"library": self.library, "name": judge.text(name), "kind": kind}
        judge.tell(judge.ask("missing_name", lambda: facts, self._image), error)


class Verdict:
    """The launches that need no new look, among those with one block and one list of argument types."""

    __slots__ = ("grid", "guards", "largest_grid", "shared")

    def __init__(self, guards: list[Guard], grid: Any, largest_grid: Sequence[int] | None, shared: int) -> None:
        self.guards = guards
        self.grid = grid
        self.largest_grid = largest_grid
        self.shared = shared


class Kernel:
    """One kernel's checks. A library's hooks say how to describe its arguments and limits."""

    def __init__(self, program: Program, symbol: str) -> None:
        self.program = program
        self.symbol = symbol
        self.verdicts = program.verdicts.setdefault(symbol, {})

    def passed(self, grid: Any, block: Any, shared: Any, args: Sequence[Any], form: str | None = None) -> bool:
        """Whether a launch like this one has passed. This is all that most calls cost."""
        try:
            verdict = self.verdicts[(block, form, *map(type, args))]
            for index, read, passed in verdict.guards:
                if read(args[index]) not in passed:
                    return False
            if grid != verdict.grid:
                x, y, z = (*grid, 1, 1)[:3]
                most_x, most_y, most_z = verdict.largest_grid  # type: ignore[misc]
                if not (0 < x <= most_x and 0 < y <= most_y and 0 < z <= most_z):
                    return False
            return shared <= verdict.shared  # type: ignore[no-any-return]
        except Exception:
            return False

    def check(
        self,
        shape: tuple[Any, Any, Any],
        args: Sequence[Any],
        describe: Callable[[], list[Described]],
        limits: Callable[[], Json],
        form: str | None = None,
    ) -> None:
        """Have the rules judge a launch. `form` is whatever else decides how the arguments are passed."""
        grid, block, shared = shape
        try:
            geometry = {"grid": _sides(grid), "block": _sides(block), "shared": _count(shared)}
            key = (block, form, *map(type, args))
            hash(key)
        except (TypeError, ValueError):
            return  # The library refuses this call itself, and says why.
        described: list[Described] = []

        def collect() -> Json:
            described.extend(describe())
            values = [facts for facts, _ in described]
            return {"library": self.program.library, "kernel": kernel, "values": values, **geometry, **limits()}

        kernel = self.program.describe(self.symbol)
        answer = judge.ask("launch", collect) if kernel else {}
        judge.tell(answer)
        # `cuvet run` counts each wrong call. Without it, an error that did not raise is one that was allowed.
        if State.supervised and any(found["severity"] == "error" for found in answer.get("findings", ())):
            return
        if len(self.verdicts) >= _MOST_VERDICTS:
            self.verdicts.clear()
        guards = _guards(args, described, answer, self.verdicts.get(key)) if answer else []
        self.verdicts[key] = Verdict(guards, grid, answer.get("largest_grid", (1 << 64,) * 3), shared)


def _guards(args: Sequence[Any], described: list[Described], answer: Json, earlier: Verdict | None) -> list[Guard]:
    known = {(index, read): passed for index, read, passed in (earlier.guards if earlier else ())}
    guards: list[Guard] = [(index, operator.index, range(low, high + 1)) for index, low, high in answer["ranges"]]
    for index, (arg, (_, read)) in enumerate(zip(args, described)):
        if read:
            passed = known.get((index, read))
            readings = passed if isinstance(passed, set) and len(passed) < _MOST_VERDICTS else set()
            guards.append((index, read, readings | {read(arg)}))
    return guards


def _count(number: Any) -> int:
    """A negative count wraps around, as it does on its way to the driver."""
    value = operator.index(number)
    return value % (1 << 32) if value < 0 else min(value, (1 << 64) - 1)


def _sides(sides: Any) -> list[int]:
    if not 1 <= len(sides) <= 3:
        raise ValueError(sides)
    return [_count(side) for side in (*sides, 1, 1)[:3]]
