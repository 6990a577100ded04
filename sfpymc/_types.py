"""Type aliases shared by the whole package."""

import os

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Ints = NDArray[np.int64]
type Bools = NDArray[np.bool_]
type PathLike = str | os.PathLike[str]
type Seed = int | np.random.Generator | None
