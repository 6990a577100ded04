"""Galaxies through cosmic time, from the relations fitted at z = 0 (Feldmann 2020)."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
