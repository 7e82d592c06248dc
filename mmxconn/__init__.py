"""Cross-connected detection and segmentation for MMDetection and MMSegmentation.

Importing the package loads no torch: registries import their modules on first use.
"""

from mmxconn.compat import config_package, hub_timeout, mmcv_ext, new_python, scopes
from mmxconn.version import __version__

config_package.register()
hub_timeout.cap_hub_timeouts()
mmcv_ext.supply_if_absent()
new_python.supply_find_loader()
scopes.switch_without_copying()

__all__ = ["__version__"]
