"""Numbers that several packages use."""

import math

LN10 = math.log(10)
