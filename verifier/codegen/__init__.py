"""Code generation: writes the IR out as scalar code, and that code as Python, C and CUDA."""
