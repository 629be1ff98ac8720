"""The type of a NumPy array of any shape, for annotations."""

from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]
