"""Several named datasets behind one data loader."""

from typing import Any, NamedTuple

from mmengine.dataset import pseudo_collate
from torch.utils.data import Dataset

from mmxconn.datasets.seeding import seed_generators
from mmxconn.errors import InputError
from mmxconn.registry import DATASETS, build_in_own_scope


class Draw(NamedTuple):
    """One frame to load, and the seed of its augmentation."""

    source: str
    frame: int
    seed: int


@DATASETS.register_module()
class MultiSourceDataset(Dataset):
    """Indexed by the `Draw`s that `IntervalSwitchSampler` yields."""

    def __init__(self, *, datasets: dict[str, Any]) -> None:
        self.datasets = {
            name: build_in_own_scope(DATASETS, dataset) if isinstance(dataset, dict) else dataset
            for name, dataset in datasets.items()
        }
        self.metainfo = {name: dataset.metainfo for name, dataset in self.datasets.items()}

    def __len__(self) -> int:
        return sum(map(len, self.datasets.values()))

    def __getitem__(self, draw: Draw) -> tuple[str, list[dict] | InputError]:
        seed_generators(draw.seed)
        try:
            samples = self.datasets[draw.source][draw.frame]
        except InputError as error:
            # Raised in a worker, it would arrive wrapped in the text of a traceback.
            return draw.source, error
        return draw.source, samples if isinstance(samples, list) else [samples]


def collate_by_source(frames: list[tuple[str, Any]]) -> dict[str, dict] | InputError:
    """One batch for each source that an iteration draws from."""
    samples: dict[str, list[dict]] = {}
    for source, loaded in frames:
        if isinstance(loaded, InputError):
            return loaded
        samples.setdefault(source, []).extend(loaded)
    return {source: pseudo_collate(batch) for source, batch in samples.items()}
