"""The target, and CP-SAT building blocks.

The public names are listed in `__init__.pyi`. Each loads on first use, since ortools takes half a second.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
