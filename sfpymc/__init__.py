"""The true relations between galaxies' stellar mass, star formation and gas.

Names load on first use, so `import sfpymc` is quick and PyMC is imported only when needed.
The public names are listed in `__init__.pyi`.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
