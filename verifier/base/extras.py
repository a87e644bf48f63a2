"""Tells the user how to add a missing optional dependency to this installation."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from verifier.base.errors import VerifierError

DISTRIBUTION = "verifier-engine"


def install_command(extra: str) -> str:
    """The command names the installed distribution, so the package itself is not installed again."""
    import shlex
    import shutil
    from importlib import metadata

    try:
        installer = (metadata.distribution(DISTRIBUTION).read_text("INSTALLER") or "").strip()
        wanted = f'"{DISTRIBUTION}[{extra}]"'
    except metadata.PackageNotFoundError:  # run from a source tree: the name would be sought on an index
        installer, wanted = "pip", f'".[{extra}]"'
    python = shlex.quote(sys.executable)
    if installer == "uv":  # uv's environments have no pip
        return f"uv pip install --python {python} {wanted}"
    is_active = os.path.dirname(shutil.which("pip") or "") == os.path.dirname(sys.executable)
    return f"pip install {wanted}" if is_active else f"{python} -m pip install {wanted}"


def install_remedy(extra: str) -> str:
    return f"run: {install_command(extra)}"


@contextmanager
def missing_extra(module: str, extra: str, user: str) -> Iterator[None]:
    """Wrap the import of `module`, to name the extra if it is missing. `user` says what needs it."""
    try:
        yield
    except ModuleNotFoundError as problem:
        if (problem.name or "").partition(".")[0] != module:
            raise
        raise VerifierError(f"{user} needs {module}, which is not installed", install_remedy(extra)) from None
