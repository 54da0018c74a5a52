"""`predict` over images and slides: resumable, shareable, and not stopped by one bad file."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import Image

from css_wsss.data.images import read_image
from css_wsss.data.masks import write_mask
from css_wsss.errors import UserError
from css_wsss.inference.segmenter import Segmenter
from css_wsss.networks.feature_cache import weights_digest
from css_wsss.progress import progress, say
from css_wsss.slides import segment
from css_wsss.slides.annotations import find_annotations
from css_wsss.slides.ledger import Ledger
from css_wsss.slides.reader import find_inputs, is_slide, open_slide
from css_wsss.threads import batched, thread_map

MASK = ".png"
SLIDE_FILES = (segment.LABELS, segment.POLYGONS, segment.UNCERTAIN, segment.THUMBNAIL)
LARGE_SIDE = 4096  # an ordinary image beyond this is handled as a slide
IMAGES_A_TURN = 256
NOTABLE_UNCERTAINTY = 0.2

Named = tuple[Path, str]  # an input, and the name of its results


@dataclass
class Batch:
    segmenter: Segmenter
    out: Path
    mpp: float | None = None
    roi: Path | None = None
    confidence: bool = False
    failures: list[str] = field(default_factory=list, init=False)
    finished_before: int = field(default=0, init=False)

    def predict(self, paths: Sequence[Path]) -> list[str]:
        """Segment what is not finished, and return a message for each input that failed."""
        self.segmenter.scale_for(self.mpp)
        sources = self._sources(paths)
        self.failures = [f"{path} does not exist. Check the path." for path in sources if not path.is_file()]
        self.finished_before = 0
        sources = [path for path in sources if path.is_file()]
        names = self.ledger.claim(sources, (MASK, *SLIDE_FILES, segment.CONFIDENCE))
        images: list[Named] = []
        slides: list[Named] = []
        for path, name in zip(sources, names, strict=True):
            if name != path.stem:
                say(f"The name {path.stem} is taken in {self.out}, so {path} is written as {name}.")
            (slides if self.roi or is_slide(path) or max(_size(path)) > LARGE_SIDE else images).append((path, name))
        self._images(images)
        self._slides(slides)
        if self.finished_before:
            say(f"{self.finished_before} of {len(sources)} inputs were finished already.")
        return self.failures

    def _images(self, images: list[Named]) -> None:
        with progress(None, "Images", total=len(images), unit="image") as bar:
            for chunk in batched(images, IMAGES_A_TURN):
                with self.ledger.turn(chunk[0][1]) as ours:
                    if ours:
                        for _ in thread_map(self._write_image, self.segmenter.masks(self._read(chunk), self.mpp)):
                            bar.update()

    def _slides(self, slides: list[Named]) -> None:
        for path, name in slides:
            with self.ledger.turn(name) as ours:
                if ours:
                    self._slide(path, name, alone=len(slides) == 1)
                else:
                    say(f"Another process is working on {path}.")

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger(self.out)

    @cached_property
    def model(self) -> str:
        return weights_digest(self.segmenter.network)[:12]

    @cached_property
    def _for_slides(self) -> Segmenter:
        return self.segmenter.for_slides()

    def _sources(self, paths: Sequence[Path]) -> list[Path]:
        out = self.out.resolve()
        for path in paths:
            if (path if path.is_dir() else path.parent).resolve() == out:
                raise UserError(f"{self.out} holds the inputs, which results could be mistaken for. Use another --out.")
        inside = [path.resolve() for path in paths if path.resolve().is_relative_to(out)]
        found = {path.resolve(): path for path in find_inputs(paths)}
        # An output folder inside an input folder holds results, not inputs.
        return [
            path
            for real, path in found.items()
            if not real.is_relative_to(out) or any(map(real.is_relative_to, inside))
        ]

    def _signature(self, *files: Path | None) -> str:
        """All that a result depends on. It is made again when any of it changes."""
        stamps = [(stat.st_size, stat.st_mtime_ns) for stat in (file.stat() for file in files if file)]
        segmenter = self.segmenter
        options = segmenter.card.dataset.mpp, segmenter.views, bool(segmenter.int8_graph), self.mpp, self.confidence
        return str((stamps, self.model, segmenter.card.dataset.classes, options))

    def _is_finished(self, name: str, signature: str, suffixes: Sequence[str]) -> bool:
        finished = self.ledger.entry(name).get("signature") == signature
        finished = finished and all((self.out / f"{name}{suffix}").exists() for suffix in suffixes)
        self.finished_before += finished
        return finished

    def _read(self, chunk: list[Named]) -> Iterator[tuple[Named, np.ndarray]]:
        def read(item: Named) -> np.ndarray | None:
            try:
                return read_image(item[0])
            except UserError as error:
                self.failures.append(str(error))
                return None

        todo = [(path, name) for path, name in chunk if not self._is_finished(name, self._signature(path), [MASK])]
        return ((item, pixels) for item, pixels in zip(todo, thread_map(read, todo), strict=True) if pixels is not None)

    def _write_image(self, result: tuple[Named, Any]) -> None:
        (path, name), mask = result
        self.ledger.record(name, path)
        write_mask(self.out / f"{name}{MASK}", mask.cpu().numpy(), self.segmenter.card.dataset)
        self.ledger.record(name, path, signature=self._signature(path))

    def _slide(self, path: Path, name: str, *, alone: bool) -> None:
        try:
            roi = self.roi and find_annotations(path, self.roi, alone=alone)
            signature = self._signature(path, roi)
            if not self._is_finished(name, signature, SLIDE_FILES):
                row = self._segment(path, name, roi)
                self.ledger.record(name, path, signature=signature, row=row | {"model": self.model})
        except UserError as error:
            self.failures.append(str(error) if str(path) in str(error) else f"{path}: {error}")
        self.ledger.write_summary()

    def _segment(self, path: Path, name: str, roi: Path | None) -> dict[str, Any]:
        # Until it is finished, the slide's files may be a mix of old and new; its old row still describes it.
        self.ledger.record(name, path, row=self.ledger.entry(name).get("row"))
        row = segment.segment_slide(
            self._for_slides, path, self.out, name, mpp=self.mpp, roi=roi, confidence=self.confidence
        )
        if not is_slide(path):
            labels = Image.fromarray(tifffile.imread(self.out / f"{name}{segment.LABELS}"))
            with open_slide(path) as image:  # decoded again, because EXIF may turn the header's size
                mask = np.asarray(labels.resize((image.width, image.height), Image.Resampling.NEAREST))
            write_mask(self.out / f"{name}{MASK}", mask, self.segmenter.card.dataset)
        uncertain = row["total_uncertain_share"]
        if uncertain is None:
            say(f"Warning: no stained tissue was found in {path}.")
        elif uncertain > NOTABLE_UNCERTAINTY:
            say(
                f"Warning: {uncertain:.0%} of the tissue in {path} is unlike the training tissue, or is not clearly "
                f"one class. See the hatching in {name}{segment.THUMBNAIL} before you use its areas."
            )
        return row


def _size(path: Path) -> tuple[int, int]:
    """From the header alone. A broken file is reported when it is read."""
    with suppress(OSError, Image.DecompressionBombError), Image.open(path) as image:
        return image.size
    return 0, 0
