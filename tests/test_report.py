import csv
import shutil
import statistics

import pytest
from playwright.sync_api import sync_playwright

from tests.helpers import fail, metrics, start, succeed

MARKUP = "<img src=x onerror=document.title=1> $\\x$"


@pytest.fixture(scope="module")
def page():
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium).new_page()


def test_the_page_is_whole_and_its_slider_works(page, finished):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((finished / "report.html").as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [(finished / "report.html").as_uri()]
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.inner_text(".headline b") == f"{100 * metrics(finished)['stage2']['test']['miou']:.1f}%"
    assert page.locator("#ccp, #c2rm, #gate, #ugm, #confusion").count() == 5
    assert {"Stage 1 CAMs", "Pseudo-mask", "Prediction", "Truth"} < set(page.locator("figcaption").all_inner_texts())
    page.fill("#opacity", "0.9")
    assert page.evaluate("getComputedStyle(document.querySelector('.layer')).opacity") == "0.9"


def test_users_names_stay_text_and_a_wrong_label_tops_the_review(page, own_data, tmp_path):
    victim = next(path for path in sorted((own_data / "train").iterdir()) if "[1, 0, 0]" in path.name)
    victim.rename(victim.with_name("=<b>wrong[0, 1, 0].png"))
    run = tmp_path / "<i>run"
    succeed("run", *start(own_data, run), "--dataset.classes", f"['{MARKUP}', b, c]", "--stage2.min_steps", 100)
    succeed("report", run, "--review", 1000)
    page.goto((run / "report.html").as_uri())
    assert (page.title(), page.locator("img[src=x], i").count()) == ("<i>run · css-wsss", 0)
    assert MARKUP in page.inner_text("#by-class")
    assert "=<b>wrong" in page.inner_text("#contradicted")
    rows = list(csv.DictReader((run / "review.csv").read_text().splitlines()))
    assert "'=<b>wrong[0, 1, 0].png" in [row["file"] for row in rows[:5]]


def test_a_comparison_pools_seeds_and_separates_settings(finished, tmp_path):
    succeed("stage2", "fit", "--from", finished, "--run-dir", tmp_path / "seed", "--seed", 1)
    succeed("stage2", "fit", "--from", finished, "--run-dir", tmp_path / "ce", "--stage2.loss", "ce")
    markdown = succeed("report", finished, tmp_path / "seed", tmp_path / "ce", "--out", tmp_path).out
    table = csv.DictReader((tmp_path / "comparison.csv").read_text().splitlines())
    rows = {(row["experiment"], row["stage"]): row for row in table if row["split"] == "test"}
    scores = [metrics(run)["stage2"]["test"]["miou"] for run in (finished, tmp_path / "seed")]
    pooled = rows["demo lite", "stage2"]
    assert (float(pooled["miou_mean"]), float(pooled["miou_sd"])) == (
        statistics.mean(scores),
        statistics.stdev(scores),
    )
    assert rows["demo lite", "stage1"]["runs"] == rows["demo lite, stage2.loss=ce", "stage2"]["runs"] == "1"
    assert f"| 2 | {100 * statistics.mean(scores):.1f} ± " in markdown


def test_a_report_on_other_data_is_refused(own_data, run):
    next((own_data / "train").iterdir()).unlink()
    assert "is not the data" in fail("report", run, "--data", own_data)
