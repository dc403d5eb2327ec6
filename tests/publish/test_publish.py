import html.parser
import json
import re
import shutil
import subprocess

import numpy as np
import pytest
import yaml

from depthgen import open_dataset
from tests.support.commands import complete, contents, run
from tests.support.server import loopback_hub

HOSTILE = "a\"b' <script>alert(1)</script>\n---\nlicense: mit # [x](javascript:y) {{7*7}} `z`"
METADATA = {"README.md", "SHA256SUMS", "croissant.json", "manifest.json", "shardindex.json"}


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faces")
    run(
        "render",
        "--ids=4",
        "--expr=2",
        "--views=3",
        "--size=32",
        "--shard-size=9",
        "--outputs=rgb",
        "--out",
        folder,
    )
    return folder


@pytest.fixture(scope="module")
def published(dataset, tmp_path_factory):
    run("publish", dataset, folder := tmp_path_factory.mktemp("published"))
    return folder


@pytest.fixture(scope="module")
def depths(dataset):
    return {sample.key: sample.depth for sample in open_dataset(dataset)}


def test_the_checksums_cover_every_file(published):
    checked = subprocess.run(
        ["sha256sum", "-c", "SHA256SUMS"], cwd=published, capture_output=True, check=True
    )
    assert checked.stdout.count(b": OK") == len(contents(published)) - 1 == 8
    run("verify", published)


def test_mlcroissant_validates_it_and_yields_its_records(published, depths, tmp_path, monkeypatch):
    monkeypatch.setenv("CROISSANT_CACHE", str(tmp_path))
    import mlcroissant

    loaded = mlcroissant.Dataset(published / "croissant.json")
    records = list(loaded.records("depth"))
    assert not loaded.metadata.issues.errors
    assert len(records) == len(list(loaded.records("rgb"))) == 24
    for record in records:
        key = "{:08d}_{:03d}_{:03d}".format(
            *(record[f"depth/{n}"] for n in ("identity", "expression", "view"))
        )
        assert (np.array(record["depth/image"]) == depths[key]).all()


def test_datasets_and_wids_give_exact_depth(published, depths, tmp_path, monkeypatch):
    monkeypatch.setenv("WIDS_CACHE", str(tmp_path / "wids"))
    import datasets
    import wids

    (rows,) = datasets.load_dataset(str(published), cache_dir=str(tmp_path)).values()
    indexed = wids.ShardListDataset(
        str(published / "shardindex.json"), cache_dir=str(tmp_path / "wids")
    )
    assert len(rows) == len(indexed) == 24
    assert all((np.array(row["depth.png"]) == depths[row["__key__"]]).all() for row in rows)
    assert all(
        (np.array(indexed[i][".depth.png"]) == depths[indexed[i]["__key__"]]).all()
        for i in range(24)
    )


def test_the_cards_snippet_and_command_run(published, depths, tmp_path, monkeypatch):
    card, scope = (published / "README.md").read_text(), {}
    monkeypatch.chdir(published)
    exec(re.search("```python\n(.*?)```", card, re.S)[1], scope)
    assert all(
        (sample["depth.png"] == depths[sample["__key__"]] * 0.1).all()
        for sample in scope["dataset"]
    )
    monkeypatch.chdir(tmp_path)
    shutil.copy(published / "manifest.json", ".")
    run(*re.search("```sh\ndepthgen (.*)", card)[1].split())
    assert contents("rebuilt").items() < contents(published).items()


def test_a_restricted_model_gives_no_shard_picture_or_path(toy_path, tmp_path):
    run("render", "--ids=1", "--expr=1", "--model", toy_path, "--out", tmp_path / "a")
    assert "without shards" in run("publish", tmp_path / "a", tmp_path / "b").output
    assert set(contents(tmp_path / "b")) == METADATA
    assert not any(str(tmp_path.parent) in file.read_text() for file in (tmp_path / "b").iterdir())
    run(
        "render",
        "--recipe",
        tmp_path / "b/manifest.json",
        "--model",
        toy_path,
        "--out",
        tmp_path / "b",
    )
    run("verify", tmp_path / "b")


def test_an_unfinished_or_damaged_dataset_is_not_published(dataset, tmp_path):
    run(
        "render",
        "--ids=2",
        "--expr=1",
        "--shard-size=12",
        "--shards=0:1",
        "--out",
        tmp_path / "unfinished",
    )
    damaged = shutil.copytree(dataset, tmp_path / "damaged")
    (damaged / "000002.tar").write_bytes(b"x" + (damaged / "000002.tar").read_bytes()[1:])
    for name, cause in ("unfinished", "unfinished"), ("damaged", "000002.tar is altered"):
        assert (
            cause
            in run("publish", tmp_path / name, tmp_path / "out", "--no-shards", status=1).output
        )
    assert not (tmp_path / "out").exists()
    assert "unfinished" in run("publish", dataset, tmp_path / "unfinished", status=1).output


def test_publishing_resumes_and_writes_over_nothing_else(dataset, published, tmp_path):
    cut = shutil.copytree(published, tmp_path / "cut")
    for name in "manifest.json", "000002.tar":
        (cut / name).unlink()
    kept = (cut / "000000.tar").stat().st_ino
    run("publish", dataset, cut)
    assert (contents(cut), (cut / "000000.tar").stat().st_ino) == (contents(published), kept)
    (tmp_path / "README.md").write_text("mine")
    assert "already holds README.md" in run("publish", dataset, tmp_path, status=1).output
    assert (tmp_path / "README.md").read_text() == "mine"


