"""One slide in; its label map, polygons, thumbnail and areas out."""

import json
import math
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np
import shapely

from css_wsss.data.masks import value_counts
from css_wsss.data.spec import IGNORED, DatasetSpec
from css_wsss.errors import UserError
from css_wsss.inference.segmenter import Segmenter, top_class
from css_wsss.inference.windows import BLOCK, Block
from css_wsss.progress import progress
from css_wsss.slides.annotations import read_annotations
from css_wsss.slides.polygons import polygon_writer
from css_wsss.slides.pyramid import PyramidWriter
from css_wsss.slides.reader import ScaledSlide, open_slide
from css_wsss.slides.source import SlideSource
from css_wsss.slides.thumbnail import HATCH, Thumbnail
from css_wsss.threads import thread_map

LABELS, POLYGONS, UNCERTAIN = ".ome.tif", ".geojson", ".uncertain.geojson"
THUMBNAIL, CONFIDENCE = ".thumbnail.jpg", ".confidence.ome.tif"
MIN_CONFIDENCE = 0.5
UNCERTAIN_STEP = 4  # the network's stride; tracing its speckle any finer costs more than all other output


def segment_slide(
    segmenter: Segmenter,
    path: Path,
    out: Path,
    name: str | None = None,
    *,
    mpp: float | None = None,
    roi: Path | None = None,
    confidence: bool = False,
) -> dict[str, Any]:
    """Write the slide's files into `out`, and return its row of summary.csv."""
    out.mkdir(parents=True, exist_ok=True)
    with open_slide(path, mpp) as slide, ExitStack() as files:
        scaled = ScaledSlide(slide, *(segmenter.scale_for(length) for length in slide.mpp or (None, None)))
        if slide.mpp is None and (assumed := segmenter.card.dataset.mpp):
            slide.mpp = assumed, assumed
        region = _read_roi(roi, (slide.height, slide.width)) if roi else None
        outputs = _Outputs(scaled, segmenter.card.dataset, out / (name or path.stem), files, confidence)
        blocks = files.enter_context(closing(segmenter.sweep([SlideSource(scaled, region, outputs.thumbnail)])))
        total = math.ceil(scaled.height / BLOCK) * math.ceil(scaled.width / BLOCK)
        # One writer thread: blocks stay in order, and the network does not wait for them.
        written = files.enter_context(closing(thread_map(outputs.add, blocks, threads=1)))
        for _ in progress(written, path.name, total=total, unit="block"):
            pass
        return outputs.finish()


def _read_roi(path: Path, size: tuple[int, int]) -> shapely.Geometry:
    annotations, _ = read_annotations(path, size)
    if not annotations:
        raise UserError(f"{path} marks no area. Draw the regions in QuPath and export them as GeoJSON.")
    return shapely.union_all([annotation.area for annotation in annotations])


class _Outputs:
    def __init__(self, slide: ScaledSlide, spec: DatasetSpec, base: Path, files: ExitStack, confidence: bool) -> None:
        self.slide, self.spec, self.base = slide, spec, base
        size = slide.height, slide.width

        def pyramid(fill: int) -> PyramidWriter:
            # Beside the results, because the system's temporary folder may be in memory.
            return PyramidWriter(*size, fill, files.enter_context(TemporaryFile(dir=base.parent)))

        self.labels = pyramid(IGNORED)
        self.confidence = pyramid(0) if confidence else None
        classes = list(zip(spec.classes, spec.palette, strict=True))
        self.add_polygons = files.enter_context(polygon_writer(self._path(POLYGONS), classes, slide.pitch))
        coarse = slide.pitch[0] * UNCERTAIN_STEP, slide.pitch[1] * UNCERTAIN_STEP
        self.add_uncertain = files.enter_context(polygon_writer(self._path(UNCERTAIN), [("Uncertain", HATCH)], coarse))
        self.thumbnail = Thumbnail(*size)
        self.pixels = np.zeros(len(classes), int)
        self.uncertain_pixels = 0

    def _path(self, suffix: str) -> Path:
        return self.base.with_name(self.base.name + suffix)

    def add(self, block: Block) -> None:
        if block.maps is None or block.wanted is None or not block.wanted.any():
            return
        classes, (top, left, _, _) = len(self.pixels), block.box
        logits, novelty = block.maps[:classes], block.maps[classes:]
        labels = np.where(block.wanted, top_class(logits).cpu().numpy(), np.uint8(IGNORED))
        confidence = logits.softmax(0).amax(0)
        uncertain = ((confidence < MIN_CONFIDENCE) | (novelty > 1).any(0)).cpu().numpy() & block.wanted
        self.pixels += value_counts(labels)[:classes]
        self.uncertain_pixels += int(np.count_nonzero(uncertain))
        self.labels.add(top, left, labels)
        self.add_polygons(top, left, labels)
        certain = ~uncertain[::UNCERTAIN_STEP, ::UNCERTAIN_STEP]
        self.add_uncertain(top // UNCERTAIN_STEP, left // UNCERTAIN_STEP, certain.view(np.uint8))
        self.thumbnail.add_labels(block.box, labels, uncertain)
        if self.confidence:
            self.confidence.add(top, left, (255 * confidence).round().byte().cpu().numpy() * block.wanted)

    def finish(self) -> dict[str, Any]:
        mpp = self.slide.mpp
        legend = json.dumps(dict(enumerate(self.spec.classes)) | {IGNORED: "no class"})
        self.labels.save(self._path(LABELS), mpp, legend)
        if self.confidence:
            self.confidence.save(self._path(CONFIDENCE), mpp, "255 times the probability of the chosen class")
        else:
            self._path(CONFIDENCE).unlink(missing_ok=True)  # it would describe an earlier label map
        self.thumbnail.save(self._path(THUMBNAIL), self.spec)
        return dict(self._areas(mpp and mpp[0] * mpp[1] / 1e6))

    def _areas(self, pixel_mm2: float | None) -> Iterator[tuple[str, float | None]]:
        tissue = int(self.pixels.sum())
        yield "mpp", self.slide.slide.mpp and round(self.slide.slide.mpp[1], 5)
        yield "total_tissue_mm2", pixel_mm2 and round(tissue * pixel_mm2, 6)
        counts = [
            *zip(self.spec.classes, self.pixels.tolist(), strict=True),
            ("total_uncertain", self.uncertain_pixels),
        ]
        for name, count in counts:
            yield f"{name}_mm2", pixel_mm2 and round(count * pixel_mm2, 6)
            yield f"{name}_share", round(count / tissue, 6) if tissue else None
