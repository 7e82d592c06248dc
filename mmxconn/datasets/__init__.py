"""Datasets, samplers and transforms. Names load on first use, so `formats` needs no torch."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__,
    submod_attrs={
        "public.caltech": ["CaltechDataset"],
        "public.camvid": ["CamVidBoxesDataset", "CamVidDataset"],
        "public.cityscapes": ["CityscapesDataset"],
        "folder.dataset": ["FolderDataset"],
        "public.pennfudan": ["PennFudanDataset", "PennFudanMasksDataset"],
        "sampling.sampler": ["IntervalSwitchSampler"],
        "sampling.sources": ["MultiSourceDataset"],
    },
)
