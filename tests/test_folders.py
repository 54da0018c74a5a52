import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from css_wsss.data.catalogue import survey
from css_wsss.data.labels import label_in_name
from css_wsss.data.spec import DatasetSpec, load_spec
from css_wsss.errors import UserError
from tests.helpers import cli, fail, noise, save, succeed

SPEC = DatasetSpec(classes=("tumour", "stroma"))
LABELS = {"a": (1, 0), "b": (0, 1), "c": (1, 1)}


def labelled(folder):
    for seed, (name, label) in enumerate(LABELS.items()):
        save(folder / f"{name}{list(label)}.png", noise(seed))


def unlabelled(folder, table, name="labels.csv"):
    for seed, stem in enumerate(LABELS):
        save(folder / "train" / f"{stem}.png", noise(seed))
    (folder / name).write_bytes(table.encode())


def pair(folder, images="img", masks="mask", seed=9):
    save(folder / images / "x.1.png", noise(seed))
    save(folder / masks / "x.1.png", np.zeros((32, 32), np.uint8))


def labels_of(folder):
    catalogue = survey(folder, SPEC)
    assert catalogue.problems == []
    return {patch.path.name[0]: patch.label for patch in catalogue.train}


@given(
    st.lists(st.integers(0, 1), min_size=2, max_size=12),
    st.sampled_from(["", " ", ", ", ","]),
    st.text(st.characters(exclude_characters="[]")),
    st.sampled_from(["", " (2)", " [1]", " - Copy", "[v2]"]),
)
def test_a_label_reads_the_same_in_every_spelling(label, separator, before, after):
    spec = DatasetSpec(classes=tuple(map(str, range(len(label)))))
    assert label_in_name(f"{before}[{separator.join(map(str, label))}]{after}", spec) == tuple(label)


@pytest.mark.parametrize(
    ("train", "val", "images", "masks"),
    [
        ("train", "val", "img", "mask"),
        ("Training", "VALID", "Images", "Masks"),
        ("1.training", "2.validation", "img", "mask"),
        ("train/img", "val", "images", "masks"),
        ("set/train/train", "set/val/val", "img/img", "mask"),
        ("组织 [1 0] v1.2/train", "组织 [1 0] v1.2/val", "img", "mask"),
    ],
)
def test_folder_names_and_clutter_change_nothing(tmp_path, train, val, images, masks):
    labelled(tmp_path / train)
    pair(tmp_path / val, images, masks)
    for clutter in ("._a[1, 0].png", ".DS_Store", "Thumbs.db", "Readme.txt", "__MACOSX/b[0, 1].png"):
        for folder in (tmp_path / train, tmp_path / val / images, tmp_path):
            (folder / clutter).parent.mkdir(exist_ok=True)
            (folder / clutter).write_text("not an image")
    assert labels_of(tmp_path) == LABELS
    assert [found.mask.name for found in survey(tmp_path, SPEC).val] == ["x.1.png"]


def test_a_folder_for_each_class(tmp_path):
    for seed, path in enumerate(["Tumour/a.jpg", "stroma/b.TIF", "tumour+stroma/c.bmp"]):
        save(tmp_path / path, noise(seed))
    assert labels_of(tmp_path) == LABELS


@pytest.mark.parametrize(
    "table",
    [
        "file,tumour,stroma\na.png,1,0\nb.png,0,1\nc.png,1,1\n",
        "\ufeffFile Name;STROMA;Tumour;notes\r\n\r\nA.PNG;0;1;x\r\n;;;\r\nb;TRUE;FALSE;\r\ntrain\\c.png;x;1,0;\r\n",
        "My labels, January\n\nimage\tlabels\na.png\tTumour\nb.png\t stroma \nc.png\ttumour; stroma\n",
        'file,classes\na.png,tumour\nb.png,stroma\nc.png,"stroma, tumour"\n',
        ",file,label\n0,a.png,[1 0]\n1,b.png,['stroma']\n2,c.png,tumour stroma\n",
    ],
)
def test_tables_as_spreadsheets_save_them(tmp_path, table):
    unlabelled(tmp_path, table, "my sheet.CSV")
    assert labels_of(tmp_path) == LABELS


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("file,labels\na,tumour\nb,stroma\nc,tumour,stroma\n", "line 4 has more cells"),
        ("file,labels\na,tumor\nb,stroma\nc,stroma\n", "line 2 names the class 'tumor'"),
        ("file,tumour,stroma\na,1,0\nb,0,0.5\nc,1,1\n", "line 3 has '0.5' under stroma"),
        ("file,labels\na,tumour\nb,stroma\n", "c.png has no label"),
        ("file,labels\na,tumour\nb,stroma\nc,\n", "c.png has a label with no class"),
        ("file,labels\na,tumour\nb,stroma\nc,stroma\nd,stroma\n", "line 5 names 'd'"),
        ("file,labels\na,tumour\nb,stroma\nc,stroma\na,stroma\n", "line 5 labels 'a' unlike line 2"),
    ],
)
def test_a_faulty_table_names_its_line(tmp_path, table, message):
    unlabelled(tmp_path, table)
    problems = survey(tmp_path, SPEC).problems
    assert message in problems[0]
    assert not any("has no label" in problem for problem in problems[1:])


