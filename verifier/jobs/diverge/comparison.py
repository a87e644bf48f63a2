"""Two tiers of a model, opened and paired, and the report on what comparing them found."""

from __future__ import annotations

import os
import time
from collections.abc import Container, Iterable, Mapping, Sequence
from contextlib import ExitStack

import numpy as np

from verifier.base.errors import VerifierError
from verifier.base.findings import Finding
from verifier.base.provenance import provenance
from verifier.base.verdict import ExitCode
from verifier.base.wording import exact
from verifier.compare.rules import Rules
from verifier.ir.model import Model
from verifier.jobs.diverge import verdicts
from verifier.jobs.diverge.few_digits import RoundingMargin
from verifier.jobs.diverge.pairing import Pairing
from verifier.jobs.diverge.recorded import Recorded, split_line
from verifier.jobs.diverge.scan import DivergenceScanner, ScanResult
from verifier.report.divergence import Divergence, DivergenceReport
from verifier.report.model import FileReport
from verifier.tiers.choice import TierSource, built_in_name, is_table, open_tier
from verifier.tiers.interpreter import Interpreter
from verifier.tiers.other_version import OtherVersion
from verifier.tiers.program import program_of
from verifier.tiers.tier import States, Tier
from verifier_kernels.agreement import disagreements
from verifier_kernels.ops import Array


