"""Building a timm model by name, with its weights loaded strictly or not at all."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import timm
from torch import nn

from css_wsss.errors import UserError
from css_wsss.files import read_json
from css_wsss.hub import HUB_PREFIX, hub_file

REMEDY = (
    "Connect once to download it, give a local file as the encoder's `weights` setting, or use "
    "--recipe lite. To train from random weights on purpose, set `weights` to `random`."
)
CLASSIFIER_KEYS = ("head", "fc.", "classifier.", "conv_head.", "norm_head.", "bn2.")
# A model card names the architecture; it must not make timm open other files.
LOADING_ARGUMENTS = frozenset({"pretrained", "pretrained_cfg", "pretrained_cfg_overlay", "checkpoint_path"})


@dataclass(frozen=True)
class Backbone:
    """All that timm needs to build an encoder offline."""

    name: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    weights: Path | None = None
    normalisation: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def find(cls, name: str, weights: str = "pretrained", arguments: Mapping[str, Any] | None = None) -> "Backbone":
        """`name` is timm's or `hf-hub:OWNER/NAME`; `weights` is `pretrained`, `random` or a file."""
        arguments, normalisation = dict(arguments or {}), {}
        if name.startswith(HUB_PREFIX):
            repository = name.removeprefix(HUB_PREFIX)
            config = read_json(hub_file(repository, ["config.json"], REMEDY))
            name, arguments = config.get("architecture", name), config.get("model_args", {}) | arguments
            published = config.get("pretrained_cfg", config)
            normalisation = {key: published[key] for key in ("mean", "std") if key in published}
        else:
            repository = _repository(name)
        if weights == "random":
            return cls(name, arguments, None, normalisation)
        if weights != "pretrained":
            if not Path(weights).is_file():
                raise UserError(f"The weights file {weights} for {name} does not exist. Check the path.")
            return cls(name, arguments, Path(weights), normalisation)
        if not repository:
            raise UserError(f"timm has no pretrained weights for {name}. {REMEDY}")
        file = hub_file(repository, ["model.safetensors", "pytorch_model.bin"], REMEDY)
        return cls(name, arguments, file, normalisation)

    def build(self, **options: Any) -> Any:
        _repository(self.name)
        if refused := LOADING_ARGUMENTS.intersection(self.arguments):
            raise UserError(f"{self.name} may not have the argument {min(refused)}. Use the `weights` setting.")
        arguments: dict[str, Any] = {
            key: _layer(value) if key == "mlp_layer" else value for key, value in self.arguments.items()
        }
        overlay = dict(self.normalisation)
        if self.weights:
            overlay |= {"file": str(self.weights), "custom_load": self.weights.suffix == ".npz"}
        try:
            with _strictly():
                return timm.create_model(
                    self.name, pretrained=bool(self.weights), pretrained_cfg_overlay=overlay, **(arguments | options)
                )
        except Exception as error:  # timm and the file readers raise whatever the mismatch causes
            source = f" from {self.weights}" if self.weights else ""
            cause = " ".join(str(error).split())[:300]
            raise UserError(
                f"{self.name} cannot be built{source}: {cause}. Check the encoder's name, args and weights."
            ) from error


@contextmanager
def _strictly() -> Iterator[None]:
    """timm stops checking keys whenever it drops a classifier, so watch what its loading leaves unmatched."""
    results: list[Any] = []
    with ExitStack() as hooks:

        def watch(parent: nn.Module, *_: object) -> None:
            hooks.enter_context(parent.register_load_state_dict_post_hook(lambda _, keys: results.append(keys)))

        hooks.enter_context(nn.modules.module.register_module_module_registration_hook(watch))
        yield
    for kind, keys in zip(("lacks", "has the unexpected"), results[-1] if results else (), strict=False):
        if keys := [key for key in keys if not key.startswith(CLASSIFIER_KEYS)]:
            raise ValueError(f"the file {kind} {', '.join(keys)}")


def _repository(name: str) -> str:
    try:
        if ":" not in name and timm.is_model(name):
            config = timm.get_pretrained_cfg(name)
            return (config and config.hf_hub_id) or ""
    except RuntimeError:
        pass
    raise UserError(f"timm has no model '{name}'. See timm.list_pretrained() for the names.")


def _layer(name: str) -> type[nn.Module]:
    layer = getattr(timm.layers, name, None)
    if not (isinstance(layer, type) and issubclass(layer, nn.Module)):
        raise UserError(f"timm.layers has no layer '{name}'. Check the encoder's mlp_layer.")
    return layer
