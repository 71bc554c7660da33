"""Findings, and the exception and warning that carry them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class Location:
    """A place in a file. What is not known is `None`.

    Only cuvet makes these: the fields stay and more may come, but the constructor is not stable.
    """

    __module__ = "cuvet"

    file: str | None
    line: int | None
    column: int | None
    function: str | None


@dataclass(frozen=True)
class Finding:
    """One thing that is wrong, with the actual values, the places and the fix. `str` renders it.

    Only cuvet makes these: the fields stay and more may come, but the constructor is not stable.
    Rule names are stable; the wording is not.
    """

    __module__ = "cuvet"

    rule: str
    severity: Literal["error", "warning", "note"]
    message: str
    notes: tuple[str, ...]
    help: str | None
    locations: tuple[Location, ...]
    _text: str = field(repr=False)

    def __str__(self) -> str:
        return self._text

    @classmethod
    def _from_json(cls, json: dict[str, Any]) -> Finding:
        places = (Location(at["file"], at["line"], at["column"], at["function"]) for at in json["locations"])
        return cls(
            json["rule"],
            json["severity"],
            json["message"],
            tuple(json["notes"]),
            json["help"],
            tuple(places),
            json["text"],
        )


class KernelCallError(TypeError):
    """A kernel call that cuvet refused. Nothing was launched."""

    __module__ = "cuvet"

    def __init__(self, findings: Sequence[Finding]) -> None:
        self.findings = tuple(findings)
        super().__init__(self.findings)

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.findings))


class KernelWarning(UserWarning):
    """A kernel call that is likely wrong. It is launched all the same."""

    __module__ = "cuvet"

    def __init__(self, finding: Finding) -> None:
        self.finding = finding
        super().__init__(finding)
