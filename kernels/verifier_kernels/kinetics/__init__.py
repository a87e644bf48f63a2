"""Linear algebra for the stiff solves of reaction mechanisms, in JAX."""
