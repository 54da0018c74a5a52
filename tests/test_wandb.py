"""Against the real client in offline mode, reading back the files that it would sync."""

import json
import os
import re
import socket
import subprocess

import pytest
import yaml
from wandb.proto.wandb_internal_pb2 import Record

from css_wsss.report.workspace import build_workspace
from css_wsss.training.stage2 import Stage2Module
from tests.helpers import COMMAND, ROOT, cli, metrics, start, succeed

BLOCK, HEADER = 32768, 7  # of the LevelDB log that holds the records


@pytest.fixture(autouse=True)
def _own_home(tmp_path_factory, monkeypatch):
    for name in ("WANDB_CACHE_DIR", "WANDB_DATA_DIR", "WANDB_CONFIG_DIR"):
        monkeypatch.setenv(name, str(tmp_path_factory.getbasetemp() / "wandb-home"))


def records(path):
    raw, position, pending = path.read_bytes(), HEADER, b""
    while position + HEADER <= len(raw):
        if BLOCK - position % BLOCK < HEADER:
            position += BLOCK - position % BLOCK
            continue
        length, kind = int.from_bytes(raw[position + 4 : position + 6], "little"), raw[position + 6]
        pending += raw[position + HEADER : position + HEADER + length]
        position += HEADER + length
        if kind in (1, 4):  # a whole record, or its last part
            yield Record.FromString(pending)
            pending = b""


def values(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def logged(run):
    found = []
    for path in sorted(run.glob("wandb/offline-run-*/*.wandb"), key=lambda path: path.stat().st_mtime_ns):
        read = list(records(path))
        found.append(
            {
                "run": next(record.run for record in read if record.HasField("run")),
                "history": [values(record.history.item) for record in read if record.HasField("history")],
                "summary": values(item for record in read for item in record.summary.update),
                "config": values(
                    item for record in read for item in (*record.run.config.update, *record.config.update)
                ),
                "artifacts": [record.artifact.name for record in read if record.HasField("artifact")],
                "text": "".join(str(r) for r in read if not r.HasField("artifact")),
                "files": [file for file in (path.parent / "files").rglob("*") if file.is_file()],
            }
        )
    return found


def test_a_pipeline_is_one_linked_group_without_images_or_names(data, finished, tmp_path):
    assert not (finished / "wandb").exists()
    succeed("run", *start(data, tmp_path), "--wandb", "offline")
    stage1, masks, stage2 = steps = logged(tmp_path)
    assert [step["run"].job_type for step in steps] == ["stage1", "pseudo-masks", "stage2"]
    assert len({step["run"].run_group for step in steps}) == 1
    assert masks["config"]["input_artifact"] in stage1["artifacts"]
    assert stage2["config"]["input_artifact"] in masks["artifacts"]
    for name, stage in (("stage1", stage1), ("stage2", stage2)):
        assert [row["step"] for row in stage["history"] if "val/miou" in row and "train/loss" in row] == [
            20,
            40,
        ]
        assert stage["summary"]["final/test/miou"] == metrics(tmp_path)[name]["test"]["miou"]
        assert stage["config"]["stage2"]["loss"] == "ugm"
    (table,) = (file for file in stage2["files"] if "test" in file.parts and file.name.endswith("table.json"))
    assert dict(json.loads(table.read_text())["data"]) == metrics(tmp_path)["stage2"]["test"]["iou"]
    for step in steps:
        assert all(file.name.endswith(".table.json") for file in step["files"])
        assert [secret for secret in (str(data), "slide0", "val0") if secret in step["text"]] == []
        # As a whole word: a short name also turns up inside random ids.
        assert not re.search(rf"\b{re.escape(socket.gethostname())}\b", step["text"])


def test_a_resumed_step_continues_its_run_and_sends_overlays_when_asked(finished, tmp_path, monkeypatch):
    arguments = (
        "stage2",
        "fit",
        "--from",
        finished,
        "--run-dir",
        tmp_path,
        "--wandb",
        "offline",
        "--wandb.images",
        "true",
    )
    healthy = Stage2Module.losses
    with monkeypatch.context() as patch:
        patch.setattr(Stage2Module, "losses", lambda m, b: {"loss": healthy(m, b)["loss"] / (m.step < 25)})
        assert cli(*arguments).status == 1
    for folder in tmp_path.glob("wandb/offline-run-*"):  # a restart within a second would reuse the name
        folder.rename(f"{folder}-first")
    succeed(*arguments)
    first, second = logged(tmp_path)
    assert first["run"].run_id == second["run"].run_id
    assert [row["step"] for step in (first, second) for row in step["history"] if "lr" in row] == [20, 40]
    assert any(file.name.endswith(".mask.png") for file in second["files"])
    assert all(text in second["text"] for text in ("val0.png", "class_labels", "lymphocytes"))


def test_online_without_a_login_fails_at_once(data, tmp_path):
    environment = {k: v for k, v in os.environ.items() if k not in ("WANDB_API_KEY", "NETRC")} | {"HOME": str(tmp_path)}
    command = [*COMMAND, "run", *start(data, tmp_path / "run"), "--wandb", "online"]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert (result.returncode, "wandb login" in result.stderr) == (1, True)
    assert not (tmp_path / "run").exists()


def test_a_run_folder_cannot_ask_for_online_by_itself(run):
    (run / "config.yaml").write_text((run / "config.yaml").read_text().replace("mode: disabled", "mode: online"))
    for options, mode in (((), "offline"), (("--wandb", "online"), "online")):
        printed = succeed("stage2", "fit", "--run-dir", run, "--print_config", *options).out
        assert yaml.safe_load(printed)["wandb"]["mode"] == mode


def test_the_workspace_plots_what_is_logged(finished):
    sections = {section.name: section for section in build_workspace("lab", "project").sections}
    plotted = {str(getattr(name, "name", name)) for panel in sections["Training"].panels for name in panel.y}
    columns = (finished / "stage1/log.csv").read_text().splitlines()[0].split(",")
    assert plotted == {column for column in columns if column.startswith(("train/", "lr"))}


def test_the_sweep_drives_the_real_command(finished, tmp_path):
    sweep = yaml.safe_load((ROOT / "configs/sweep.yaml").read_text())
    drawn = [f"--{key}={spec.get('min') or spec['values'][0]}" for key, spec in sweep["parameters"].items()]
    filled = {
        "${envvar:BASE_RUN}": str(finished),
        "runs/sweep/${envvar:WANDB_RUN_ID}": str(tmp_path),
        "online": "offline",
    }
    assert sweep["command"][:2] + sweep["command"][-1:] == ["${env}", "css-wsss", "${args}"]
    succeed(*(filled.get(word, word) for word in sweep["command"][2:-1]), *drawn, "--stage2.max_steps", 2)
    assert sweep["metric"]["name"] in logged(tmp_path)[0]["summary"]
