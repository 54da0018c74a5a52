"""`predict`, on patches and on slides."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from monai.inferers import sliding_window_inference
from torch.nn import functional as F

from benchmarks import processes
from benchmarks.processes import Cost
from benchmarks.speed.generated import settings_for, untrained_segmenter, write_slide
from benchmarks.speed.timing import Bench, Row, measure, race
from css_wsss.data.synthetic import draw_tissue
from css_wsss.inference.saved_model import load_model
from css_wsss.inference.segmenter import Segmenter
from css_wsss.inference.windows import OVERLAP, batch_size, window_starts
from css_wsss.slides.reader import ScaledSlide, open_slide
from css_wsss.slides.segment import segment_slide


@torch.no_grad()
def _eager_patches(segmenter: Segmenter, patches: list[np.ndarray]) -> None:
    for batch in torch.from_numpy(np.stack(patches)).split(batch_size(224, segmenter.device)):
        logits = segmenter.network(batch.to(segmenter.device).permute(0, 3, 1, 2).contiguous())
        F.interpolate(logits, 224, mode="bilinear").argmax(1).cpu()


def _our_patches(segmenter: Segmenter, patches: list[np.ndarray]) -> None:
    for _, mask in segmenter.masks(enumerate(patches)):
        mask.cpu()


def patches(bench: Bench) -> Iterator[Row]:
    """Against the `paper` network in eager float32, on the same area."""
    paper = untrained_segmenter(settings_for("paper"), "stage2", 1, 224, bench.device)
    lite = load_model(bench.model, str(bench.device))
    if bench.large:
        paper.compile()  # the baseline calls the network itself, which stays eager
    image = draw_tissue(np.random.default_rng(0), 224, 224)[0]
    for count in (64, 1024) if bench.large else (4, 16):
        baseline = partial(_eager_patches, paper, [image] * count)
        for name, ours in {"lite": lite, **({"paper": paper} if bench.large else {})}.items():
            what = f"`predict`, `{name}` against eager `paper`"
            yield race(
                what, f"{count} patches", baseline, partial(_our_patches, ours, [image] * count), bench, rounds=2
            )


@torch.no_grad()
def _monai_slide(segmenter: Segmenter, path: Path) -> None:
    """Reads the slide whole at the working scale, and writes nothing."""
    with open_slide(path) as slide:
        scaled = ScaledSlide(slide, *map(segmenter.scale_for, slide.mpp or ()))
        pixels = torch.tensor(scaled.pixels((0, 0, scaled.height, scaled.width)))
    window = segmenter.card.window
    sliding_window_inference(
        pixels.to(segmenter.device).permute(2, 0, 1)[None].float(),
        (window, window),
        batch_size(window, segmenter.device),
        lambda windows: F.interpolate(segmenter.network(windows), window, mode="bilinear"),
        overlap=OVERLAP,
        mode="gaussian",
    ).argmax(1).cpu()


def slides(bench: Bench) -> Iterator[Row]:
    eager = load_model(bench.model, str(bench.device))
    ours = load_model(bench.model, str(bench.device)).for_slides()
    eager.views = ours.views = 1
    mpp, window = eager.card.dataset.mpp or 1, eager.card.window
    side = round((8192 if bench.large else 2560) / eager.card.scale)
    solid = write_slide(bench.scratch / "solid.tif", side, mpp)
    inputs = {f"{side}² px, all tissue": solid} | ({bench.slide.name: bench.slide} if bench.slide else {})
    rows = []
    for name, path in inputs.items():
        ways = partial(_monai_slide, eager, path), partial(segment_slide, ours, path, bench.scratch / "slides")
        rows.append(race("`predict` against MONAI's sliding window", name, *ways, bench, rounds=1))
    yield from rows

    count = len(window_starts(round(side * eager.card.scale), window, OVERLAP)) ** 2
    windows = torch.randint(256, (count, window, window, 3), dtype=torch.uint8, device=bench.device)
    batches = windows.permute(0, 3, 1, 2).split(batch_size(window, bench.device))
    with torch.no_grad():
        bare = measure(lambda: [ours.window_maps(batch).shape for batch in batches], bench.device)
    yield Row("a slide against its bare network", rows[0].size, bare, rows[0].ours)


def start_up(_: Bench) -> Iterator[Row]:
    def best(*arguments: str) -> Cost:
        return min(processes.python(*arguments) for _ in range(3))

    yield Row(
        "`css-wsss --help` against `import torch`", "", best("-c", "import torch"), best("-m", "css_wsss", "--help")
    )
