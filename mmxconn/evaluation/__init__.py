"""Metrics, over NumPy functions that load no torch."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__, submod_attrs={"metrics": ["DetectionRate", "MissRate"]}
)
