"""`verifier.diverges` and `verifier.diverge`."""

from __future__ import annotations

import math
import numbers
import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from functools import cache, partial
from typing import TypeAlias

from numpy.typing import ArrayLike

from verifier.base.errors import VerifierError
from verifier.base.tolerance import non_negative_number
from verifier.base.verdict import ExitCode
from verifier.base.wording import quoted
from verifier.compare.rules import Rules
from verifier.jobs.diverge.comparison import TierComparison
from verifier.jobs.diverge.sources import save_sources
from verifier.jobs.diverge.states import given_states, random_states, workspace
from verifier.models.loading import ModelSource, load_model
from verifier.report.divergence import Divergence, DivergenceReport
from verifier.runtime.numpy_backend import host_arithmetic
from verifier.runtime.threads import positive_count, thread_count
from verifier.solving.population import Setting, settings
from verifier.tiers.choice import TierSource

Tolerances: TypeAlias = float | Mapping[str, float] | None
Values: TypeAlias = ArrayLike | Mapping[str, ArrayLike] | None

TOLERANCE = 1e-12
_SOLVER_RTOL, _MOST_STEPS = 1e-8, 100_000


class Undecided(VerifierError):
    """The tiers differ nowhere, but were not shown to agree."""

    exit_code = ExitCode.INCONCLUSIVE


def diverges(
    model: ModelSource,
    left: TierSource,
    right: TierSource,
    *,
    t: ArrayLike | None = None,
    y: Values = None,
    p: Values = None,
    w: ArrayLike | None = None,
    relative: Tolerances = TOLERANCE,
    absolute: Tolerances = TOLERANCE,
    bitwise: bool = False,
    against: ModelSource | None = None,
    variables: str | Iterable[str] | None = None,
    allow_non_finite: str | Iterable[str] = (),
) -> Divergence | None:
    """The first block, in evaluation order, on which two tiers differ; None only if they were shown to agree.

    `y` and `p` default to the model's own, and `t` to 0. They may be given by name, or with a row for each of
    many states. Where agreement cannot be shown, this raises a `VerifierError` whose `exit_code` is 6.
    """
    rules = _rules(variables, *((None, None) if bitwise else (relative, absolute)), bitwise, allow_non_finite)
    loaded, other = load_model(model), None if against is None else load_model(against)
    with host_arithmetic(), ExitStack() as held:
        given = cache(partial(given_states, loaded, {}, 0.0 if t is None else t, y, p))
        start_time = 0.0 if t is None else float(given().t[0])
        comparison = TierComparison(
            loaded, (left, right), rules, held, against=other, start_time=start_time, w=workspace(w)
        )
        if comparison.tables and any(each is not None for each in (t, y, p)):
            raise VerifierError("a table has values at its own states only", "leave out t, y and p")
        states = comparison.recorded_states(None, {}) if comparison.tables else given()
        outcome = comparison.scanner.many(len(states), states.__getitem__, thread_count(None))
        chosen = () if y is None else y.keys() if isinstance(y, Mapping) else loaded.states
        report = comparison.report(outcome, None if comparison.tables else states, chosen=chosen)
    if report.divergence is None and not report:
        finding = report.files[0].findings[0]
        raise Undecided(finding.message, finding.detail, path=loaded.path)
    return report.divergence


