import json
import os
import subprocess
import sys
from collections import Counter

import pytest

from tests.helpers import ROOT, contents, metrics, start, succeed

# The real command, noting each mask that it writes. Lightning starts the second process from this file too.
SPY = """
import os, sys
from css_wsss.cli.main import main

def note(event, arguments):
    if event == "os.rename" and "pseudo-masks/" in str(arguments[1]):
        with open(__file__ + ".log", "a") as log:
            log.write(f"{os.getpid()} {arguments[1]}\\n")

sys.addaudithook(note)
raise SystemExit(main())
"""


def test_two_processes_score_as_one_and_write_each_mask_once(data, tmp_path):
    run, script = tmp_path / "run", tmp_path / "spy.py"
    script.write_text(SPY)
    arguments = "run", *start(data, run), "--trainer.devices", 2
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    subprocess.run([sys.executable, script, *map(str, arguments)], check=True, timeout=300, env=environment)

    writers, written = zip(
        *(line.split(" ", 1) for line in (tmp_path / "spy.py.log").read_text().splitlines()), strict=True
    )
    assert len(set(writers)) == 2
    assert Counter(written) == {str(run / "pseudo-masks" / path.name): 1 for path in (data / "train").iterdir()}

    for stage, model in (("stage1", run / "stage1/model"), ("stage2", run / "model")):
        out = tmp_path / stage
        succeed("predict", "--model", model, "--out", out, data / "test/img")  # three images, in one process
        alone = succeed(
            "evaluate",
            "--pred",
            out,
            "--truth",
            data / "test/mask",
            "--dataset",
            data / "spec.yaml",
            "--json",
        )
        expected, found = json.loads(alone.out), metrics(run)[stage]["test"]
        assert found.pop("iou") == pytest.approx(expected.pop("iou"), abs=1e-3)  # cached features have 16 bits
        assert found == pytest.approx(expected, rel=5e-3)
    assert metrics(run)["stage2"]["test"]["miou"] > 0.5


def test_the_job_scripts_chain_under_bash(data, finished, tmp_path):
    path = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"  # noqa: PTH120
    run, options = tmp_path / "a run", start(data, "")
    command = ["bash", ROOT / "stages/all.sh", run, *options[:4], *options[6:]]
    subprocess.run(command, check=True, env=os.environ | {"PATH": path, "SCHEDULER": "bash"})
    assert contents(run / "model") == contents(finished / "model")
    assert (run / "report.html").exists()
