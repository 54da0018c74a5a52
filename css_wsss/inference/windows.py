"""The one sliding-window routine, behind validation, pseudo-masks, images and slides.

An image is handled in blocks, in raster order. What a block's windows add beyond its right and lower edges is
carried to its neighbours, so no window runs twice, no seam shows, and memory does not grow with the area.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from css_wsss.threads import batched, thread_map

BLOCK = 1024
OVERLAP = 0.2
BATCH_PIXELS = {"cpu": 4 * 224**2, "cuda": 64 * 224**2}

Box = tuple[int, int, int, int]  # top, left, bottom, right
Network = Callable[[Tensor], Tensor]  # uint8 windows (B, 3, W, W) to maps (B, K, h, w) of any stride


class Source(Protocol):
    """Pixels at the working scale."""

    height: int
    width: int

    def read(self, box: Box) -> tuple[np.ndarray | None, np.ndarray | None]:
        """The RGB pixels (None if none is wanted), and which of them are wanted (None if all are)."""


class ArraySource:
    def __init__(self, pixels: np.ndarray, tag: object = None) -> None:
        self.pixels, self.tag = pixels, tag
        self.height, self.width = pixels.shape[:2]

    def read(self, box: Box) -> tuple[np.ndarray, None]:
        top, left, bottom, right = box
        return self.pixels[top:bottom, left:right], None


@dataclass
class Block:
    """A finished part of a source. `maps` is None where nothing was wanted."""

    source: Source
    box: Box
    maps: Tensor | None
    wanted: np.ndarray | None


@dataclass(frozen=True)
class _Span:
    """One block along one axis: it owns [start, stop), and its windows reach to `end`."""

    start: int
    stop: int
    end: int
    windows: list[tuple[int, Tensor]]  # each one's offset in the block, and its blending weights


@dataclass
class _Job:
    source: Source
    rows: _Span
    columns: _Span
    wanted: np.ndarray | None = None
    places: list[tuple[int, Tensor, int, Tensor]] = field(default_factory=list)
    windows: list[np.ndarray] = field(default_factory=list)


def window_starts(length: int, window: int, overlap: float) -> list[int]:
    """The fewest evenly spaced windows that share at least `overlap` of their side."""
    slack = max(length - window, 0)
    count = 1 + math.ceil(slack / max(1, int(window * (1 - overlap))))
    return np.linspace(0, slack, count).round().astype(int).tolist()


@lru_cache(maxsize=64)
def _spans(length: int, window: int, overlap: float, block: int, device: torch.device) -> list[_Span]:
    starts, side = window_starts(length, window, overlap), min(window, length)
    # A window knows least at its edges. Weights sum to 1 along each axis, and so over the plane.
    bell = torch.sin(torch.pi * (torch.arange(side) + 0.5) / side) ** 2
    total = torch.zeros(length)
    for start in starts:
        total[start : start + side] += bell
    by_block = defaultdict(list)
    for start in starts:
        by_block[start // block].append((start % block, (bell / total[start : start + side]).to(device)))
    spans = []
    for index, start in enumerate(range(0, length, block)):
        stop = min(start + block, length)
        end = max([stop, *(start + offset + side for offset, _ in by_block[index])])
        spans.append(_Span(start, stop, end, by_block[index]))
    return spans


def _cut(job: _Job, window: int) -> _Job:
    pixels, job.wanted = job.source.read((job.rows.start, job.columns.start, job.rows.end, job.columns.end))
    for y, row_weights in job.rows.windows:
        for x, column_weights in job.columns.windows:
            area = np.s_[y : y + window, x : x + window]
            if pixels is not None and (job.wanted is None or job.wanted[area].any()):
                part = pixels[area]
                missing = (0, window - part.shape[0]), (0, window - part.shape[1]), (0, 0)
                job.windows.append(part if part.shape[:2] == (window, window) else np.pad(part, missing, "reflect"))
                job.places.append((y, row_weights, x, column_weights))
    return job


def batch_size(window: int, device: torch.device) -> int:
    return max(1, BATCH_PIXELS[device.type] // window**2)


@torch.no_grad()
def sweep(
    network: Network,
    sources: Iterable[Source],
    window: int,
    device: torch.device,
    *,
    overlap: float = OVERLAP,
    block: int = BLOCK,
) -> Generator[Block, None, None]:
    """Blended maps for each source in turn, block by block. Reading runs ahead on a thread."""
    batch = batch_size(window, device)
    jobs = (
        _Job(source, rows, columns)
        for source in sources
        for rows in _spans(source.height, window, overlap, block, device)
        for columns in _spans(source.width, window, overlap, block, device)
    )
    joiner = _Joiner()
    # Closed here, so that no read is still under way when the caller closes its source.
    with closing(thread_map(lambda job: _cut(job, window), jobs, threads=1)) as ready:
        for group in batched(ready, batch, lambda job: max(1, len(job.windows))):  # small images share a batch
            outputs = _run(network, [pixels for job in group for pixels in job.windows], batch, device)
            for job in group:
                yield joiner.finish(job, outputs)


class _Joiner:
    """Sums each block's windows, with what the blocks to its left and above it have carried over."""

    def __init__(self) -> None:
        self.beside: Tensor | None = None
        self.below: dict[int, Tensor] = {}

    def finish(self, job: _Job, outputs: Iterator[Tensor]) -> Block:
        rows, columns = job.rows, job.columns
        canvas = _Canvas(rows.end - rows.start, columns.end - columns.start)
        for y, row_weights, x, column_weights in job.places:
            maps = next(outputs)[:, : len(row_weights), : len(column_weights)]
            canvas.add(maps * torch.outer(row_weights, column_weights), y, x)
        canvas.add(self.beside)
        canvas.add(self.below.pop(columns.start, None))
        height, width = rows.stop - rows.start, columns.stop - columns.start
        self.beside = canvas.part(np.s_[:, :, width:])
        if (carried := canvas.part(np.s_[:, height:, :width])) is not None:
            self.below[columns.start] = carried.clone()
        box = (rows.start, columns.start, rows.stop, columns.stop)
        wanted = None if job.wanted is None else job.wanted[:height, :width]
        return Block(job.source, box, canvas.part(np.s_[:, :height, :width]), wanted)


