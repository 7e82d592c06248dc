"""Runs two streams side by side. Sharing, stitching and no connection are settings of it."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import torch
from mmengine.model import BaseModule, ModuleDict
from torch import Tensor, nn

from mmxconn.errors import InputError
from mmxconn.models.backbones.bands import needs_bands, run_in_bands
from mmxconn.models.backbones.protocol import MapShape
from mmxconn.models.backbones.stream import Block, Stream
from mmxconn.registry import MODELS, build_in_own_scope

TASKS = ("det", "seg")
_OTHER = {"det": "seg", "seg": "det"}

# For each stream, its own maps at the current resolution, from before any connection's update.
History = dict[str, list[Tensor]]


@MODELS.register_module()
class TwoStreams(BaseModule):
    """A detection stream and a segmentation stream over the same image.

    Args:
        det, seg: The streams, or their configs. With one None, this is a single-task backbone.
        connect: Names of the blocks after which each stream reads the other's map. By default
            all that the streams have in common at the same stride, and don't share.
        connected_stages: Of those, keep only the ones in this many first stages.
        connection: Config of the layer that reads.
        connect_into: The streams that receive; name one for one-way connections.
        dense: A connection also reads the other stream's earlier maps of the same resolution.
        shared_blocks, shared_stages: This many first blocks, or stages, are one set of weights,
            computed once.
        shared_from: The stream whose weights those are.
    """

    def __init__(
        self,
        *,
        det: Stream | dict | None,
        seg: Stream | dict | None,
        connect: Sequence[str] | None = None,
        connected_stages: int | None = None,
        connection: dict | None = None,
        connect_into: Sequence[str] = TASKS,
        dense: bool = False,
        shared_blocks: int = 0,
        shared_stages: int = 0,
        shared_from: str = "det",
    ) -> None:
        super().__init__()
        if unknown := {*connect_into, shared_from} - set(TASKS):
            raise InputError(f"connect_into and shared_from take {TASKS}, got {sorted(unknown)}")
        if shared_blocks and shared_stages:
            raise InputError("the backbone has shared_blocks and shared_stages; expected one")
        self._streams: dict[str, Stream] = {
            task: build_in_own_scope(MODELS, stream) if isinstance(stream, dict) else stream
            for task, stream in zip(TASKS, (det, seg), strict=True)
            if stream is not None
        }
        if not self._streams:
            raise InputError("the backbone needs a `det` stream, a `seg` stream or both")
        self.streams = ModuleDict(self._streams)  # torch's would not pass `init_weights` on
        self.connections = nn.ModuleDict()
        self._connected: dict[tuple[str, int], str] = {}
        self.dense = dense
        self.shared_blocks, self.shared_from = 0, shared_from
        if len(self._streams) < len(TASKS):
            return
        self._share(shared_blocks or self._streams[shared_from].blocks_in_stages(shared_stages))
        for name in self._blocks_to_connect(connect, connected_stages):
            for task in connect_into:
                self._connect(task, name, {"type": "CrossConnection", **(connection or {})})

    @property
    def map_shapes(self) -> dict[str, list[MapShape]]:
        return {task: stream.out_shapes() for task, stream in self._streams.items()}

    def _share(self, count: int) -> None:
        owner, borrower = self._streams[self.shared_from], self._streams[_OTHER[self.shared_from]]
        if not 0 <= count <= (limit := min(len(owner.blocks), len(borrower.blocks))):
            raise InputError(f"cannot share {count} blocks: a stream has only {limit}")
        for own, other in zip(owner.blocks[:count], borrower.blocks, strict=False):
            if own != other:
                raise InputError(
                    f"cannot share {count} blocks: the streams differ at {own.name}, in its "
                    "width, stride, dilation or layers"
                )
        borrower.drop_blocks(count)
        self.shared_blocks = count

    def _blocks_to_connect(self, names: Sequence[str] | None, stages: int | None) -> list[str]:
        det, seg = self._streams.values()
        if names is None:
            pairs = list(zip(det.blocks, seg.blocks, strict=False))[self.shared_blocks :]
            names = [a.name for a, b in pairs if (a.name, a.stride) == (b.name, b.stride)]
            if pairs and not names and not self.shared_blocks:
                raise InputError(
                    "the streams have no block of the same name, place and stride to connect; "
                    "set connect=[] to run them apart"
                )
        end = len(det.blocks) if stages is None else det.blocks_in_stages(stages)
        return [name for name in names if det.index_of(name) < end]

    def _connect(self, task: str, name: str, connection: dict) -> None:
        receiver, sender = self._streams[task], self._streams[_OTHER[task]]
        index = receiver.index_of(name)
        if sender.index_of(name) != index:
            raise InputError(f"cannot connect {name}: the streams differ in the blocks before it")
        own, other = receiver.blocks[index], sender.blocks[index]
        if own.stride != other.stride:
            raise InputError(
                f"cannot connect {name}: its stride is {own.stride} in the {task} stream "
                f"and {other.stride} in the other"
            )
        if index < self.shared_blocks:
            raise InputError(f"cannot connect {name}: it is one of the shared blocks")
        read = sender.blocks[self.shared_blocks if self.dense else index : index + 1]
        channels = sum(block.channels for block in read if block.stride == other.stride)
        key = f"{name}_into_{task}"
        self.connections[key] = build_in_own_scope(
            MODELS, connection, in_channels=channels, out_channels=own.channels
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
                band_history: History = {}
                for index in range(len(early)):
                    band_maps = self._run_block(index, band_maps, band_history, tasks, depths)
                return band_maps

            maps = run_in_bands(run_early, images, early)
        history: History = {}
        for index in range(first, max(depths.values())):
            maps = self._run_block(index, maps, history, tasks, depths)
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
            if blocks[0].reach is None:
                break
            early.append(blocks[0])
        # Bands hand on only their last maps, and a dense connection would read the ones before.
        ahead = {stream.blocks[len(early)].stride for stream in streams} if self.dense else ()
        return [block for block in early if block.stride not in ahead]

    def _run_block(
        self,
        index: int,
        maps: dict[str, Tensor],
        history: History,
        tasks: Collection[str],
        depths: dict[str, int],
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
        read = self._with_earlier_maps(index, own, history) if self.dense else own
        return {
            task: self._receive(task, index, own[task], read)
            for task in own
            if task in tasks or index + 1 < depths[task]
        }

    def _with_earlier_maps(
        self, index: int, own: dict[str, Tensor], history: History
    ) -> dict[str, Tensor]:
        """Adds `own` to `history`, and joins it for each stream that a connection reads here."""
        for task, latest in own.items():
            blocks = self._streams[task].blocks
            same_stride = index > 0 and blocks[index - 1].stride == blocks[index].stride
            history[task] = [*(history.get(task, []) if same_stride else []), latest]
        senders = [task for task in own if (_OTHER[task], index) in self._connected]
        return {task: torch.cat(history[task], dim=1) for task in senders}

    def _receive(self, task: str, index: int, own: Tensor, read: dict[str, Tensor]) -> Tensor:
        key = self._connected.get((task, index))
        if key is None:
            return own
        received = self.connections[key](read[_OTHER[task]])
        # In place saves a full-size map, but a backward pass needs the ReLU's output as it was.
        return own + received if received.requires_grad else received.add_(own)