class TierComparison:
    def __init__(
        self,
        model: Model,
        sources: Sequence[TierSource],
        rules: Rules,
        held: ExitStack,
        *,
        against: Model | None,
        start_time: float,
        w: Array | None = None,
        time_column: str | None = None,
    ) -> None:
        self._began, self._rules, self._against = time.perf_counter(), rules, against
        self._start_time, self._time_column = start_time, time_column
        self.program, self.notes = program_of(model), list[str]()
        self.tiers: list[Tier] = []
        self._at: str | None = None
        if not self.program.names:
            raise VerifierError(
                "the model computes nothing, so there is nothing to compare",
                "give one with equations",
                path=model.path,
            )
        are_tables = list(map(is_table, sources))
        if against is not None and are_tables[1]:
            raise VerifierError("--against builds the second tier, which is a table", "name the table first")
        for source, table, other in zip(sources, are_tables, (None, against), strict=True):
            own = self.program if other is None else program_of(other)
            tier = Recorded(os.fspath(source), own, time_column) if table else open_tier(source, own, w)  # type: ignore[call-overload]
            held.callback(tier.close)
            self.tiers.append(tier if other is None else OtherVersion(tier, own, model, start_time))
        self.tables = [tier for tier in self.tiers if isinstance(tier, Recorded)]
        if against is None:
            self._require_two(sources)
        pairing = Pairing(self.program, self.tiers, rules, self.notes)
        self._margin = RoundingMargin(pairing, self.tables)
        self.scanner = DivergenceScanner(pairing, rules, self._margin if self.tables else None)

    def _require_two(self, sources: Sequence[TierSource]) -> None:
        """Only the user's own code can differ from itself, by what it keeps between calls."""
        left, right = self.tiers
        if (
            os.path.realpath(left.label) == os.path.realpath(right.label)
            if len(self.tables) == 2
            else left.label == right.label and all(map(built_in_name, sources))
        ):
            raise VerifierError(
                f"both tiers are {left.label}, which cannot differ from itself",
                "name two, or give --against another version of the model",
            )
        if sources[0] == sources[1]:
            self.notes.append("both sides are the same tier, so this shows only that it repeats itself")
        elif all(isinstance(tier, Interpreter) and tier.is_like_numpy for tier in self.tiers):
            self.notes.append("for this model, interpreter and numpy run the same code")

    def recorded_states(self, at: str | None, settings: Mapping[str, float]) -> States:
        """Those of a results file, or of the tier that is a table."""
        path, line = (self.tables[0].label, None) if at is None else split_line(at)
        same = (table for table in self.tables if os.path.realpath(table.label) == os.path.realpath(path))
        table = next(same, None)
        if table is None and self.tables:
            raise VerifierError(
                "a table has values at its own states only",
                f"leave --at out, or give {self.tables[0].label}:LINE",
            )
        table = table or Recorded(path, self.program, self._time_column)
        for other in self.tables:
            if not np.array_equal(other.times, table.times):
                raise VerifierError(
                    f"its times are not those of {table.label}",
                    "dump both at the same states, or use overlay",
                    path=other.label,
                )
        # The second one's states are compared with the first one's, so it must have them.
        if len(self.tables) == 2:
            self.tables[table is self.tables[0]].states(settings, self._start_time, None, [])
        self._at = path
        return table.states(settings, self._start_time, line, self.notes)

    def report(
        self,
        outcome: ScanResult,
        start: States | None,
        *,
        chosen: Container[str] = (),
        are_random: bool = False,
        stalls: Iterable[str] = (),
    ) -> DivergenceReport:
        """`start` is given where the states came from the model's initial values, those `chosen` apart."""
        pairing, model = self.scanner.pairing, self.program.model
        found: Divergence | None
        if outcome.divergence is not None:
            found = verdicts.divergence_at(pairing, outcome.divergence)
            self.notes += verdicts.context(pairing, outcome.divergence, self._at)
        else:
            found = None if start is None else self._other_start(start, chosen)
        if found is None:
            findings = [
                *verdicts.doubts(self.scanner, outcome, are_random, self.notes),
                *self._few_digits(outcome),
            ]
            remedy = "choose an earlier --t-end, or raise --max-steps"
            findings += [verdicts.doubt("solver", stall, remedy) for stall in stalls]
        else:
            headline, *details = found._lines(self._labels)
            line = found.line if found.file == model.path else None
            findings = [
                Finding(
                    "divergence",
                    "fail",
                    found.variable,
                    headline,
                    "; ".join(details),
                    line=line,
                    t=found.t,
                    value=found.difference,
                    failures=1,
                )
            ]
        code = ExitCode.FAIL if found else ExitCode.INCONCLUSIVE if findings else ExitCode.PASS
        file = FileReport(
            model.path or model.name, code, outcome.states, 1, not findings, findings=tuple(findings)
        )
        models = {"model": model} | ({} if self._against is None else {"against": self._against})
        return DivergenceReport(
            (file,),
            (),
            "numpy",
            "each tier ran as named, and NumPy compared their values",
            tuple(self.notes),
            provenance()
            | {key: {"path": each.path, "hash": each.hash} for key, each in models.items()}
            | {"seconds": time.perf_counter() - self._began},
            divergence=found,
            tiers=self._labels,
            variables=pairing.names,
            _details=(self.tiers[0].detail, self.tiers[1].detail),
            _closeness=self._closeness(),
        )

    @property
    def _labels(self) -> tuple[str, str]:
        left, right = (tier.label for tier in self.tiers)
        return (left, right) if left != right else (f"{left} (left)", f"{right} (right)")

    def _closeness(self) -> str:
        rtol, atol = self.scanner.rtol, self.scanner.atol
        if not (rtol.any() or atol.any()):
            return "bit for bit"
        return "rtol {}, atol {}".format(
            *(f"{'up to ' * bool(it.min() < it.max())}{it.max():g}" for it in (rtol, atol))
        )

    def _few_digits(self, outcome: ScanResult) -> list[Finding]:
        if (spot := outcome.blurred) is None:
            return []
        name, t = self.scanner.pairing.names[spot.row], float(spot.state.t[0])
        values = " and ".join(exact(float(side[spot.row])) for side in (spot.left, spot.right))
        message = (
            f"{name} is {values} at t={exact(t)}, which the table's {self._margin.roundings[0]} can explain"
        )
        return [verdicts.doubt("few_digits", message, "save 17 digits, or give a wider --rtol", name, t)]

    def _other_start(self, start: States, chosen: Container[str]) -> Divergence | None:
        if not isinstance(other := self.tiers[1], OtherVersion):
            return None
        theirs = dict(zip(other.program.model.states, other.start(start)[0], strict=True))
        scanner = self.scanner
        for name, ours in zip(self.program.model.states, start.y, strict=True):
            if name in theirs and name not in chosen and name in scanner.pairing.names:
                row = scanner.pairing.names.index(name)
                limits = scanner.rtol[row : row + 1], scanner.atol[row : row + 1]
                if disagreements(ours[None, :1], theirs[name][None, :1], *limits).any():
                    return verdicts.other_start(
                        self.program, name, float(ours[0]), float(theirs[name][0]), self._start_time
                    )
        return None
