"""The model folder: safetensors and a JSON card. Loading it runs no code from it and needs no network."""

import os
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save

from css_wsss.errors import UserError, check_format
from css_wsss.files import atomic, read_json, write_json
from css_wsss.hub import HUB_PREFIX, hub_file
from css_wsss.inference.architecture import build_network, untrained
from css_wsss.inference.card import FORMAT, Card
from css_wsss.inference.devices import pick_device
from css_wsss.inference.segmenter import Segmenter

CARD, WEIGHTS, INT8 = "model.json", "model.safetensors", "int8.onnx"


def save_model(segmenter: Segmenter, folder: Path) -> None:
    state = {name: tensor.cpu().contiguous() for name, tensor in segmenter.network.state_dict().items()}
    with atomic(folder / WEIGHTS) as partial:
        partial.write_bytes(save(state))
    # Last, because a folder with a card counts as a model.
    write_json(folder / CARD, segmenter.card.model_dump(mode="json"))


def model_files(location: str | os.PathLike[str]) -> tuple[Path, Path]:
    """The card and the weights. Only `hf-hub:` reaches the Hub, so a mistyped path is never sent anywhere."""
    text = os.fspath(location)
    if text.startswith(HUB_PREFIX):
        remedy = f"Check the id, that it holds {CARD} and {WEIGHTS}, and that you are logged in if it is private."
        card, weights = (hub_file(text.removeprefix(HUB_PREFIX), [name], remedy) for name in (CARD, WEIGHTS))
        return card, weights
    for folder in (Path(text), Path(text) / "model"):
        if (folder / CARD).is_file():
            return folder / CARD, folder / WEIGHTS
    raise UserError(f"{text} holds no {CARD}. Give the model folder of a finished run, or {HUB_PREFIX}OWNER/NAME.")


def load_model(location: str | os.PathLike[str], device: str = "auto", mpp: float | None = None) -> Segmenter:
    """`mpp` replaces the recorded resolution of the training patches."""
    card_path, weights_path = model_files(location)
    values = read_json(card_path)
    check_format(values.get("format") if isinstance(values, dict) else None, FORMAT, card_path)
    card = Card.parse(values, card_path)
    if mpp:
        card = card.model_copy(update={"dataset": card.dataset.model_copy(update={"mpp": mpp})})
    with torch.random.fork_rng(devices=[]):
        network = build_network(card.network, len(card.dataset.classes), card.window, untrained)
    try:
        network.load_state_dict(load_file(weights_path))
    except (OSError, RuntimeError, SafetensorError) as error:
        cause = " ".join(str(error).split())[:200]
        raise UserError(f"{weights_path} is damaged or not this model's ({cause}). Copy the folder again.") from error
    segmenter = Segmenter(network.eval().to(pick_device(device)), card)
    segmenter.int8_graph = card_path.with_name(INT8) if card_path.with_name(INT8).exists() else None
    return segmenter
