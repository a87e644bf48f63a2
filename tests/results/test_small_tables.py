"""Tables of members share the result reader's cells, but keep forms that it would refuse or skip."""

import pytest
from samples import write

from verifier.results.small_tables import read_small_table


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("\tk\n0\t0,5\n", {"k": ["0.5"]}),
        ('member,k\n5" pipe,1\n', {"member": ['5" pipe'], "k": ["1"]}),
        ("%O2,k\n#2,1\n# 3,1\n//a,2\n", {"%O2": ["#2", "//a"], "k": ["1", "2"]}),
        ("sep=;\n# a;b\n1,250;0,5\n", {"a": ["1.250"], "b": ["0.5"]}),
        ("m[1,2]|k\n1|2\n|\n", {"m[1,2]": ["1"], "k": ["2"]}),
    ],
)
def test_forms_that_people_type(text, columns):
    assert read_small_table(write("members.csv", text))[0] == columns
