"""The IR as straight-line code, and that code as Python, C and CUDA."""
