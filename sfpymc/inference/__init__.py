"""Sampling, the saved result, and comparison of fits.

Names load on first use, so that reading a result does not import PyMC.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
