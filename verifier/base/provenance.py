"""Records which versions of which software produced a report."""

from __future__ import annotations

import sys
import time
from functools import cache

VERSION = "0.1.0"


def provenance(backend: str = "none") -> dict[str, object]:
    """Versions of this package, Python, and the numerical libraries that this process has loaded."""
    loaded = [name for name in ("numpy", "scipy", "jax", "diffrax") if name in sys.modules]
    versions: dict[str, str] = {name: getattr(sys.modules[name], "__version__", "unknown") for name in loaded}
    if backend in ("cpu", "gpu") and "jax" not in versions:  # released programs expect this key there
        from importlib.metadata import version

        versions["jax"] = version("jax")
    return {
        "verifier": VERSION,
        "python": sys.version.split()[0],
        "platform": sys.platform,
        "created": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        **versions,
    }


@cache
def source_digest() -> str:
    """A digest of this package's source, which tells two checkouts of one version apart."""
    import hashlib
    from importlib.util import find_spec
    from pathlib import Path

    digest = hashlib.sha256()
    kernels = find_spec("verifier_kernels")
    assert kernels is not None and kernels.origin is not None
    for package in (Path(kernels.origin).parent, Path(__file__).parents[1]):
        for file in sorted([*package.rglob("*.py"), *package.glob("fused/*.h")]):
            digest.update(file.read_bytes())
    return digest.hexdigest()


@cache
def runtime() -> dict[str, str]:
    """The installed versions of the libraries that compute results, found without importing them."""
    from importlib.metadata import version

    return {
        "verifier": f"{VERSION}+{source_digest()[:12]}",
        "python": sys.version.split()[0],
        **{name: version(name) for name in ("numpy", "scipy", "jax", "jaxlib", "diffrax")},
    }
