"""Real processes, really killed."""

import signal
import subprocess
import sys
import time

import pytest

from tests.helpers import COMMAND, contents, metrics, start, succeed


def interrupt(arguments, when, how):
    with subprocess.Popen([*COMMAND, *map(str, arguments)], stderr=subprocess.PIPE, text=True) as process:
        while not when():
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.002)
        process.send_signal(how)
        errors = process.communicate(timeout=60)[1]
    assert process.returncode != 0
    assert "Traceback" not in errors
    assert how != signal.SIGINT or "The same command carries on" in errors


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_a_run_interrupted_in_every_step_ends_as_an_unbroken_one(data, finished, tmp_path, how):
    arguments = "run", *start(data, tmp_path)
    interrupt(arguments, (tmp_path / "stage1/last.ckpt").exists, how)
    assert not (tmp_path / "stage1/model").exists()
    interrupt(arguments, lambda: any(tmp_path.glob("pseudo-masks/[!.]*.png")), how)
    assert not (tmp_path / "stage2").exists()
    interrupt(arguments, (tmp_path / "stage2/last.ckpt").exists, how)
    assert "stage2 carries on from step 20" in succeed(*arguments).err
    for part in ("stage1/model", "pseudo-masks", "model"):
        assert contents(tmp_path / part) == contents(finished / part)
    assert (tmp_path / "stage2/log.csv").read_text() == (finished / "stage2/log.csv").read_text()
    assert metrics(tmp_path) == metrics(finished)


def test_a_disk_that_fills_leaves_no_half_file(data, finished, tmp_path):
    # A file-size limit fails a write part of the way through, as a full disk does.
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))"
    script = f"from css_wsss.cli.main import main; import css_wsss.workflow; {limit}; raise SystemExit(main())"
    arguments = "stage1", "fit", *start(data, tmp_path)
    result = subprocess.run([sys.executable, "-c", script, *map(str, arguments)], capture_output=True, text=True)
    assert result.returncode == 1
    assert "Free some space" in result.stderr
    assert [path.name for path in (tmp_path / "stage1").iterdir()] == ["record.json"]
    succeed(*arguments)
    assert contents(tmp_path / "stage1/model") == contents(finished / "stage1/model")
