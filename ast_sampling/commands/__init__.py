"""One file a command: its Python function, which the command line calls too."""

import lazy_loader

# `campaign` was released under this path.
__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, [], {"campaigns": ["campaign"]})
