"""Rounds a convolution's weights so that their errors cancel on the calibration images.

Each weight's error is made up for by those not yet rounded, as in GPTQ (Frantar et al. 2023).
"""

import numpy as np

from mmxconn.export.layers import Convolution

_DAMPING = 0.01


def rounded(conv: Convolution, steps: np.ndarray, most: int) -> np.ndarray:
    """The weights in whole `steps`, which has one for each output, from -`most` to `most`."""
    groups, outputs, *_ = conv.weight.shape
    size = conv.block_size
    exact = conv.weight / steps.reshape(groups, outputs, 1, 1, 1)
    # (a block of inputs, an input of it, an output)
    exact = (
        exact.reshape(groups, outputs, -1, size).transpose(0, 2, 3, 1).reshape(-1, size, outputs)
    )
    products = conv.products.astype(np.float64)
    energy = np.einsum("bii->b", products)[:, None, None] / size
    factor = np.linalg.cholesky(products + (_DAMPING * energy + 1e-30) * np.eye(size))
    # How much of each later input's error an input can take up.
    shares = (factor / np.einsum("bii->bi", factor)[:, None]).transpose(0, 2, 1).astype(np.float32)
    whole, errors = np.zeros_like(exact), np.zeros_like(exact)
    for n in reversed(range(size)):
        wanted = exact[:, n] + (shares[:, None, n, n + 1 :] @ errors[:, n + 1 :])[:, 0]
        whole[:, n] = wanted.round().clip(-most, most)
        errors[:, n] = exact[:, n] - whole[:, n]
    by_output = whole.reshape(groups, -1, size, outputs).transpose(0, 3, 1, 2)
    return by_output.reshape(-1, *conv.weight.shape[2:]).astype(np.int8)
