"""What follows from a fit: sequences, the plane, depletion times, mocks and predictions.

Names load on first use, and none of them imports PyMC.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
