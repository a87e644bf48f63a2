"""Compiles the fused kernel and runs it, on the CPU or on a GPU."""
