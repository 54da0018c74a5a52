import argparse
import re
import shlex
import subprocess
import sys

import pytest
import torch
import yaml

from css_wsss.cli.main import build_parser
from css_wsss.data.spec import load_spec
from css_wsss.inference.architecture import build_network, untrained
from css_wsss.recipes import resolve
from css_wsss.run_folder import flatten
from tests.helpers import ROOT, fail, succeed

NEW = "run", "--data", "somewhere", "--dataset", "luad", "--print_config"
CONFIGS = ROOT / "configs"
PAPERS = sorted(CONFIGS.glob("*/[bl][cu][sa][sd].yaml"))
EXPERIMENTS = sorted(CONFIGS.glob("*/*/*.yaml"))


def parsers(parser):
    yield parser
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for child in action.choices.values():
                yield from parsers(child)


def settings_of(*configs):
    return resolve({"data": "."}, configs)


def test_options_beat_files_which_beat_the_recipe(tmp_path):
    (tmp_path / "a.yaml").write_text("recipe: paper\nseed: 3\nstage1: {ccp: false, msgr_layers: 5}")
    options = (
        "--config",
        tmp_path / "a.yaml",
        "--stage1.msgr_layers=6",
        "--stage2.head_optimiser.lr",
        "1e-3",
        "--dataset.mpp",
        2,
    )
    printed = succeed(*NEW, *options).out
    found = flatten(yaml.safe_load(printed))
    keys = (
        "seed",
        "stage1.ccp",
        "stage1.msgr_layers",
        "stage1.batch_size",
        "stage2.head_optimiser.lr",
        "dataset.mpp",
    )
    assert [found[key] for key in keys] == [3, False, 6, 32, 0.001, 2]
    (tmp_path / "b.yaml").write_text(printed)
    assert succeed("run", "--config", tmp_path / "b.yaml", "--print_config").out == printed


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--stage1.cpp", "false"], "Did you mean 'ccp'"),
        (["--stage1.msgr_scales", "[7]"], "stage1.msgr_scales"),
        (["--trainer.devices"], "nor a setting with a value"),
        (["--dataset", "lung"], "Give one of bcss, glas"),
    ],
)
def test_mistakes_in_settings(options, message):
    assert message in fail(*NEW, *options)


def test_the_default_recipe_follows_the_hardware_but_a_run_keeps_its_own(finished, monkeypatch):
    for has_gpu, recipe in ((False, "lite"), (True, "full")):
        monkeypatch.setattr(torch.cuda, "is_available", lambda has_gpu=has_gpu: has_gpu)
        assert yaml.safe_load(succeed(*NEW).out)["recipe"] == recipe
    assert yaml.safe_load(succeed("run", "--run-dir", finished, "--print_config").out)["recipe"] == "lite"


@pytest.mark.parametrize("paper", PAPERS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_every_config_loads_and_is_an_experiment_of_its_own(paper):
    experiments = [path for path in EXPERIMENTS if path.parents[1] == paper.parent]
    assert len(experiments) == {"css": 4 + 5 + 9, "c2rm-seg": 8}[paper.parent.name]
    loaded = {(path.parent, settings_of(paper, path).model_dump_json()) for path in experiments}
    assert len(loaded) == len(experiments)
    assert (settings_of(paper).recipe, settings_of(paper).dataset.name) == ("paper", paper.stem)


def test_the_own_data_example_loads():
    assert load_spec(CONFIGS / "own-data.yaml").classes == ("tumour", "stroma", "necrosis")


def test_the_papers_stage_2_has_the_size_of_the_release():
    with torch.device("meta"):
        network = build_network(settings_of(CONFIGS / "c2rm-seg/luad.yaml").stage2, 4, 224, untrained)
        assert network.eval()(torch.zeros(2, 3, 224, 224)).shape == (2, 4, 7, 7)
    assert sum(parameter.numel() for parameter in network.parameters()) == pytest.approx(246e6, rel=0.01)


def test_every_help_has_an_example_that_parses():
    for parser in parsers(build_parser()):
        example = shlex.split(parser.format_help().split("example:\n")[1])
        assert example[: len(parser.prog.split())] == parser.prog.split()
        options, rest = build_parser().parse_known_args(example[1:])
        assert not rest or "overrides" in options


def test_help_and_completion_need_no_heavy_library():
    script = "import sys; from css_wsss.cli.main import main\n"
    script += "try: main(['--print-completion', 'bash'])\nfinally: print(*sys.modules)"
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "--run-dir" in printed
    assert not {"torch", "numpy", "pydantic"} & set(printed.splitlines()[-1].split())


def test_every_setting_is_in_the_manual():
    documented = set(re.findall(r"\w+", " ".join(re.findall(r"`(.+?)`", (ROOT / "docs/settings.md").read_text()))))
    keys = flatten(yaml.safe_load(succeed(*NEW).out))
    assert {key for key in keys if key.split(".")[-1] not in documented and not key.startswith("dataset")} == set()
