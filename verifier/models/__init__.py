"""The model formats. Each turns a file into the IR's `Model`, and `loading.py` has the table of them."""
