"""The model: its specification, priors, PyMC parts and simulator.

Names load on first use, so that only the PyMC parts import PyMC.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
