"""The matrices I - c J of Newton's method on the host, for a few complex numbers c.

They decide only how fast the method converges, and not to what. So a check of the fused kernel may take the
kernel's symbolic Jacobian.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from verifier.codegen.jacobian import sparse_jacobian
from verifier.codegen.kernel_source import rate_code
from verifier.codegen.simplifying import ROUNDED_PRODUCT, Simplifier
from verifier.ir.blocks import Function
from verifier.ir.evaluation import Evaluator
from verifier.ir.model import Model
from verifier.ir.tape import model_leaves
from verifier.solving.stage_rates import StageRates
from verifier_kernels.ops import Array

LinearSolver: TypeAlias = Callable[[Array], Array]  # for (factors, states), a row with each factor's matrix

_MOST_DENSE = 100  # states; beyond, a sparse LU repays importing SciPy
_PIVOT_SHARE = 1e-6  # of its column, from which the diagonal stays the pivot and the LU sparse


class NewtonMatrix:
    def __init__(self, model: Model, rates: StageRates) -> None:
        self._rates, self._states = rates, len(model.states)
        is_readable = not any(isinstance(block, Function) for block in model.blocks)
        self._symbolic = _SymbolicJacobian(model) if is_readable and self._states > _MOST_DENSE else None

    def jacobian(self, t: float, y: Array, parameters: Array, least_sizes: Array) -> Array:
        if self._symbolic is not None:
            return self._symbolic.at(t, y, parameters)
        steps = (y + 2.0**-26 * np.maximum(abs(y), least_sizes)) - y
        rates = self._rates.at_many(t, np.column_stack([y, y[:, None] + np.diag(steps)]), parameters)
        return _finite((rates[:, 1:] - rates[:, :1]) / steps)

    def solver(self, jacobian: Array, factors: Array) -> LinearSolver | None:
        """None if a matrix is singular."""
        try:
            return (
                self._sparse(jacobian, factors) if self._states > _MOST_DENSE else _dense(jacobian, factors)
            )
        except (np.linalg.LinAlgError, RuntimeError):
            return None

    def _sparse(self, jacobian: Array, factors: Array) -> LinearSolver:
        from scipy import sparse
        from scipy.sparse.linalg import splu

        jacobian, states = sparse.csr_array(jacobian), self._states
        identity = sparse.eye_array(unknowns := jacobian.shape[0], format="csr")
        by_row = np.where(np.arange(unknowns) < states, factors[:, None], 1)  # a hub is no rate
        matrices = ((identity - sparse.diags_array(own) @ jacobian).tocsc() for own in by_row)
        lus = [splu(matrix, "MMD_AT_PLUS_A", _PIVOT_SHARE) for matrix in matrices]

        def solve(right: Array) -> Array:
            padded = np.zeros((len(lus), unknowns), np.complex128)
            padded[:, :states] = right
            return np.array([lu.solve(row)[:states] for lu, row in zip(lus, padded, strict=True)])

        return solve


class _SymbolicJacobian:
    """It has a row and a column for each state, and then for each hub of `codegen.jacobian`."""

    def __init__(self, model: Model) -> None:
        builder = Simplifier()
        rows = sparse_jacobian(builder, builder.simplified(rate_code(model))).rows
        code = builder.finish(slope for row in rows for slope in row.values())
        nodes = (node._replace(op="mul") if node.op == ROUNDED_PRODUCT else node for node in code.nodes)
        self._slopes = Evaluator(code._replace(nodes=tuple(nodes)))
        self._columns = np.array([column for row in rows for column in row], np.int32)
        self._starts = np.cumsum([0, *map(len, rows)], dtype=np.int32)

    def at(self, t: float, y: Array, parameters: Array) -> Array:
        from scipy import sparse

        slopes = _finite(np.array(self._slopes(np, model_leaves(t, y, parameters)), np.float64))
        return sparse.csr_array((slopes, self._columns, self._starts), (len(self._starts) - 1,) * 2)


def _dense(jacobian: Array, factors: Array) -> LinearSolver:
    inverses = np.linalg.inv(np.eye(len(jacobian)) - factors[:, None, None] * jacobian)
    return lambda right: (inverses @ right[..., None])[..., 0]


def _finite(slopes: Array) -> Array:
    return np.where(np.isfinite(slopes), slopes, 0.0)
