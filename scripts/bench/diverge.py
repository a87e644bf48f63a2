"""`verifier diverge` on a million states of a 50-block model, beside the `modelica` package's comparison."""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

from timing import VERIFIER, compare_calls, run_process

import verifier

CELLS = 10  # of five blocks each
PEER_STATES = 200


def wall() -> str:
    """Cells in a row, each with a heat capacity and a conductance that depend on its temperature."""
    variables, equations = [], []
    for cell in range(1, CELLS + 1):
        T = f"T{cell}"
        before = f"T{cell - 1}" if cell > 1 else "T_hot"
        after = f"Q{cell + 1}" if cell < CELLS else "0"
        variables.append(
            f"  Real {T}(start = {400 - 10 * cell}, fixed = true), C{cell}, G{cell}, Q{cell}, L{cell};"
        )
        equations += [
            f"  C{cell} = m * (c0 + c1 * {T});",
            f"  G{cell} = g * sqrt({T} / T_room);",
            f"  Q{cell} = G{cell} * ({before} - {T});",
            f"  L{cell} = h * ({T} - T_room);",
            f"  der({T}) = (Q{cell} - {after} - L{cell}) / C{cell};",
        ]
    head = "  parameter Real m = 2, c0 = 800, c1 = 0.3, g = 12, h = 0.4, T_hot = 500, T_room = 293.15;"
    return "\n".join(["model Wall", head, *variables, "equation", *equations, "end Wall;", ""])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--states", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()

    from modelica import lang, sim

    system = sim.causalize(sim.flatten([lang.parse(wall())], "Wall"))
    kernel = sim.build(system)
    p, y, w = kernel.start(0.0)

    def peer() -> None:
        for _ in range(PEER_STATES):
            assert sim.diverges(system, kernel, kernel, y=y, p=p, w=w) is None

    with tempfile.TemporaryDirectory() as folder:
        os.environ["VERIFIER_CACHE"] = folder
        (path := Path(folder, "wall.mo")).write_text(wall())
        model = verifier.load_model(path)

        def ours(bitwise: bool = False) -> None:
            report = verifier.diverge(model, "cpu", "c", states=options.states, bitwise=bitwise)
            if not report or (len(report.variables), report.summary.snapshots) != (5 * CELLS, options.states):
                sys.exit(str(report))

        began = time.perf_counter()
        ours()
        first = time.perf_counter() - began
        calls = {"modelica": peer, "verifier": ours, "verifier, bitwise": lambda: ours(bitwise=True)}
        seconds = compare_calls(calls, options.repeats) | {"verifier, first call, no cache": first}
        command = [*VERIFIER, "diverge", str(path), "--tiers", "cpu,c", "--states", str(options.states)]
        seconds["verifier, whole process, cached"] = run_process(command).seconds

    peer_each = seconds.pop("modelica") / PEER_STATES
    print(f"{5 * CELLS} blocks, {options.states:,} states, cpu against c")
    print(f"  {'modelica.sim.diverges':<32} {peer_each * 1e6:19.3f} us a state")
    for name, total in seconds.items():
        each = total / options.states
        print(
            f"  {name:<32} {total:7.3f} s {each * 1e6:9.3f} us a state  {peer_each / each:6.0f} times as fast"
        )


if __name__ == "__main__":
    main()
