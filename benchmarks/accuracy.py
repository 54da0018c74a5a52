"""Train what is not finished, then print the tables of docs/results.md.

python -m benchmarks.accuracy --sets SETS --sample BCSS_SAMPLE --out runs/accuracy
"""

import argparse
import contextlib
import statistics
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch

import css_wsss
from benchmarks import experiments, processes
from benchmarks.experiments import ABLATED_ON, MAIN, SPECS, Experiment
from benchmarks.tables import hardware, print_table
from css_wsss.cli.main import main as command_line
from css_wsss.data.augment import restain
from css_wsss.data.images import read_image
from css_wsss.data.layout import find_pairs, pair_files
from css_wsss.data.masks import read_mask
from css_wsss.data.spec import load_spec
from css_wsss.files import read_json, write_json
from css_wsss.inference.devices import pick_device
from css_wsss.inference.scoring import score_pairs
from css_wsss.metrics import Overlap
from css_wsss.run_folder import STAGES, RunFolder

STAIN_SHIFT = (0.7, 1.4, 1.0)  # haematoxylin, eosin, residual; stronger than any jitter in training


class Study:
    def __init__(self, sets: Path, sample: Path, out: Path) -> None:
        self.sets, self.sample, self.out = sets, sample, out

    def remembered(self, experiment: Experiment, name: str, compute: Callable[[], Any]) -> Any:
        path = self.out / experiment.folder / f"benchmark-{name}.json"
        if not path.exists():
            write_json(path, compute())
        return read_json(path)

    def cost(self, experiment: Experiment) -> dict[str, float]:
        return self.remembered(experiment, "cost", lambda: self._train(experiment))

    def _train(self, experiment: Experiment) -> dict[str, float]:
        print(f"Training {experiment.folder}", file=sys.stderr)
        cache = self.out / experiment.data / "features"
        arguments = [*experiment.command.split(), f"--run-dir={self.out / experiment.folder}"]
        if experiment.command == "stage2 fit":
            arguments += [f"--from={self.out / Experiment('lite', experiment.data, seed=experiment.seed).folder}"]
        else:
            arguments += [f"--data={self.sets / experiment.data}", f"--dataset={SPECS[experiment.data]}"]
        if experiment in experiments.CEILINGS:
            arguments += [f"--masks={self.sets / experiment.data}-train-truth"]
        arguments += ["--recipe=lite", f"--seed={experiment.seed}", f"--trainer.cache_dir={cache}", *experiment.options]
        if experiment in MAIN and experiment.seed == 0:  # the first on its set, so it finds the cache empty
            seconds, peak = processes.css_wsss(*arguments)
            cached = sum(path.stat().st_size for path in cache.glob("*")) / 2**20
            return {"seconds": seconds, "peak_mb": peak + cached}
        with contextlib.redirect_stdout(sys.stderr):
            if command_line([*arguments, "--trainer.int8=false"]):
                raise SystemExit(1)
        return {}

    def score(self, experiment: Experiment, stage: str, split: str = "test", metric: str = "miou") -> float:
        return read_json(self.out / experiment.folder / "metrics.json")[stage][split][metric]

    def pseudo_mask_miou(self, experiment: Experiment) -> float:
        def compute() -> float:
            spec = load_spec(SPECS[experiment.data])
            overlap = Overlap(len(spec.classes))
            truth = self.sets / f"{experiment.data}-train-truth"
            for pair in pair_files(self.out / experiment.folder / "pseudo-masks", truth, []):
                overlap.update(*(torch.from_numpy(read_mask(path, spec)) for path in (pair.image, pair.mask)))
            return float(overlap.compute()["miou"])

        return self.remembered(experiment, "pseudo-masks", compute)

    def robustness(self, experiment: Experiment) -> dict[str, list[float]]:
        """By stage: mIoU under the stain shift, and on the other patients."""

        def compute(stage: Any) -> list[float]:
            model = css_wsss.load(RunFolder(self.out / experiment.folder).model(stage))
            test = find_pairs(self.sets / experiment.data, "test", [])
            others = [pair for split in ("val", "test") for pair in find_pairs(self.sample, split, [])]
            shifted = score_pairs(model, test, boundaries=False, read=lambda p: restain(read_image(p), STAIN_SHIFT))
            elsewhere = score_pairs(model, others, boundaries=False).summary()["iou"]
            # They have no necrosis, so one stray pixel of it would add a zero to the mean.
            return [shifted.summary()["miou"], statistics.mean(elsewhere[name] for name in ("TUM", "STR", "LYM"))]

        return self.remembered(experiment, "robustness", lambda: {stage: compute(stage) for stage in STAGES})


