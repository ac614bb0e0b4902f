"""The 16-bit floats that NumPy has here. A borrowed machine may lack ml_dtypes."""

from importlib import import_module
from importlib.util import find_spec

import numpy as np

HALVES = [np.float16, *([import_module("ml_dtypes").bfloat16] if find_spec("ml_dtypes") else [])]
