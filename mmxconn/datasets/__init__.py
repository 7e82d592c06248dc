"""Datasets, samplers and transforms. Names load on first use, so `formats` needs no torch."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__,
    submod_attrs={
        "caltech": ["CaltechDataset"],
        "camvid": ["CamVidDataset"],
        "cityscapes": ["CityscapesDataset"],
        "folder": ["FolderDataset"],
        "pennfudan": ["PennFudanDataset"],
        "sampler": ["IntervalSwitchSampler"],
        "sources": ["MultiSourceDataset"],
    },
)