def test_publishing_to_s3(s3, dataset):
    run("publish", dataset, "s3://bucket/published")
    run("verify", "s3://bucket/published")
    assert s3.exists("bucket/published/croissant.json")


def test_a_hub_repo_is_private_unless_asked_and_gets_the_manifest_last(
    dataset, published, tmp_path
):
    with loopback_hub(tmp_path) as (hub, env):
        command = ("publish", dataset, "hf://datasets/me/faces")
        hub["busy"] = 2
        assert "The hub is busy" in complete(*command, env=env)
        assert (hub["private"], hub["commits"][-1]) == (True, ["manifest.json"])
        assert hub["files"] == {file.name: file.read_bytes() for file in published.iterdir()}
        hub["commits"].clear()
        del hub["files"]["000001.tar"]
        complete(*command, env=env)
        assert [name for names in hub["commits"] for name in names if ".tar" in name] == [
            "000001.tar"
        ]
        hub["private"] = False
        assert "exists and is public" in complete(*command, env=env, status=1)


def test_the_hub_is_not_rendered_to_or_given_too_many_files(dataset, monkeypatch):
    assert "depthgen publish" in run("render", "--out=hf://datasets/me/faces", status=1).output
    monkeypatch.setattr("depthgen.publish.destinations.HubDestination.max_files", 8)
    assert "3 shards" in run("publish", dataset, "hf://datasets/me/faces", status=1).output


class Page(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_a_hostile_name_stays_text(dataset, tmp_path):
    from markdown_it import MarkdownIt

    run("publish", dataset, tmp_path / "a", "--name", HOSTILE)
    run("report", dataset, "--out", tmp_path / "r.html", "--name", HOSTILE)
    front, body = (tmp_path / "a/README.md").read_text().removeprefix("---\n").split("\n---\n", 1)
    line = " ".join(HOSTILE.split())
    assert (yaml.safe_load(front)["pretty_name"], yaml.safe_load(front)["license"]) == (
        line,
        "cc0-1.0",
    )
    assert json.loads((tmp_path / "a/croissant.json").read_text())["name"] == HOSTILE
    for page, shown in (
        (Page(MarkdownIt().render(body)), line),
        (Page((tmp_path / "r.html").read_text()), HOSTILE),
    ):
        assert shown in page.text
        assert not {"script", "a"} & {tag for tag, _ in page.tags}


@pytest.mark.parametrize(
    ("shape", "pictures"), [(("--ids=9", "--expr=3"), 4), (("--ids=1", "--expr=1"), 2)]
)
def test_the_report_is_self_contained_and_in_millimetres(tmp_path, shape, pictures):
    run("render", *shape, "--views=2", "--size=32", "--out", tmp_path)
    run("report", tmp_path, "--out", tmp_path / "r.html")
    text = (tmp_path / "r.html").read_text()
    sources = [attributes["src"] for _, attributes in Page(text).tags if "src" in attributes]
    assert [source[:15] for source in sources] == ["data:image/png;"] * pictures
    assert 70 < float(re.search(r"Outer eye corners<td>([\d.]+)", text)[1]) < 100


def test_publishing_again_keeps_the_users_files_and_mends_a_flipped_bit(
    dataset, published, tmp_path
):
    run("publish", dataset, tmp_path, "--no-shards")
    (tmp_path / "preview.png").write_text("my picture")
    (tmp_path / "README.md").write_text("my card")
    run("publish", dataset, tmp_path)
    (tmp_path / "000001.tar").write_bytes(b"x" + (dataset / "000001.tar").read_bytes()[1:])
    assert "README.md is your own" in run("publish", dataset, tmp_path, "--name=New").output
    assert [(tmp_path / name).read_text() for name in ("preview.png", "README.md")] == [
        "my picture",
        "my card",
    ]
    assert json.loads((tmp_path / "croissant.json").read_text())["name"] == "New"
    subprocess.run(["sha256sum", "-c", "SHA256SUMS"], cwd=tmp_path, check=True)


def test_the_card_never_denies_shards_that_are_there(dataset, published, tmp_path):
    for place in published, dataset:
        copy = shutil.copytree(place, tmp_path / place.name)
        assert "000000.tar" in run("publish", dataset, copy, "--no-shards", status=1).output
        assert contents(copy) == contents(place)


@pytest.mark.parametrize("views", ["--views=1", "--views=3", "--views=12", "--no-jitter"])
def test_the_card_gives_the_angles_that_the_samples_reach(tmp_path, views):
    run("render", "--ids=150", "--expr=1", "--size=8", views, "--out", tmp_path / "a")
    run("publish", tmp_path / "a", tmp_path / "b")
    said = re.search(r"to (\d+)° of yaw and (\d+)°", (tmp_path / "b/README.md").read_text())
    reached = np.abs([(one.yaw_deg, one.pitch_deg) for one in open_dataset(tmp_path / "a")]).max(0)
    assert np.ceil(reached).tolist() == list(map(int, said.groups()))
