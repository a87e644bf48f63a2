"""Random ensembles against a plain Python oracle, on every backend and every split of the work."""

import json
import math
import random
from fractions import Fraction

import pytest
from samples import bundle, comparable, invariant, positivity, write

import verifier
from verifier.checking import shards

SPECIES = list("ABCDE")
ODD_VALUES = [math.nan, math.inf, -math.inf, -1e-310, 5e-324, -0.0, -1e-3, 1e300, -1e300, 1e-40]


def random_row(rng, key):
    if key == "conc":
        row = [rng.choice([0.1, 0.2, 0.7, 1e16, 3.0]) * (1 + rng.randrange(3) * 2**-52) for _ in SPECIES]
    else:
        row = [rng.choice([0, 1, 2, 3, 4.0]) for _ in SPECIES]
        if rng.random() < 0.1:
            return [rng.choice([2**62, 2**53 + 1, -(2**62), 7]) for _ in SPECIES]
    if rng.random() < 0.05:
        row[rng.randrange(len(row))] = rng.choice([*ODD_VALUES, 0.5])
    return row


def random_file(rng):
    labelled, keys = rng.random() < 0.4, rng.choice([["conc"], ["counts"], ["conc", "counts"]])
    lines, t = [], 0
    for _ in range(rng.randint(1, 40)):
        line = {"t": t, **({"member": rng.choice([0, 1, "x"])} if labelled else {})}
        line |= {key: random_row(rng, key) for key in rng.sample(keys, rng.randint(1, len(keys)))}
        lines.append(line)
        t = rng.choices([t + 1, t, 0, t - 1], [20, 3, 2, 0.3])[0]
    return lines


def weighted_sum(weights, row, key):
    pairs = [(weight, row[SPECIES.index(name)]) for name, weight in weights.items()]
    integers = key == "counts" and all(math.isfinite(x) and x == int(x) and abs(x) < 2**63 for x in row)
    if integers and all((4 * weight) % 1 == 0 for weight in weights.values()):
        return sum(Fraction(weight) * int(x) for weight, x in pairs)
    terms = [weight * float(x) for weight, x in pairs]
    return math.fsum(terms) if all(map(math.isfinite, terms)) else math.nan


def drift_of(total, baseline):
    if math.isnan(total) or math.isnan(baseline):
        return math.inf
    return (
        float(abs(total - Fraction(baseline)))
        if isinstance(total, Fraction)
        else abs(total - float(baseline))
    )


def oracle(lines, weights, baseline, limit):
    first, baselines, last_time, worst, number = {}, {}, {}, 0.0, 0
    for place, line in enumerate(lines, 1):
        if "member" not in line and line["t"] == lines[0]["t"] < last_time.get(number, -math.inf):
            number += 1
        member = line.get("member", number)
        if line["t"] < last_time.get(member, -math.inf):
            first.setdefault("time_order", place)
        last_time[member] = line["t"]
        present = sorted(line.keys() & {"conc", "counts"})
        for key in ("conc", "counts"):
            source = key if key in present else present[0]
            baselines.setdefault((member, key), weighted_sum(weights, line[source], source))
        for key in present:
            total = weighted_sum(weights, line[key], key)
            drift = drift_of(total, baselines[member, key] if baseline == "initial" else baseline)
            worst = max(worst, drift)
            fails = {
                "non_finite": not all(map(math.isfinite, line[key])),
                "negative": not all(x >= 0 for x in line[key][1:]),
                "drift": drift > limit,
            }
            first = {kind: place for kind in fails if fails[kind]} | first
    return first, worst, len(last_time)


@pytest.mark.parametrize("seed", range(12))
def test_every_backend_and_split_gives_the_oracles_answer(seed, monkeypatch):
    rng = random.Random(seed)
    choices = rng.choice([[1], [1, 2, -1], [0.5, 0.25, 3], [0.1, -1 / 3, 1]])
    weights = {name: rng.choice(choices) for name in rng.sample(SPECIES, rng.choice([2, 3, 5]))}
    baseline, limit = rng.choice(["initial", "initial", 6, 1.7]), rng.choice([0, 4, 2e16])
    signs = [positivity(kind, SPECIES[1:]) for kind in ("conc", "counts")]
    checks = bundle(*signs, invariant(weights, limit, baseline=baseline), species=SPECIES)
    contents = [random_file(rng) for _ in range(30)]
    files = [write(f"{n}.jsonl", "\n".join(map(json.dumps, lines))) for n, lines in enumerate(contents)]

    report = verifier.batch(files, checks, backend="numpy")
    for file, lines in zip(report.files, contents, strict=True):
        got = (
            {finding.kind: finding.line for finding in file.findings[::-1]},
            file.max_abs_drift,
            file.members,
        )
        assert got == oracle(lines, weights, baseline, limit), file.path

    expected = comparable(report)
    backwards = comparable(verifier.batch(files[::-1], checks, backend="numpy"))
    assert {**backwards, "files": backwards["files"][::-1]} == expected
    assert comparable(verifier.batch(files, checks, backend="cpu", chunk_rows=9)) == expected
    monkeypatch.setattr(shards, "LARGEST_SHARD", rng.choice([50, 700]))
    assert comparable(verifier.batch(files, checks, backend="numpy", chunk_rows=4, threads=3)) == expected


@pytest.mark.parametrize("size", [1, 7, 25, 26, 100])
def test_error_line_does_not_depend_on_where_a_file_is_cut(size, monkeypatch):
    run = write(
        "run.jsonl",
        "\n" + '{"t": 0, "conc": [1, 2]}\n\n' * 9 + '{"t": 0, "conc": [1]}\n{"t":0,"conc":[-1,0]}',
    )
    expected = comparable(verifier.batch(run))
    assert [finding["line"] for finding in expected["files"][0]["findings"]] == [20]
    monkeypatch.setattr(shards, "LARGEST_SHARD", size)
    assert comparable(verifier.batch(run, threads=4)) == expected
