"""How time and memory grow with the data."""

import time
from collections.abc import Iterator

import cv2
import numpy as np

from benchmarks import processes
from benchmarks.speed.generated import TINY, settings_for, write_patches, write_slide
from benchmarks.speed.timing import Bench
from benchmarks.tables import print_table
from css_wsss.data.catalogue import read_catalogue
from css_wsss.data.spec import save_spec
from css_wsss.data.synthetic import SPEC, write_demo_data
from css_wsss.data.training_data import TrainingData
from css_wsss.inference.architecture import untrained
from css_wsss.recipes import resolve
from css_wsss.training.stages import assemble

SAMPLES = 400


def loader(bench: Bench) -> None:
    """One thread, on patches that are not in its cache. Stage 2's masks come from memory."""
    folder = write_patches(bench.scratch / "loader", 2 * SAMPLES, 224)
    catalogue = read_catalogue(folder, SPEC)
    tiny = resolve({"data": ".", "dataset": SPEC.model_dump()}, [TINY])
    mask = np.zeros((224, 224), np.uint8)

    def rate(recipe: str, name: str) -> str:
        settings = settings_for(recipe, **{"windows.repeats": None})
        kept = ("crop", "stain_jitter") if name == "stage2" else ()
        stage = getattr(tiny, name).model_copy(update={key: getattr(settings.stage2, key) for key in kept})
        windows = assemble(
            stage, settings, TrainingData(catalogue, settings.windows), lambda _: mask, untrained
        ).windows
        start = time.perf_counter()
        for number in range(SAMPLES):
            windows[number]
        return f"{SAMPLES / (time.perf_counter() - start):.0f}"

    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    rows = [[recipe, rate(recipe, "stage1"), rate(recipe, "stage2")] for recipe in ("lite", "paper")]
    cv2.setNumThreads(threads)
    print_table("The loader: 224 px patches a second a core", ["recipe", "stage 1", "stage 2"], rows)


def folders(bench: Bench) -> None:
    """Whole commands, with a tiny network on 32 px patches, so that the handling of files is what shows."""

    def rows() -> Iterator[list[object]]:
        for count in (25_000, 250_000):
            data, run = write_patches(bench.scratch / f"folder{count}", count, 32), bench.scratch / f"run{count}"
            save_spec(SPEC, data / "spec.yaml")
            start = "--data", data, "--dataset", data / "spec.yaml", "--config", TINY, "--stage1.max_steps", 40
            lean = "--trainer.cache_gb=0", "--pseudo_masks.views=1", "--stage1.encoder.layers=[0]"
            costs = [
                processes.css_wsss("stage1", "fit", "--run-dir", run, *start, *lean),
                processes.css_wsss("pseudo-masks", "export", "--run-dir", run),
            ]
            yield [f"{count:,}", *(f"{seconds:.0f} s, {peak:.0f} MB" for seconds, peak in costs)]

    print_table("Large folders", ["patches", "`stage1 fit`, 40 steps", "`pseudo-masks export`"], rows())


def slide_memory(bench: Bench) -> None:
    """`predict` with a tiny network, polygons included."""
    data, run = bench.scratch / "tiny-data", bench.scratch / "tiny"
    spec = write_demo_data(data, sources=(3, 1, 0), side=288)
    tiny = "--config", TINY, "--windows.size=224", "--stage2.dino=false"
    processes.css_wsss("run", "--data", data, "--dataset", spec, "--run-dir", run, *tiny)

    def rows() -> Iterator[list[object]]:
        for side in (20_000, 63_000):
            slide, out = write_slide(bench.scratch / f"{side}.tif", side, 0.5, tissue_every=4), bench.scratch / "out"
            seconds, peak = processes.css_wsss("predict", "--model", run, "--out", out, slide)
            yield [
                f"{side:,}²",
                f"{seconds:.0f} s",
                f"{peak:.0f} MB",
                f"{(out / f'{side}.geojson').stat().st_size / 1e6:.0f} MB",
            ]

    print_table("Large slides", ["pixels", "time", "peak memory", "GeoJSON"], rows())
