"""The built-in recipes, and how the user's files and options are laid over them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from css_wsss.data.spec import load_spec
from css_wsss.errors import UserError
from css_wsss.files import read_yaml
from css_wsss.settings import Settings

RECIPES = ("lite", "full", "paper")
BOOKKEEPING = ("format", "versions", "fingerprint")  # in a run's config.yaml, beside the settings
NOT_FROM_RECIPE = ("seed", "data", "masks", "dataset", "trainer", "wandb")


def merge(base: Mapping[str, Any], top: Mapping[str, Any]) -> dict[str, Any]:
    """`top` over `base`. A dotted key such as `stage1.ccp` reaches into sections."""
    merged = dict(base)
    for dotted, value in top.items():
        key, _, rest = str(dotted).partition(".")
        value = {rest: value} if rest else value
        below = merged.get(key)
        merged[key] = merge(below if isinstance(below, Mapping) else {}, value) if isinstance(value, Mapping) else value
    return merged


def read_recipe(name: str) -> dict[str, Any]:
    if name not in RECIPES:
        raise UserError(f"There is no recipe '{name}'. Choose one of {', '.join(RECIPES)}.")
    recipe = read_yaml(Path(__file__).parent / f"{name}.yaml")
    base = read_recipe(recipe.pop("extends")) if "extends" in recipe else {}
    return merge(base, recipe) | {"recipe": name}


def default_recipe(cpu_only: bool) -> str:
    import torch

    return "full" if not cpu_only and torch.cuda.is_available() else "lite"


def resolve(
    overrides: Mapping[str, Any], configs: Sequence[Path] = (), saved: Mapping[str, Any] | None = None
) -> Settings:
    """From the bottom: the recipe or a run's `saved` settings, each config file, then the overrides."""
    layers = [dict(layer) for layer in (*map(read_yaml, configs), overrides)]
    saved = dict(saved or {})
    if (saved.get("wandb") or {}).get(
        "mode"
    ) == "online":  # sending is asked for each time, never inherited from a folder
        saved = merge(saved, {"wandb.mode": "offline"})
    asked: dict[str, Any] = {}
    for layer in layers:
        asked = merge(asked, layer)
    recipe = asked.get("recipe") or saved.get("recipe")
    trainer = asked.get("trainer")
    recipe = recipe or default_recipe(isinstance(trainer, dict) and trainer.get("accelerator") == "cpu")
    values = saved
    if recipe != saved.get("recipe"):
        values = read_recipe(recipe) | {key: saved[key] for key in NOT_FROM_RECIPE if key in saved}
    for layer in layers:
        if isinstance(layer.get("dataset"), str | Path):
            values["dataset"] = load_spec(layer.pop("dataset")).model_dump(mode="json")
        values = merge(values, layer)
    if missing := [f"--{key}" for key in ("data", "dataset") if not values.get(key)]:
        raise UserError(f"A new run needs {' and '.join(missing)}. For a run that exists, check --run-dir.")
    values |= {key: str(Path(str(values[key])).expanduser().resolve()) for key in ("data", "masks") if values.get(key)}
    values = {key: value for key, value in values.items() if key not in BOOKKEEPING}
    return Settings.parse(values, f"Settings from {' and '.join([*map(str, configs), 'the options'])}")
