"""The runs behind docs/results.md, in the order that they are made."""

from dataclasses import dataclass

SPECS = {"bcss-mini": "bcss", "wsss4luad-mini": "wsss4luad", "glas": "glas"}
SEEDS = (0, 1, 2)
ABLATED_ON = "bcss-mini"
DINO, RESNET18, RESNET50 = "vit_small_patch14_dinov2.lvd142m", "resnet18.a1_in1k", "resnet50.a1_in1k"


@dataclass(frozen=True)
class Experiment:
    name: str
    data: str
    command: str = "run"  # or "stage1 fit", or "stage2 fit" on the main run with the same seed
    options: tuple[str, ...] = ()
    seed: int = 0

    @property
    def folder(self) -> str:
        return f"{self.data}/{self.name}-{self.seed}"


def _without(*parts: str) -> tuple[str, ...]:
    return tuple(f"--stage1.{part}=false" for part in parts)


MAIN = [Experiment("lite", data, seed=seed) for seed in SEEDS for data in SPECS]
CEILINGS = [Experiment("true-masks", data, "stage2 fit") for data in SPECS]
PLAIN_STAGE1 = [
    Experiment("plain-stage1", run.data, "stage1 fit", _without("ccp", "msgr", "c2rm"), run.seed) for run in MAIN
]
NOT_CAUSAL = Experiment("without-ccp-and-c2rm", ABLATED_ON, options=_without("ccp", "c2rm"))
ABLATIONS = [
    *(Experiment(f"without-{part}", ABLATED_ON, options=_without(part)) for part in ("ccp", "msgr", "c2rm")),
    NOT_CAUSAL,
    Experiment("without-dino", ABLATED_ON, "stage2 fit", ("--stage2.dino=false",)),
    Experiment("without-gate", ABLATED_ON, "stage2 fit", ("--stage2.gate=false",)),
    Experiment("cross-entropy", ABLATED_ON, "stage2 fit", ("--stage2.loss=ce",)),
    # The steps are what fits into the time of a `lite` run.
    Experiment(
        "paper-on-small-encoders",
        ABLATED_ON,
        options=(
            "--recipe=paper",
            "--stage1={batch_size: 8, max_steps: 40, validations: 2}",
            "--stage2={batch_size: 8, max_steps: 65, validations: 2, width: 512}",
            f"--stage2.cnn.name={RESNET18}",
            f"--stage2.vit.name={DINO}",
        ),
    ),
    Experiment(
        "full-on-resnet50",
        ABLATED_ON,
        options=(
            "--recipe=full",
            f"--stage1.encoder.name={DINO}",
            f"--stage2.cnn.name={RESNET50}",
            f"--stage2.vit.name={DINO}",
        ),
    ),
]
EVERYTHING = [*MAIN, *CEILINGS, *ABLATIONS, *PLAIN_STAGE1]
