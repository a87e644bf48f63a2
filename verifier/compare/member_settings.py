"""Which settings each run was made with: a table's row, then --set, then the run's own `params`."""

from __future__ import annotations

import os
from collections.abc import Container, Mapping

from verifier.base.errors import VerifierError
from verifier.base.wording import counted, listed
from verifier.compare.pairing import Ledger
from verifier.compare.run import Run
from verifier.ir.model import Model
from verifier.solving.population import Members, Setting, from_columns, settings, table_columns


class MemberSettings:
    def __init__(
        self,
        model: Model,
        members: Members | None,
        given: Mapping[str, Setting] | None,
    ) -> None:
        self._fixed = settings(model, given)
        self._rows: dict[tuple[str | None, str | None], dict[str, float]] | None = None
        self._folders: dict[tuple[str, str], str] = {}
        if members is None:
            return
        columns, path, lines = table_columns(members)
        self._by_file, self._by_member = "file" in columns, "member" in columns
        if not (self._by_file or self._by_member):
            raise VerifierError(
                "nothing says which run a row is for", "add a file or a member column", path=path
            )
        population = from_columns(model, columns, path, lines, given)
        self._rows = {}
        base = os.path.dirname(path or "")
        for row, values in enumerate(population.rows(range(population.count)).T.tolist()):
            file = self._real(os.fspath(columns["file"][row]), base) if self._by_file else None
            key = file, str(columns["member"][row]) if self._by_member else None
            if key in self._rows:
                raise VerifierError(
                    "two rows are for the same run", "keep one", path=path, line=lines[row] if lines else None
                )
            self._rows[key] = dict(zip(population.varied, values, strict=True))

    def of(self, run: Run, model: Model, ledger: Ledger) -> dict[str, float]:
        own: dict[str, float] = {}
        for name, value in run.params.items():
            if name in model.start.names and type(value) is float:
                own[name] = value
            elif name in model.start.names or (name in ("X", "Y") and isinstance(value, str)):
                own |= settings(model, {name: value})
            else:
                ledger.notes[f"in params but not in the model, so not used: {listed([name])}"] = None
        if self._rows is None:
            return own | self._fixed
        key = (
            self._real(run.source.path) if self._by_file else None,
            str(run.member) if self._by_member else None,
        )
        if key not in self._rows:
            raise VerifierError(
                "the members' table has no row for it", "add one; a file's path is relative to the table"
            )
        ledger.used.add(key)
        return own | self._fixed | self._rows[key]

    def place_of(self, path: str) -> str:
        """What finds a file's rows. Renaming a folder changes it, and not the file's own stamp."""
        return self._real(path) if self._rows is not None and self._by_file else ""

    def deciding(self) -> object:
        return self._fixed, self._rows

    def closing_notes(self, used: Container[object]) -> list[str]:
        unused = [
            member or os.path.basename(file or "")
            for file, member in self._rows or ()
            if (file, member) not in used
        ]
        return (
            [f"{counted(len(unused), 'row')} of the members' table had no run: {listed(unused, 3)}"]
            if unused
            else []
        )

    def _real(self, path: str, base: str = "") -> str:
        cut = max(path.rfind("/"), path.rfind(os.sep)) + 1
        if (key := (base, path[:cut])) not in self._folders:
            self._folders[key] = os.path.join(os.path.realpath(os.path.join(*key)), "")
        return self._folders[key] + path[cut:]
