"""Stands for another program, which writes few digits."""

import shutil

shutil.copy("given/rounded.csv", "native.csv")
