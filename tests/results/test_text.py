"""Bytes become the same text however an editor saved them."""

import pytest

from verifier.base.errors import VerifierError
from verifier.base.text import decode, stream_as_utf8

HEADER = "t,µ,Größe [Å²],€\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("errors", ["strict", "replace"])
def test_every_form_of_unicode(encoding, errors):
    assert decode(HEADER.encode(encoding), errors) == HEADER


def test_windows_1252_is_read_only_where_it_is_asked_for():
    data = f"# a run\n{HEADER}".encode("cp1252")
    assert decode(data, legacy=True) == f"# a run\n{HEADER}"
    with pytest.raises(VerifierError, match="not UTF-8") as caught:
        decode(data)
    assert caught.value.line == 2


def test_windows_1252_that_begins_like_utf8():
    assert decode("t,Å²,µ".encode("cp1252"), legacy=True) == "t,Å²,µ"


def test_damaged_utf16_is_not_taken_for_windows_1252():
    with pytest.raises(VerifierError):
        decode(HEADER.encode("utf-16")[:-1], legacy=True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-32"])
def test_a_stream_that_comes_a_byte_at_a_time(encoding):
    pieces = (bytes([byte]) for byte in HEADER.encode(encoding))
    assert b"".join(stream_as_utf8(pieces)) == HEADER.encode()
