"""The fused kernel's hand-written C: the steppers, the linear solves and the checks."""