def _run(network: Network, windows: list[np.ndarray], batch: int, device: torch.device) -> Iterator[Tensor]:
    for part in batched(windows, batch):
        images = torch.from_numpy(np.stack(part)).to(device).permute(0, 3, 1, 2)
        yield from F.interpolate(network(images).float().contiguous(), images.shape[2:], mode="bilinear")


class _Canvas:
    """A sum of maps that takes no memory until something is added."""

    def __init__(self, height: int, width: int) -> None:
        self.shape = height, width
        self.sum: Tensor | None = None

    def add(self, maps: Tensor | None, y: int = 0, x: int = 0) -> None:
        if maps is not None:
            if self.sum is None:
                self.sum = maps.new_zeros(len(maps), *self.shape)
            self.sum[:, y : y + maps.shape[1], x : x + maps.shape[2]] += maps

    def part(self, area: tuple[slice, ...]) -> Tensor | None:
        return self.sum[area] if self.sum is not None and self.sum[area].numel() else None


def whole_maps(blocks: Iterable[Block]) -> Iterator[tuple[Source, Tensor]]:
    """Join the blocks of each source, for sources that fit in memory."""
    canvas = _Canvas(0, 0)
    for block in blocks:
        top, left, bottom, right = block.box
        if top == left == 0:
            canvas = _Canvas(block.source.height, block.source.width)
        canvas.add(block.maps, top, left)
        if (bottom, right) == canvas.shape:
            assert canvas.sum is not None
            yield block.source, canvas.sum
