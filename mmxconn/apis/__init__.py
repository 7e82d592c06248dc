"""The front door: a module for each thing that a user calls. Each loads only what it needs."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__, submod_attrs={"inferencer": ["MultiTaskInferencer", "Prediction"]}
)
