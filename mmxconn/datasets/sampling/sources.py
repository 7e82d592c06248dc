"""Several named datasets behind one data loader."""

from typing import Any, NamedTuple

from mmengine.dataset import pseudo_collate
from torch.utils.data import Dataset

from mmxconn.datasets.frame_cache import FrameCache
from mmxconn.datasets.sampling.seeding import seed_generators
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

    def share(self, cache: FrameCache) -> None:
        for number, dataset in enumerate(self.datasets.values()):
            dataset.frame_cache, dataset.cache_prefix = cache, f"{number}_"

    def __len__(self) -> int:
        return sum(map(len, self.datasets.values()))

    def __getitem__(self, draw: Draw) -> tuple[str, list]:
        seed_generators(draw.seed)
        samples = ReturningErrors(self.datasets[draw.source])[draw.frame]
        return draw.source, samples if isinstance(samples, list) else [samples]


class ReturningErrors(Dataset):
    """Returns an `InputError` as the sample, for the loop to raise.

    Raised in a loader worker, its message would arrive buried in the text of a traceback.
    """

    def __init__(self, dataset: Any) -> None:
        self.dataset = dataset

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: int) -> Any:
        try:
            return self.dataset[index]
        except InputError as error:
            return error
        except OSError as error:  # such as a video that was deleted during the run
            return InputError(str(error))


def _collate_or_error(samples: list) -> dict | InputError:
    errors = [sample for sample in samples if isinstance(sample, InputError)]
    return errors[0] if errors else pseudo_collate(samples)


def collate_by_source(frames: list[tuple[str, list]]) -> dict[str, dict | InputError]:
    """One batch for each source that an iteration draws from."""
    samples: dict[str, list] = {}
    for source, loaded in frames:
        samples.setdefault(source, []).extend(loaded)
    return {source: _collate_or_error(batch) for source, batch in samples.items()}
