"""What the tools call. Names load on first use, so that a tool pays only for what it needs."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__, submod_attrs={"inferencer": ["MultiTaskInferencer"], "prediction": ["Prediction"]}
)
