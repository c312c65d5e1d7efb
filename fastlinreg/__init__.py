"""Linear regression that is fast and accurate at once, by default."""

import lazy_loader

__version__ = "0.1.0"

# The names are listed in __init__.pyi. Each loads on first use, so `ols` never imports scikit-learn.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
