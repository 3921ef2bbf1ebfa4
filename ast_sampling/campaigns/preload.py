"""What every job needs and is slow to load. Runners are forked with it, so a job starts at once."""

import filelock  # noqa: F401
import scipy.optimize  # noqa: F401

from ..core.plugins import load_plugin, plugin_names
from ..runs.loop import versions
from ..runs.settings import Settings
from . import runner  # noqa: F401

versions()
Settings()
load_plugin("solver", "auto").Options()
plugin_names("problem")
load_plugin("reward", "surprise")
