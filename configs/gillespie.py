"""An SIR epidemic by Gillespie's direct method, checked at every event.

Run it with `python -m verifier_configs.gillespie`; `--bug` shows a violation stopping the run.
"""

from __future__ import annotations

import argparse
import os
import random
import sys
from collections.abc import Iterator
from pathlib import Path

from verifier import ResultsWriter, RuntimeChecks, Snapshot, VerifierError

BETA, GAMMA = 0.0003, 0.1  # the rates of sir.model.json


def events(seed: int, has_bug: bool) -> Iterator[Snapshot]:
    rng = random.Random(seed)
    t, susceptible, infected, recovered = 0.0, 990, 10, 0
    while True:
        yield Snapshot(t, counts=[susceptible, infected, recovered])
        if not infected:
            return
        infection, recovery = BETA * susceptible * infected, GAMMA * infected
        t += rng.expovariate(infection + recovery)
        if rng.random() * (infection + recovery) < infection:
            susceptible, infected = susceptible - 1, infected + 1
        else:
            is_lost = has_bug and recovered == 100
            infected -= 1
            if not is_lost:
                recovered += 1


def simulate(options: argparse.Namespace) -> int:
    checks = RuntimeChecks()
    if options.jwks:
        checks.preload_jwks(options.jwks.read_bytes())
    checks.load_checks(options.checks.read_bytes())  # with a key set, it must be signed
    with ResultsWriter(sys.stdout if options.out == "-" else options.out, checks) as writer:
        for number, snapshot in enumerate(events(options.seed, options.bug)):
            writer.write(snapshot)
            outcome = checks.evaluate(snapshot)
            if outcome.violated:
                print(f"stopped at event {number}: {outcome}", file=sys.stderr)
                return 2
    print(f"{number} events up to t={outcome.t:.1f}, and none violated a check", file=sys.stderr)
    return 0


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checks", type=Path, default=Path(__file__).with_name("sir.checks.json"))
    parser.add_argument("--jwks", type=Path, help="accept only a bundle signed by one of these keys")
    parser.add_argument("--out", default=os.devnull, help="a JSONL file for the results, or - for stdout")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--bug", action="store_true", help="lose a person at the 101st recovery")
    try:
        return simulate(parser.parse_args(arguments))
    except SystemExit as usage:  # argparse's 2 would read as a violation
        return 1 if usage.code else 0
    except (VerifierError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return getattr(error, "exit_code", 1)


if __name__ == "__main__":
    sys.exit(main())
