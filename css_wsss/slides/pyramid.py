"""A pyramidal OME-TIFF, from blocks that wait compressed on disk so that memory stays flat."""

import math
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import tifffile

from css_wsss.files import atomic
from css_wsss.inference.windows import BLOCK


class PyramidWriter:
    """`spool` is a scratch file. Blocks that are never added hold `fill`."""

    def __init__(self, height: int, width: int, fill: int, spool: IO[bytes]) -> None:
        self.fill, self._spool = fill, spool
        self._shapes = [(height, width)]
        while max(self._shapes[-1]) > BLOCK:
            height, width = math.ceil(height / 2), math.ceil(width / 2)
            self._shapes.append((height, width))
        self._index: dict[tuple[int, int, int], tuple[int, int]] = {}
        self._blank = zlib.compress(bytes([fill]) * BLOCK**2)

    def add(self, top: int, left: int, values: np.ndarray) -> None:
        missing = (0, BLOCK - values.shape[0]), (0, BLOCK - values.shape[1])
        self._put((0, top // BLOCK, left // BLOCK), np.pad(values, missing, constant_values=self.fill))

    def save(self, path: Path, mpp: tuple[float, float] | None, description: str) -> None:
        metadata: dict[str, Any] = {"axes": "YX", "Description": description}
        if mpp:
            metadata |= {"PhysicalSizeY": mpp[0], "PhysicalSizeX": mpp[1]}  # OME's default unit is µm
        with atomic(path) as partial, tifffile.TiffWriter(partial, bigtiff=True, ome=True) as tiff:
            for level, shape in enumerate(self._shapes):
                options: dict[str, Any] = {"subfiletype": 1, "metadata": None}
                if level == 0:
                    options = {"subifds": len(self._shapes) - 1, "metadata": metadata}
                if mpp:
                    per_cm = tuple(1e4 / (length * 2**level) for length in mpp[::-1])
                    options |= {"resolution": per_cm, "resolutionunit": "CENTIMETER"}
                tiff.write(
                    self._tiles(level),
                    shape=shape,
                    dtype=np.uint8,
                    tile=(BLOCK, BLOCK),
                    compression="zlib",
                    **options,
                )

    def _tiles(self, level: int) -> Iterator[bytes]:
        for row, column in np.ndindex(*(math.ceil(length / BLOCK) for length in self._shapes[level])):
            if level:
                self._shrink(level, row, column)
            yield self._get((level, row, column))

    def _shrink(self, level: int, row: int, column: int) -> None:
        """Every other pixel of four finer tiles: an average of class indices would be another class."""
        keys = [[(level - 1, 2 * row + y, 2 * column + x) for x in (0, 1)] for y in (0, 1)]
        if any(key in self._index for pair in keys for key in pair):
            quarters = [[self._decoded(key)[::2, ::2] for key in pair] for pair in keys]
            self._put((level, row, column), np.block(quarters))

    def _put(self, key: tuple[int, int, int], tile: np.ndarray) -> None:
        self._index[key] = self._spool.seek(0, 2), self._spool.write(zlib.compress(tile.tobytes(), 3))

    def _get(self, key: tuple[int, int, int]) -> bytes:
        if key not in self._index:
            return self._blank
        start, length = self._index[key]
        self._spool.seek(start)
        return self._spool.read(length)

    def _decoded(self, key: tuple[int, int, int]) -> np.ndarray:
        return np.frombuffer(zlib.decompress(self._get(key)), np.uint8).reshape(BLOCK, BLOCK)
