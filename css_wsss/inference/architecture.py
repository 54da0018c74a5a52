"""From settings to networks."""

from collections.abc import Callable

from css_wsss.errors import UserError
from css_wsss.networks import CSS, CamClassifier, CnnEncoder, DualPath, VitEncoder
from css_wsss.networks.weights import Backbone
from css_wsss.settings import Encoder, Stage1Network, Stage2Network

Network = CSS | CamClassifier | DualPath


def pretrained(encoder: Encoder) -> Backbone:
    return Backbone.find(encoder.name, encoder.weights, encoder.args)


def untrained(encoder: Encoder) -> Backbone:
    """For weights that come from a saved model: nothing is looked up or downloaded."""
    return Backbone(encoder.name, encoder.args)


def encoders_of(settings: Stage1Network | Stage2Network) -> dict[str, Encoder]:
    if isinstance(settings, Stage1Network):
        return {"encoder": settings.encoder}
    return {"cnn": settings.cnn} | ({"vit": settings.vit} if settings.dino else {})


def self_contained(settings: Stage1Network | Stage2Network) -> Stage1Network | Stage2Network:
    """The network's settings alone, with Hub ids resolved and without the paths of this computer."""
    kind = Stage1Network if isinstance(settings, Stage1Network) else Stage2Network
    values = {name: getattr(settings, name) for name in kind.model_fields}
    for name, encoder in values.items():
        if isinstance(encoder, Encoder):
            used = name in encoders_of(settings)
            backbone = Backbone.find(encoder.name, "random", encoder.args) if used else untrained(encoder)
            values[name] = Encoder(name=backbone.name, args=dict(backbone.arguments), layers=encoder.layers)
    return kind(**values)


def build_network(
    settings: Stage1Network | Stage2Network,
    classes: int,
    window: int,
    backbone: Callable[[Encoder], Backbone] = pretrained,
) -> Network:
    try:
        if isinstance(settings, Stage1Network):
            return _stage1(settings, classes, window, backbone(settings.encoder))
        return _stage2(settings, classes, window, backbone)
    except ValueError as error:
        raise UserError(f"The network's settings do not fit together: {error}.") from error


def _stage1(settings: Stage1Network, classes: int, window: int, backbone: Backbone) -> CSS | CamClassifier:
    if settings.network == "cam":
        cnn = CnnEncoder(backbone, stages=(2, 3, 4), output_stride=8, frozen_norm=True)
        return CamClassifier(cnn, classes, c2rm=settings.c2rm, cam_weights=settings.cam_weights)
    return CSS(
        VitEncoder(backbone, window, settings.encoder.layers, settings.frozen),
        classes,
        width=settings.width,
        c2rm=settings.c2rm,
        ccp=settings.ccp,
        msgr=settings.msgr,
        msgr_layers=settings.msgr_layers,
        msgr_scales=settings.msgr_scales,
        teacher=settings.teacher,
    )


def _stage2(settings: Stage2Network, classes: int, window: int, backbone: Callable[[Encoder], Backbone]) -> DualPath:
    finest = settings.cnn_stages - len(settings.decoder_widths)
    if finest < 1:
        raise ValueError("stage2.decoder_widths must be shorter than stage2.cnn_stages")
    return DualPath(
        CnnEncoder(
            backbone(settings.cnn), range(finest, settings.cnn_stages + 1), frozen_stages=settings.frozen_stages
        ),
        VitEncoder(backbone(settings.vit), window, settings.vit.layers) if settings.dino else None,
        classes,
        width=settings.width,
        gate=settings.gate,
        decoder_widths=settings.decoder_widths,
        head_width=settings.head_width,
    )