def test_a_manifest_gives_places_and_must_agree_with_names(tmp_path):
    labelled(tmp_path / "train")
    (tmp_path / "manifest.csv").write_text('file,source,x,y\n"a[1, 0].png",\'=slide,10.0,2.0E+01\n')
    assert [(patch.source, patch.place) for patch in survey(tmp_path, SPEC).train][:2] == [
        ("=slide", (10, 20)),
        (None, None),
    ]
    (tmp_path / "manifest.csv").write_text('file,labels\n"a[1, 0].png",stroma\n')
    assert "[1, 0] by its name but [0, 1] by the CSV file" in survey(tmp_path, SPEC).problems[0]


def test_data_check_reports_everything_at_once_and_training_refuses(tmp_path):
    data = tmp_path / "data"
    for seed, name in enumerate(["good[1 0]", "long[1 0 0]", "zero[0 0]", "cut[1 0]", "bare"]):
        save(data / "train" / f"{name}.png", noise(seed))
    (data / "train/cut[1 0].png").write_bytes((data / "train/cut[1 0].png").read_bytes()[:900])
    save(data / "train/huge[1 0].png", np.zeros((16, 5000), np.uint8))
    pair(data / "test", seed=0)
    save(data / "test/img/lonely.png", noise(7))
    save(data / "val/img/v.png", noise(8))
    save(data / "val/mask/v.png", np.zeros((32, 30), np.uint8))
    expected = [
        "long[1 0 0].png has a label of 3 classes",
        "zero[0 0].png has a label with no class",
        "cut[1 0].png cannot be read",
        "bare.png has no label",
        "huge[1 0].png is 5000 × 16",
        "has the class gland",
        "lonely.png has no mask",
        "x.1.png is the same image as",
        "v.png is 30 × 32",
    ]
    for command in (("data", "check"), ("run", "--run-dir", tmp_path / "run")):
        message = fail(*command, "--data", data, "--dataset", "glas")
        assert [text for text in expected if text not in message] == []
    assert not (tmp_path / "run/config.yaml").exists()


def test_data_check_counts(tmp_path):
    labelled(tmp_path / "train")
    pair(tmp_path / "val")
    found = json.loads(succeed("data", "check", "--data", tmp_path, "--dataset", "glas", "--json").out)
    assert (found["train"], found["val"], found["test"], found["labels"]) == (
        3,
        1,
        0,
        {"non-gland": 2, "gland": 2},
    )
    assert found["co_occurrence"]["gland"]["non-gland"] == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("classes: [a, b]\ncolors: []", "Did you mean 'colours'"),
        ("classes: [a]", "at least 2"),
        (f"classes: {list(range(65))}", "at most 64"),
        ("classes: [a, A]", "name of its own"),
        ("classes: [a, b]\nignore_index: 1", "class's index"),
        ("classes: [a, b]\ncolours: [red, blue]", "red is not a colour"),
        ("classes: [a, b]\nmpp: 1\nmpp: 2", "'mpp' is set twice"),
    ],
)
def test_a_faulty_spec(tmp_path, text, message):
    (tmp_path / "spec.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        load_spec(tmp_path / "spec.yaml")


def test_the_bcss_sample_works_as_it_is(real_data):
    result = cli("data", "check", "--data", real_data / "bcss-wsss-sample", "--dataset", "bcss", "--json")
    found = json.loads(result.out)
    assert (result.status, found["train"], found["val"] + found["test"]) == (0, 238, 28)