def diverge(
    model: ModelSource,
    left: TierSource,
    right: TierSource,
    *,
    against: ModelSource | None = None,
    at: str | os.PathLike[str] | None = None,
    states: int | None = None,
    seed: int = 0,
    follow: bool = False,
    t_start: float | None = None,
    t_end: float | None = None,
    set: Mapping[str, Setting] | None = None,
    variables: str | Iterable[str] | None = None,
    rtol: Tolerances = None,
    atol: Tolerances = None,
    bitwise: bool = False,
    allow_non_finite: str | Iterable[str] = (),
    time_column: str | None = None,
    save_source: str | os.PathLike[str] | None = None,
    solver_rtol: float | None = None,
    solver_atol: float | None = None,
    max_steps: int | None = None,
    threads: int | None = None,
) -> DivergenceReport:
    """The command `verifier diverge`. Each keyword is the flag of the same name."""
    rules = _rules(variables, rtol, atol, bitwise, allow_non_finite)
    count, threads = positive_count(states, "--states", 10**12), thread_count(threads)
    if (at is not None) + (count is not None) + follow > 1:
        raise VerifierError(
            "the states are defined more than once", "give one of --at, --states and --follow"
        )
    if not isinstance(seed, numbers.Integral) or seed < 0:
        raise VerifierError(f"--seed is {quoted(seed)}", "give a whole number, 0 or more")
    start_time, end = _span(t_start, t_end, follow, count is not None)
    solver = _solver_settings(solver_rtol, solver_atol, max_steps)
    loaded, other = load_model(model), None if against is None else load_model(against)
    given = settings(loaded, set)
    with host_arithmetic(), ExitStack() as held:
        comparison = TierComparison(
            loaded, (left, right), rules, held, against=other, start_time=start_time, time_column=time_column
        )
        scanner = comparison.scanner
        reads_file = at is not None or bool(comparison.tables)
        for flag, is_idle, needed in (
            ("--seed", seed and count is None, "--states"),
            ("--solver-rtol", solver_rtol is not None and not follow, "--follow"),
            ("--solver-atol", solver_atol is not None and not follow, "--follow"),
            ("--max-steps", max_steps is not None and not follow, "--follow"),
            ("--time-column", time_column is not None and not reads_file, "--at or a table"),
        ):
            if is_idle:  # no error, since verifier.toml may give it to every run
                comparison.notes.append(f"{flag} changes nothing without {needed}")
        if save_source is not None:
            save_sources(save_source, comparison.program, comparison.tiers)
        if comparison.tables and (follow or count):
            raise VerifierError(
                "a table has values at its own states only", "leave out --states and --follow"
            )
        if reads_file:
            recorded = comparison.recorded_states(None if at is None else os.fspath(at), given)
            return comparison.report(scanner.many(len(recorded), recorded.__getitem__, threads), None)
        start = given_states(loaded, given, start_time)
        if follow:
            from verifier.jobs.diverge.follow import Follower

            outcome, stalls = Follower(scanner, start, end, *solver).run(comparison.notes)
            return comparison.report(outcome, start, stalls=stalls)
        if count is None:
            comparison.notes.append("only the initial state was compared; --states and --follow compare more")
            return comparison.report(scanner.one(start), start)
        if t_end is None and loaded.reads_time:
            comparison.notes.append(
                f"the model reads the time, which was tried up to {end:g}; --t-end changes that"
            )
        some = partial(random_states, loaded, start, end, count, int(seed))
        return comparison.report(scanner.many(count, some, threads), start, are_random=True)


def _rules(
    variables: str | Iterable[str] | None,
    rtol: Tolerances,
    atol: Tolerances,
    bitwise: bool,
    allow_non_finite: str | Iterable[str],
) -> Rules:
    def with_default(given: Tolerances) -> Tolerances:
        if bitwise or not (given is None or isinstance(given, Mapping)):
            return given
        return {"*": TOLERANCE, **(given or {})}

    return Rules.of(variables, with_default(rtol), with_default(atol), bitwise, None, 0.0, allow_non_finite)


def _span(t_start: float | None, t_end: float | None, follow: bool, samples: bool) -> tuple[float, float]:
    if follow and t_end is None:
        raise VerifierError("--follow has no end", "give --t-end")
    if t_end is not None and not (follow or samples):
        raise VerifierError("--t-end is for --follow and --states", "add one of them, or leave it out")
    start = t_start or 0.0
    end = start + 1 if t_end is None else t_end
    if not (math.isfinite(end - start) and (t_end is None or end > start)):
        raise VerifierError("the times are unusable", "give a finite --t-end after the start")
    return float(start), float(end)


def _solver_settings(
    rtol: float | None, atol: float | None, steps: int | None
) -> tuple[float, float | None, int]:
    rtol = _SOLVER_RTOL if rtol is None else non_negative_number(rtol, "--solver-rtol")
    if not 1e-14 <= rtol <= 0.1 or (atol is not None and not non_negative_number(atol, "--solver-atol")):
        raise VerifierError(
            "the solver's tolerance is out of range", "give an rtol from 1e-14 to 0.1, and an atol above 0"
        )
    return rtol, atol, positive_count(steps, "--max-steps", 10**9) or _MOST_STEPS
