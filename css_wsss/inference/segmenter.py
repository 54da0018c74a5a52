"""A network with its card: images in, masks out."""

import os
from collections.abc import Callable, Generator, Iterable, Iterator
from pathlib import Path
from typing import TypeVar, cast

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor
from torch.nn import functional as F

from css_wsss.data.images import read_image, resize, scaled, to_rgb
from css_wsss.errors import UserError
from css_wsss.inference.architecture import Network
from css_wsss.inference.card import Card
from css_wsss.inference.devices import half_precision
from css_wsss.inference.windows import ArraySource, Block, Source, batch_size, sweep, whole_maps
from css_wsss.networks import DualPath
from css_wsss.networks.feature_cache import weights_digest

# Bit 0 mirrors, bit 1 turns upside down, bit 2 transposes. Two views are the paper's; four are the rotations.
ORIENTATIONS = {1: (0,), 2: (0, 1), 4: (0, 3, 5, 6), 8: tuple(range(8))}

Tag = TypeVar("Tag")
ImageLike = np.ndarray | Image.Image | str | os.PathLike[str]


def top_class(logits: Tensor, size: tuple[int, ...] | None = None) -> Tensor:
    """The uint8 argmax of (C, h, w) maps enlarged to `size`; class by class, which is quicker and smaller."""
    size = tuple(size or logits.shape[1:])

    def enlarged(index: int) -> Tensor:
        plane = logits[index]
        return plane if plane.shape == size else F.interpolate(plane[None, None], size, mode="bilinear")[0, 0]

    best = enlarged(0)
    classes = torch.zeros(size, dtype=torch.uint8, device=logits.device)
    for index in range(1, len(logits)):
        scores = enlarged(index)
        torch.maximum(classes, (scores > best).view(torch.uint8).mul_(index), out=classes)
        best = torch.maximum(best, scores)
    return classes


class Segmenter:
    """What `css_wsss.load` returns. `network` is an ordinary `nn.Module`."""

    def __init__(self, network: Network, card: Card, views: int | None = None) -> None:
        self.network, self.card = network, card
        self.views = views or card.views
        self.int8_graph: Path | None = None
        self.engine: Callable[[Tensor], Tensor] = self._eager

    @property
    def classes(self) -> tuple[str, ...]:
        return self.card.dataset.classes

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    def for_slides(self) -> "Segmenter":
        """The same model on its int8 graph, if it has one and is on a CPU."""
        if self.int8_graph is None or self.device.type != "cpu":
            return self
        from css_wsss.inference.int8 import Int8Engine

        twin = Segmenter(self.network, self.card, self.views)
        twin.engine = Int8Engine.open(self.int8_graph, weights_digest(self.network))
        return twin

    def compile(self) -> None:
        """Run full batches through `torch.compile`, with CUDA graphs on a GPU. The first one is slow."""
        mode = "reduce-overhead" if self.device.type == "cuda" else None
        compiled = torch.compile(self._eager, dynamic=False, mode=mode)
        full = batch_size(self.card.window, self.device)

        def engine(windows: Tensor) -> Tensor:
            if len(windows) < full:  # each further size would be compiled anew
                return self._eager(windows)
            # Cloned, because a CUDA graph's next replay overwrites its output.
            return compiled(windows.contiguous(memory_format=torch.channels_last)).clone()

        self.engine = engine

    def predict(self, image: ImageLike, mpp: float | None = None) -> np.ndarray:
        """Class indices (H, W) as uint8, for a file, a Pillow image or an RGB array of any size.

        `mpp` is the image's µm per pixel. Without it, the image is taken to be like the training patches.
        """
        pixels = _as_pixels(image)
        return next(self.masks([(None, pixels)], mpp))[1].cpu().numpy()

    def probabilities(self, image: ImageLike, mpp: float | None = None) -> np.ndarray:
        """Each class's probability, (C, H, W) as float32."""
        pixels = _as_pixels(image)
        _, logits = next(self.logits([(None, pixels)], mpp))
        return F.interpolate(logits[None], pixels.shape[:2], mode="bilinear")[0].softmax(0).cpu().numpy()

    def masks(self, images: Iterable[tuple[Tag, np.ndarray]], mpp: float | None = None) -> Iterator[tuple[Tag, Tensor]]:
        """A mask for each tagged image, in order, with small images sharing batches."""
        sized = (((tag, pixels.shape[:2]), pixels) for tag, pixels in images)
        for (tag, size), logits in self.logits(sized, mpp):
            yield tag, top_class(logits, size)

    def logits(
        self, images: Iterable[tuple[Tag, np.ndarray]], mpp: float | None = None
    ) -> Iterator[tuple[Tag, Tensor]]:
        """Like `masks`, but (C, h, w) logits at the working scale."""
        scale = self.scale_for(mpp)
        sources = (
            ArraySource(resize(pixels, *(scaled(length, scale) for length in pixels.shape[:2])), tag)
            for tag, pixels in images
        )
        for source, maps in whole_maps(self.sweep(sources)):
            yield cast(Tag, cast(ArraySource, source).tag), maps[: len(self.classes)]

    def sweep(self, sources: Iterable[Source]) -> Generator[Block, None, None]:
        """Blocks of logits, with novelty as a last channel in stage 2."""
        return sweep(self.window_maps, sources, self.card.window, self.device)

    def scale_for(self, mpp: float | None) -> float:
        """Working pixels per pixel of an image with that resolution."""
        if mpp is None:
            return self.card.scale
        if self.card.dataset.mpp is None:
            raise UserError("The resolution of this model's training patches is unknown. Give it with --model-mpp.")
        if not 0.01 <= mpp <= 50:
            raise UserError(f"{mpp:g} µm per pixel is no microscope's resolution. Give the right one with --mpp.")
        return self.card.scale * mpp / self.card.dataset.mpp

    def window_maps(self, windows: Tensor) -> Tensor:
        """The network's output, averaged over flips and rotations."""
        if self.views == 1:
            return self.engine(windows)
        views = []
        for orientation in ORIENTATIONS[self.views]:
            flips = [axis for bit, axis in ((1, 3), (2, 2)) if orientation & bit]
            axes = (0, 1, 3, 2) if orientation & 4 else (0, 1, 2, 3)
            views.append(self.engine(windows.flip(flips).permute(axes)).permute(axes).flip(flips))
        return torch.stack(views).mean(0)

    def _eager(self, windows: Tensor) -> Tensor:
        dtype = half_precision(windows.device)
        with torch.autocast(windows.device.type, dtype, enabled=dtype is not None):
            network = self.network
            return (network.with_novelty(windows) if isinstance(network, DualPath) else network(windows)).float()


def _as_pixels(image: ImageLike) -> np.ndarray:
    if isinstance(image, str | os.PathLike):
        return read_image(Path(image))
    if isinstance(image, Image.Image):
        return to_rgb(ImageOps.exif_transpose(image))
    pixels = np.asarray(image)
    if pixels.dtype != np.uint8 or pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,), (4,)) or not pixels.size:
        raise UserError(
            f"The image is {pixels.dtype} of shape {pixels.shape}. Give RGB as uint8 of shape (height, width, 3)."
        )
    return pixels if pixels.shape[2:] == (3,) else to_rgb(Image.fromarray(pixels))
