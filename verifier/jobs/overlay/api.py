"""The overlay job: sets it up, merges its shards, and assembles the report."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from dataclasses import replace
from functools import reduce
from typing import Unpack

from verifier.base.atomic import PathLike
from verifier.base.errors import VerifierError
from verifier.base.findings import Finding, SolverReport
from verifier.base.provenance import provenance
from verifier.base.verdict import ExitCode, overall
from verifier.base.wording import listed
from verifier.checks.bundle import load_bundle
from verifier.checks.options import (
    CheckOptions,
    assemble,
    normalised,
    nothing_to_verify,
    refuse_another_model,
    trust_of,
)
from verifier.checks.spec import Bundle, CheckSet, Finiteness, TimeOrder
from verifier.compare.comparison import VariableTally
from verifier.compare.member_settings import MemberSettings
from verifier.compare.rules import Rules
from verifier.jobs.overlay.early_ends import differing_ends, early_ends
from verifier.jobs.overlay.plan import Plan, Solves
from verifier.jobs.overlay.reference_files import ReferenceFiles
from verifier.jobs.overlay.scheduling import audited_shards
from verifier.jobs.overlay.shard_audit import AuditedFile, AuditedShard
from verifier.jobs.overlay.verdicts import point
from verifier.models.loading import ModelSource, load_model
from verifier.report.endings import INTERRUPTED, ended, withheld
from verifier.report.margins import Margins
from verifier.report.model import CheckReport, FailedMember, FileReport, Report
from verifier.report.reporter import Reporter
from verifier.results.inputs import expand
from verifier.runtime.running import Resume, Runner
from verifier.runtime.threads import thread_count
from verifier.signing.trust import SigMode
from verifier.solving.ensemble import SolverOptions
from verifier.solving.model_identity import PortableModel
from verifier.solving.population import Members, Setting

_CODES = {"fail": ExitCode.FAIL, "error": ExitCode.ERROR, "inconclusive": ExitCode.INCONCLUSIVE}


def overlay(
    files: PathLike | Iterable[PathLike],
    reference: PathLike | None = None,
    *,
    model: ModelSource | None = None,
    members: Members | None = None,
    set: Mapping[str, Setting] | None = None,
    t_start: float | None = None,
    variables: str | Iterable[str] | None = None,
    rtol: float | Mapping[str, float] | None = None,
    atol: float | Mapping[str, float] | None = None,
    bitwise: bool = False,
    window: tuple[float, float] | None = None,
    time_tolerance: float = 0.0,
    allow_non_finite: str | Iterable[str] = (),
    checks: PathLike | None = None,
    jwks: PathLike | None = None,
    sig_mode: SigMode | str | None = None,
    species: Iterable[str] | None = None,
    time_column: str | None = None,
    scheduler: str | None = None,
    resume: Resume = False,
    progress: Callable[[int, int], None] | None = None,
    **options: Unpack[SolverOptions],
) -> Report:
    """Compare whole trajectories with a reference file, a folder of them, or solves of `model`.

    A point passes only if `|x - ref| <= atol + rtol*|ref|`. `progress` gets the files done and in all.
    """
    began = time.perf_counter()
    if (reference is None) == (model is None):
        raise VerifierError("the reference is not defined once", "give --reference or --model")
    if model is None and (members is not None or set or t_start is not None):
        raise VerifierError("--members, --set and --t-start are for --model", "leave them out")
    if unknown := sorted(options.keys() - SolverOptions.__annotations__.keys()):
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
    rules = Rules.of(variables, rtol, atol, bitwise, window, time_tolerance, allow_non_finite)
    threads, notes = thread_count(options.get("threads")), list[str]()
    sources = expand([files] if isinstance(files, str | os.PathLike) else files, notes)
    check_set = _check_set(checks, normalised({"species": species, "jwks": jwks, "sig_mode": sig_mode}))
    references: ReferenceFiles | Solves
    if model is None:
        references = ReferenceFiles(os.fspath(reference or ""))
        if any(options.get(key) is not None for key in ("solver_rtol", "solver_atol", "max_steps")):
            notes.append("nothing is solved with --reference, so the solver's flags change nothing")
    else:
        model = load_model(model)
        refuse_another_model(check_set.bundle, model.hash)
        references = Solves(PortableModel(model), MemberSettings(model, members, set), t_start)
    declared, size = None if species is None else check_set.species, sum(one.size or 0 for one in sources)
    plan = Plan(check_set, declared, time_column, rules, references, options, len(sources), size)

    reporter, margins, whole = Reporter(check_set), Margins(), AuditedShard({})
    reports: dict[int, FileReport] = {}
    ends: dict[int, list[float]] = {}
    had_second_method = False
    with (
        Runner(scheduler, resume) as runner,
        runner.until_interrupted(),
        closing(audited_shards(plan, sources, runner, threads)) as shards,
    ):
        for shard in shards:
            for index, file in shard.files.items():
                reports[index] = _file_report(sources[index].path, file, reporter)
                if model is not None:
                    ends[index] = file.ends
                    had_second_method |= index == 0 and bool(file.shares or shard.ledger.disputes)
            margins.add([share for file in shard.files.values() for share in file.shares])
            whole.absorb(shard)
            if progress is not None:
                progress(len(reports), len(sources))
    for index, finding in early_ends(ends) if window is None else ():
        code = overall([reports[index].exit_code, ExitCode.INCONCLUSIVE])
        reports[index] = replace(reports[index], exit_code=code, findings=(*reports[index].findings, finding))
    compared = whole.variables
    if compared and not runner.interrupted and (unused := rules.unused(compared)):
        raise VerifierError(f"{listed(unused)} matches no compared variable", f"they are {listed(compared)}")
    if model is not None and compared and 0 in reports and not had_second_method:
        notes.append("the first file could not be compared, so no second method confirmed the references")
    if window is not None:
        notes.append(f"only the window from t={window[0]:g} to {window[1]:g} was compared")
    if time_tolerance:
        notes.append(f"a point may match the reference anywhere within {time_tolerance:g} of its time")
    notes = [*sorted({*notes, *whole.ledger.notes}), *check_set.bundle.notes]
    if not runner.interrupted:
        owner = references.settings if isinstance(references, Solves) else references
        notes += owner.closing_notes(whole.ledger.used)
    name, reason, device = runner.origin()
    report = Report(
        tuple(
            reports.get(index) or FileReport(source.path, ExitCode.INCONCLUSIVE, findings=(INTERRUPTED,))
            for index, source in enumerate(sources)
        ),
        (*(_variable_report(name, tally) for name, tally in compared.items()), *reporter.checks()[1:]),
        name,
        reason,
        (*notes, *(differing_ends(ends) if rules.window[1] == math.inf else ())),
        {
            **provenance(name),
            "device": device,
            **({} if model is None else runner.engine()),
            "threads": threads,
            "reference": os.fspath(reference) if reference is not None else None,
            "seconds": time.perf_counter() - began,
        },
        solver=SolverReport.of_all(whole.ledger.solves) if whole.ledger.solves else None,
        _margins=margins,
        _traces=tuple(whole.traces),
    )
    return ended(reduce(withheld, whole.ledger.disputes, report), runner, "file")


def _check_set(path: PathLike | None, options: CheckOptions) -> CheckSet:
    trust = trust_of(options)
    if path is not None:
        return assemble(load_bundle(path, trust), options)
    if trust.mode:
        raise nothing_to_verify()
    names = tuple(options["species"] or ()) or None
    return CheckSet((Finiteness(), TimeOrder()), Bundle(()), names, names)


def _file_report(path: str, file: AuditedFile, reporter: Reporter) -> FileReport:
    report = reporter.file(path, file.tally, file.error)
    findings = file.findings
    if not findings and report.exit_code == ExitCode.PASS and len(file.shares) != report.members:
        findings = [Finding("not_checked", "error", "input", "some of its members were not compared")]
    shares = [*file.shares, *([] if report.share_of_limit is None else [report.share_of_limit])]
    if not findings:
        # Not yet shared with anyone, and `replace` would take longer than comparing the file did.
        object.__setattr__(report, "share_of_limit", max(shares, default=None))
        return report
    findings = sorted([*findings, *report.findings], key=lambda finding: finding.line or 0)
    failed = {member.member: member for member in report.failed_members}
    for one in findings:
        if one.severity == "fail" and one.member is not None:
            failed.setdefault(
                one.member, FailedMember(one.member, one.kind, one.name, one.line, None, one.t or 0.0)
            )
    return replace(
        report,
        exit_code=overall(
            [
                report.exit_code,
                *(_CODES[one.severity] for one in file.findings or findings if one.severity in _CODES),
            ]
        ),
        complete=report.complete and len(file.shares) == report.members,
        findings=tuple(findings),
        failed_members=tuple(failed.values()),
        share_of_limit=max(shares, default=None),
    )


def _variable_report(name: str, found: VariableTally) -> CheckReport:
    tally = found.tally
    first, worst = (sample and point(sample) for sample in (tally.first, tally.worst))
    return CheckReport(
        *(name, "mismatch", True, None, tally.snapshots, tally.failures, found.failed_files, first, worst),
        rtol=found.rtol,
        atol=found.atol,
        max_abs_drift=tally.max_abs_drift,
        share_of_limit=tally.badness[0],
        coverage=found.coverage,
    )
