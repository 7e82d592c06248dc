"""Runs two streams side by side. Sharing, stitching and no connection are settings of it."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from mmengine.model import BaseModule, ModuleDict
from torch import Tensor, nn

from mmxconn.errors import InputError
from mmxconn.models.backbones.bands import needs_bands, run_in_bands
from mmxconn.models.backbones.stream import Block, Stream
from mmxconn.registry import MODELS, build_in_own_scope

TASKS = ("det", "seg")
_OTHER = {"det": "seg", "seg": "det"}


class TwoStreams(BaseModule):
    """A detection stream and a segmentation stream over the same image.

    Args:
        det, seg: The streams. With one of them None, this is a single-task backbone.
        connect: Names of the blocks after which each stream reads the other's map.
        connection: Config of the layer that does so.
        connect_into: The streams that receive; name one for one-way connections.
        shared_blocks: This many first blocks are one set of weights, computed once.
        shared_from: The stream whose weights those are.
    """

    def __init__(
        self,
        *,
        det: Stream | None,
        seg: Stream | None,
        connect: Sequence[str],
        connection: dict | None = None,
        connect_into: Sequence[str] = TASKS,
        shared_blocks: int = 0,
        shared_from: str = "det",
    ) -> None:
        super().__init__()
        if unknown := {*connect_into, shared_from} - set(TASKS):
            raise InputError(f"connect_into and shared_from take {TASKS}, got {sorted(unknown)}")
        self._streams = {task: s for task, s in zip(TASKS, (det, seg), strict=True) if s}
        if not self._streams:
            raise InputError("the backbone needs a `det` stream, a `seg` stream or both")
        self.streams = ModuleDict(self._streams)  # torch's would not pass `init_weights` on
        self.connections = nn.ModuleDict()
        self._connected: dict[tuple[str, int], str] = {}
        self.shared_blocks, self.shared_from = 0, shared_from
        if det and seg:
            self._share(shared_blocks)
            for name in connect:
                for task in connect_into:
                    self._connect(task, name, connection or dict(type="CrossConnection"))

    def _share(self, count: int) -> None:
        owner, borrower = self._streams[self.shared_from], self._streams[_OTHER[self.shared_from]]
        if not 0 <= count <= len(owner.blocks) or owner.blocks[:count] != borrower.blocks[:count]:
            raise InputError(f"shared_blocks is {count}, but the streams differ within that many")
        borrower.drop_blocks(count)
        self.shared_blocks = count

    def _connect(self, task: str, name: str, connection: dict) -> None:
        receiver, sender = self._streams[task], self._streams[_OTHER[task]]
        index = receiver.index_of(name)
        own, other = receiver.blocks[index], sender.blocks[sender.index_of(name)]
        if own.stride != other.stride:
            raise InputError(
                f"cannot connect {name}: its stride is {own.stride} in the {task} stream "
                f"and {other.stride} in the other"
            )
        if index < self.shared_blocks:
            raise InputError(f"cannot connect {name}: it is one of the shared blocks")
        key = f"{name}_into_{task}"
        self.connections[key] = build_in_own_scope(
            MODELS, connection, in_channels=other.channels, out_channels=own.channels
        )
        self._connected[task, index] = key

    def _depths(self, tasks: Collection[str]) -> dict[str, int]:
        """How many blocks of each stream the outputs of `tasks` depend on."""
        depths = {
            task: len(stream.blocks) if task in tasks else 0
            for task, stream in self._streams.items()
        }
        for receiver, index in self._connected:
            if receiver in tasks:
                depths[_OTHER[receiver]] = max(depths[_OTHER[receiver]], index + 1)
        return depths

    def forward(
        self, images: Tensor, tasks: Collection[str] | None = None
    ) -> dict[str, tuple[Tensor, ...]]:
        """Return the output maps of each of `tasks`, running only the layers that they need."""
        tasks = tasks or tuple(self._streams)
        depths = self._depths(tasks)
        maps = dict.fromkeys(self._streams, images)
        outputs = defaultdict(list)
        first = 0
        if needs_bands(images) and (early := self._early_blocks(depths)):
            first = len(early)

            def run_early(band: Tensor) -> dict[str, Tensor]:
                band_maps = dict.fromkeys(self._streams, band)
                for index in range(len(early)):
                    band_maps = self._run_block(index, band_maps, tasks, depths)
                return band_maps

            maps = run_in_bands(run_early, images, early)
        for index in range(first, max(depths.values())):
            maps = self._run_block(index, maps, tasks, depths)
            for task in tasks:
                if index in self._streams[task].out_indices:
                    outputs[task].append(maps[task])
        return {task: tuple(outputs[task]) for task in tasks}

    def _early_blocks(self, depths: dict[str, int]) -> list[Block]:
        """The first blocks, whose maps are the largest, as far as the streams' geometry agrees."""
        streams = [stream for task, stream in self._streams.items() if depths[task]]
        early = []
        for blocks in zip(*(s.blocks[: s.out_indices[0]] for s in streams), strict=False):
            if len({(block.stride, block.reach) for block in blocks}) > 1 or blocks[0].stride > 2:
                break
            early.append(blocks[0])
        return early

    def _run_block(
        self, index: int, maps: dict[str, Tensor], tasks: Collection[str], depths: dict[str, int]
    ) -> dict[str, Tensor]:
        """Empties `maps`, so that each is freed as soon as it has been read."""
        if index < self.shared_blocks:
            owner = self._streams[self.shared_from]
            return dict.fromkeys(maps, owner.run_block(index, maps[self.shared_from]))
        # Both connections read these maps, from before either update.
        own = {
            task: stream.run_block(index, maps.pop(task))
            for task, stream in self._streams.items()
            if index < depths[task]
        }
        return {
            task: self._receive(task, index, own)
            for task in own
            if task in tasks or index + 1 < depths[task]
        }

    def _receive(self, task: str, index: int, own: dict[str, Tensor]) -> Tensor:
        key = self._connected.get((task, index))
        if key is None:
            return own[task]
        received = self.connections[key](own[_OTHER[task]])
        # In place saves a full-size map, but a backward pass needs the ReLU's output as it was.
        return own[task] + received if received.requires_grad else received.add_(own[task])