def spread(values: Sequence[float], unit: float = 100) -> str:
    deviation = f" ± {unit * statistics.stdev(values):.1f}" if len(values) > 1 else ""
    return f"{unit * statistics.mean(values):.1f}{deviation}"


def main_rows(study: Study) -> Iterator[list[str]]:
    for data, ceiling in zip(SPECS, experiments.CEILINGS, strict=True):
        runs = [run for run in MAIN if run.data == data]
        cost = study.cost(runs[0])
        yield [
            data,
            spread([study.score(run, "stage1") for run in runs]),
            spread([study.pseudo_mask_miou(run) for run in runs]),
            spread([study.score(run, "stage2") for run in runs]),
            spread([study.score(run, "stage2", metric="biou") for run in runs]),
            spread([study.score(run, "stage2", metric="hd95") for run in runs], unit=1),
            spread([study.score(ceiling, "stage2")]),
            f"{cost['seconds'] / 60:.1f} min, {cost['peak_mb'] / 1024:.1f} GB",
        ]


def stage1_rows(study: Study) -> Iterator[list[str]]:
    for split in ("val", "test"):
        for name, runs in (("with", MAIN), ("without", experiments.PLAIN_STAGE1)):
            by_set = [[study.score(run, "stage1", split) for run in runs if run.data == data] for data in SPECS]
            means = [statistics.mean(of_a_seed) for of_a_seed in zip(*by_set, strict=True)]
            yield [name, split, *map(spread, [*by_set, means])]


def beside_lite(variants: Sequence[Experiment]) -> list[list[Experiment]]:
    """All of `lite`'s seeds for their spread, then its seed 0, which is what the variants compare with."""
    seeds = [run for run in MAIN if run.data == ABLATED_ON]
    return [seeds, *([run] for run in (seeds[0], *variants))]


def ablation_rows(study: Study) -> Iterator[list[str]]:
    for runs in beside_lite(experiments.ABLATIONS):
        scores = [[study.score(run, stage, split) for run in runs] for stage in STAGES for split in ("val", "test")]
        scores.insert(2, [study.pseudo_mask_miou(run) for run in runs])
        yield [runs[0].name, *map(spread, scores)]


def robustness_rows(study: Study) -> Iterator[list[str]]:
    for runs in beside_lite([experiments.NOT_CAUSAL]):
        for stage in STAGES:
            scores = [[study.score(run, stage), *study.robustness(run)[stage]] for run in runs]
            yield [runs[0].name, stage[-1], *map(spread, zip(*scores, strict=True))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=Path, required=True, help="holds each set, and its NAME-train-truth")
    parser.add_argument("--sample", type=Path, required=True, help="BCSS-WSSS val and test patches of other patients")
    parser.add_argument("--out", type=Path, default=Path("runs/accuracy"))
    study = Study(**vars(parser.parse_args()))
    for experiment in experiments.EVERYTHING:
        study.cost(experiment)

    print(hardware(pick_device()))
    header = ["set", "stage 1", "pseudo-masks", "stage 2", "boundary IoU", "HD95", "on true masks", "whole run"]
    print_table("lite on the test splits", header, main_rows(study))
    print_table("Stage 1 and CCP, MSGR and C²RM", ["modules", "split", *SPECS, "mean"], stage1_rows(study))
    header = ["run", "stage 1 val", "stage 1 test", "pseudo-masks", "stage 2 val", "stage 2 test"]
    print_table(f"Ablations on {ABLATED_ON}", header, ablation_rows(study))
    print_table("Robustness", ["run", "stage", "test", "stain shift", "other patients"], robustness_rows(study))


if __name__ == "__main__":
    main()
