"""Published SBML models against RoadRunner, solved as `verifier solve` does by default."""

import csv
import os
from pathlib import Path

import numpy as np
import pytest
from samples import ROOT

import verifier

pytest.importorskip("libsbml")
roadrunner = pytest.importorskip("roadrunner")
FOLDER = Path(os.environ.get("PUBLISHED_MODELS") or ROOT.parent / "shared/data/published")
if not (FOLDER / "index.tsv").is_file():
    pytest.skip("the published models are absent; set PUBLISHED_MODELS", allow_module_level=True)

with (FOLDER / "index.tsv").open(newline="") as index:
    ENDS = {row["model"]: float(row["t_end"]) for row in csv.DictReader(index, delimiter="\t")}
# Besides those with events: one has a delay, and two have functions that stand in for something else.
REFUSED = {"BIOMD0000000155.xml", "BIOMD0000000589.xml", "BIOMD0000000775.xml"}
READ = [name for name in ENDS if name not in REFUSED and b"<event " not in (FOLDER / name).read_bytes()]


def by_roadrunner(name, times):
    """The species, and their amounts. At a tighter tolerance it does not finish the largest models."""
    peer = roadrunner.RoadRunner(str(FOLDER / name))
    peer.timeCourseSelections = species = [
        *peer.model.getFloatingSpeciesIds(),
        *peer.model.getBoundarySpeciesIds(),
    ]
    peer.integrator.relative_tolerance = 1e-12 if len(species) < 100 else 1e-11
    peer.integrator.absolute_tolerance = 1e-16
    peer.integrator.maximum_num_steps = 1_000_000
    return species, np.array(peer.simulate(times=times.tolist()))


@pytest.mark.slow
@pytest.mark.parametrize("name", READ)
def test_a_published_model_agrees_with_roadrunner(name):
    times = np.linspace(0, ENDS[name], 101)
    species, expected = by_roadrunner(name, times)
    amounts = [f"amount({one})" for one in species]
    solution = verifier.solve(FOLDER / name, times, variables=amounts, engine="fused")
    assert solution.success, solution.reason
    peaks = abs(expected).max(axis=0)
    assert (abs(solution.values - expected) <= 1e-6 * peaks + 1e-12 * peaks.max()).all()
