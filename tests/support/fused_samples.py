"""The kernels that a model can need on a GPU."""

import verifier
from verifier.codegen.kernel_source import CheckedTerms, KernelChecks, KernelChoice, kernel_source
from verifier.codegen.unrolling import scalar_code


def source_for_threads(case, method, watcher):
    """The checks are a sweep's usual ones: finiteness, signs and one sum."""
    model = verifier.load_model(case.model)
    variables = scalar_code(model, [model.outputs[name] for name in model.default_outputs])
    every = tuple(range(len(variables.results)))
    checks = KernelChecks(variables, (CheckedTerms(every),), (CheckedTerms(every, (1.0,) * len(every)),))
    choice = KernelChoice(
        is_stiff=method != "explicit",
        layout="threads",
        checks=checks if watcher == "checks" else None,
        pivots=method == "pivoting",
        compared=variables if watcher == "comparison" else None,
        kept=variables if watcher == "variables" else None,
    )
    return kernel_source(model, choice)
