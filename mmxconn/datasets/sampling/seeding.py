"""Everything random in a step is a function of the seed, the iteration and the rank."""

import random

import numpy as np
import torch


def derive_seed(*keys: int) -> int:
    # The count tells (1, 2) from (1, 2, 0), which SeedSequence would not.
    return int(np.random.SeedSequence([len(keys), *keys]).generate_state(1)[0])


def seed_generators(seed: int, *, gpu: bool = False) -> None:
    """Seed the global generators, which are the ones that upstream's code draws from."""
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)
    if gpu and torch.cuda.is_initialized():
        torch.cuda.manual_seed(seed)
