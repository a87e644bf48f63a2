"""Renders an examination as text and as JSON."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from verifier.base.verdict import ExitCode
from verifier.base.wording import counted, printable
from verifier.jobs.doctor.examination import DeviceReport, Examination
from verifier.report.json_report import plain
from verifier.results.scanner import MISSING_NOTE

SCHEMA = "verifier.doctor.v1"


def as_json(found: Examination) -> str:
    head = {"schema": SCHEMA, "verdict": found.exit_code.verdict, "exit_code": found.exit_code}
    document: dict[str, Any] = head | plain(found)
    for device in document["devices"]:
        for canary in device["canaries"]:
            canary["verdict"] = ExitCode(canary.pop("exit_code")).verdict
    return json.dumps(document, allow_nan=False) + "\n"


def as_text(found: Examination) -> str:
    return "".join(printable(line) + "\n" for line in _lines(found))


def _lines(found: Examination) -> Iterator[str]:
    yield ", ".join(f"{name} {version or 'is missing'}" for name, version in found.versions.items())
    yield "reader: compiled" if found.reader == "compiled" else f"reader: {MISSING_NOTE}"
    cache = found.cache
    state = f"{counted(cache.programs, 'program')}, {cache.bytes / 1e6:,.0f} MB"
    if cache.problem:
        state = f"not used, so each run compiles: {cache.problem}"
    yield ": ".join(filter(None, ["cache", cache.path, state]))
    yield from ("", "extras")
    for extra in found.extras:
        state = extra.version or f"missing: {extra.install}"
        yield f"  {extra.name:<9} {extra.purpose:<41} {state}"
    yield from ("", "devices")
    for device in found.devices:
        yield from _device_lines(device)
    yield ""
    yield from (f"note: {note}" for note in found.notes)
    canaries = [canary for device in found.devices for canary in device.canaries]
    held = sum(canary.exit_code == ExitCode.PASS for canary in canaries)
    yield f"{found.exit_code.verdict.upper()}: {held} of {len(canaries)} canaries hold"


def _device_lines(device: DeviceReport) -> Iterator[str]:
    broken = [canary for canary in device.canaries if canary.exit_code != ExitCode.PASS]
    memory = "" if device.free_bytes is None else f", {device.free_bytes / 2**30:.0f} GiB for JAX"
    held = f"{len(device.canaries) - len(broken)} of {len(device.canaries)} canaries hold"
    yield f"  {device.name:<11} {device.kind}{memory}: {held}"
    if device.traps:
        yield f"{'':<14}plain JAX there {', '.join(device.traps)}"
    for canary in broken:
        yield f"{'':<14}{canary.exit_code.verdict.upper()} {canary.name}: {canary.problem}"
