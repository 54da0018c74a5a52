"""Every setting of a run. Recipes give the values; docs/settings.md explains them."""

from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from css_wsss.data.spec import DatasetSpec
from css_wsss.schema import Schema

Share = Annotated[float, Field(ge=0, le=1)]
Side = Annotated[int, Field(ge=32, le=1024, multiple_of=16)]
Orientations = Literal[1, 2, 4, 8]


class Encoder(Schema):
    name: str
    weights: str = "pretrained"
    args: dict[str, Any] = Field(default_factory=dict)
    layers: tuple[int, ...] = Field((-1,), min_length=1)


class Stage1Network(Schema):
    network: Literal["css", "cam"] = "css"
    encoder: Encoder
    frozen: bool
    teacher: bool
    width: PositiveInt | None
    c2rm: bool
    ccp: bool
    msgr: bool
    msgr_layers: PositiveInt
    msgr_scales: tuple[Annotated[int, Field(ge=2, le=18, multiple_of=2)], ...] = Field(min_length=1)
    cam_weights: tuple[float, float, float] = (1, 1, 1)


class Stage2Network(Schema):
    cnn: Encoder
    vit: Encoder
    dino: bool
    gate: bool
    frozen_stages: Annotated[int, Field(ge=0, le=4)] = 0
    width: Annotated[int, Field(ge=4)]
    cnn_stages: Annotated[int, Field(ge=1, le=4)]
    decoder_widths: tuple[PositiveInt, ...]
    head_width: PositiveInt


class Optimiser(Schema):
    kind: Literal["sgd", "adamw"]
    lr: NonNegativeFloat
    weight_decay: NonNegativeFloat
    decay_power: NonNegativeFloat


class Training(Schema):
    batch_size: Annotated[int, Field(ge=2)]
    epochs: PositiveFloat
    min_steps: PositiveInt = 1
    max_steps: PositiveInt | None = None
    warmup_steps: NonNegativeInt = 0
    averaging: Share = 0
    token_dropout: Annotated[float, Field(ge=0, lt=1)] = 0
    validations: PositiveInt
    encoder_optimiser: Optimiser
    head_optimiser: Optimiser
    test_views: Orientations

    def steps(self, windows_per_epoch: int) -> int:
        steps = max(self.min_steps, round(self.epochs * windows_per_epoch / self.batch_size))
        return min(steps, self.max_steps or steps)


class Stage1(Stage1Network, Training):
    consistency: NonNegativeFloat = 0
    orthogonality_weight: NonNegativeFloat = 0.1
    cam_loss_weights: tuple[float, float, float] = (0.2, 0.3, 0.5)


class Stage2(Stage2Network, Training):
    loss: Literal["ugm", "ce"]
    margin: Share = 0.3
    steepness: NonNegativeFloat = 5.0
    crop: Side | None
    stain_jitter: Share


class Windows(Schema):
    context: bool
    size: Side
    resize: bool
    repeats: PositiveInt | None
    balance: Share
    quarter_turns: bool
    stain_jitter: Share
    blur: Share


class PseudoMasks(Schema):
    views: Orientations


class Trainer(Schema):
    accelerator: Literal["auto", "cpu", "gpu", "cuda"] = "auto"
    devices: PositiveInt = 1
    num_nodes: PositiveInt = 1
    precision: Literal["auto", "32-true", "bf16-mixed", "16-mixed"] = "auto"
    compile: bool = False
    int8: bool = True
    workers: NonNegativeInt | None = None
    cache_gb: NonNegativeFloat = 3
    cache_dir: str | None = None


class Wandb(Schema):
    mode: Literal["disabled", "offline", "online"] = "disabled"
    project: str = "css-wsss"
    entity: str | None = None
    images: bool = False


class Settings(Schema):
    recipe: str
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    data: str
    masks: str | None = None
    dataset: DatasetSpec
    windows: Windows
    stage1: Stage1
    pseudo_masks: PseudoMasks
    stage2: Stage2
    trainer: Trainer = Trainer()
    wandb: Wandb = Wandb()
