"""docs/architecture.md must keep up with the source."""

import ast
import re
from collections import Counter

from samples import ROOT

SOURCES = [path for top in ("verifier", "kernels") for path in (ROOT / top).rglob("*") if path.is_file()]


def test_each_file_that_the_page_names_exists():
    named = re.findall(r"`([\w/]+\.(?:py|h|css))`", (ROOT / "docs/architecture.md").read_text())
    paths = [path.as_posix() for path in (*SOURCES, *(ROOT / "tests").rglob("*.py"))]
    real = {name for name in named if "NAME" not in name}
    assert len(real) > 40
    assert [name for name in real if not any(path.endswith(f"/{name}") for path in paths)] == []


def test_each_class_has_a_name_of_its_own():
    trees = (ast.parse(path.read_text("utf-8")) for path in SOURCES if path.suffix == ".py")
    nodes = (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ClassDef))
    uses = Counter(node.name.lstrip("_") for node in nodes)
    assert [name for name, count in uses.items() if count > 1] == []
