"""Names for the array types used throughout."""

import numpy as np
from numpy.typing import NDArray

Float32Array = NDArray[np.float32]
Float64Array = NDArray[np.float64]
FloatArray = NDArray[np.floating]
IntArray = NDArray[np.integer]
BoolArray = NDArray[np.bool_]
BitMask = NDArray[np.uint64]  # 64 subjects per word; padding bits are zero
