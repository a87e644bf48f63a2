"""How a model's format is recognised."""

import os
from pathlib import Path

import pytest
from samples import ROOT

import verifier

SIR = (ROOT / "configs" / "sir.model.json").read_text()


@pytest.mark.parametrize(("text", "cause"), [("hello", "this is not a model"), (" \n", "the file is empty")])
def test_a_file_of_no_format_gets_the_list_of_formats(text, cause):
    Path("m.txt").write_text(text)
    with pytest.raises(verifier.VerifierError) as caught:
        verifier.load_model("m.txt")
    assert str(caught.value).startswith(f"m.txt:1: {cause}; give SBML, a Cantera .yaml, a Modelica .mo, ")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_the_content_decides_where_the_name_does_not(encoding):
    Path("m.txt").write_text(f"\n{SIR}", encoding)
    assert verifier.load_model("m.txt").states == ("S", "I", "R")


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="needs /dev/fd")
def test_a_pipe_is_read_only_once():
    reading, writing = os.pipe()
    with open(reading, "rb"):
        with open(writing, "w") as stream:
            stream.write(SIR)
        assert verifier.load_model(f"/dev/fd/{reading}").states == ("S", "I", "R")
