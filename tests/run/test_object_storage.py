import hashlib
import json
import random
import signal
import socketserver
import sys
import threading

import fsspec
import pytest

from depthgen import open_dataset
from depthgen.errors import StorageError
from depthgen.storage.remote import RemoteStore
from depthgen.storage.s3 import PART_BYTES
from tests.support.commands import ask, complete, run, start, wait_until
from tests.support.s3 import INTERCEPTORS

THREE_PARTS = random.Random(0).randbytes(2 * PART_BYTES + 5)


@pytest.fixture
def intercept():
    yield INTERCEPTORS.append
    INTERCEPTORS.clear()


def objects(fs, folder):
    names = fs.find(folder)
    return {
        name.removeprefix(f"{folder}/"): hashlib.sha256(fs.cat(name)).digest() for name in names
    }


def test_render_interrupt_resume_verify_and_read_on_s3(s3, job, reference, toy_path):
    url = "s3://bucket/faces"
    for goal, number in (3, signal.SIGINT), (12, signal.SIGKILL):
        child = start(*job, url)
        wait_until(lambda goal=goal: len(s3.glob("bucket/faces/*.tar")) >= goal)
        child.send_signal(number)
        child.communicate(timeout=60)
        shards = {k: v for k, v in objects(s3, "bucket/faces").items() if k.endswith(".tar")}
        assert shards.items() < reference.items()
        assert ask("info", url)["shards_done"] == len(shards)
    run(*job, url)
    assert objects(s3, "bucket/faces") == reference
    assert not s3.list_multipart_uploads("bucket")
    assert open_dataset(url)[7 * 600 + 5].key == open_dataset(url).open_shard(7).sample(5).key
    s3.pipe("bucket/faces/000003.tar", b"damage")
    assert list(ask("verify", url, status=1)["bad"]) == ["000003.tar"]
    run("verify", url, "--repair", "--model", toy_path)
    assert objects(s3, "bucket/faces") == reference


def test_two_runs_on_one_destination_cannot_corrupt_it(s3, job, reference):
    children = [start(*job, "s3://bucket/rivals", "--seed", seed) for seed in (0, 0, 1)]
    outputs = [child.communicate(timeout=300)[0] for child in children]
    winner = json.loads(s3.cat("bucket/rivals/manifest.json"))["recipe"]["seed"]
    assert [child.returncode for child in children] == [winner, winner, 1 - winner], outputs
    assert objects(s3, "bucket/rivals").keys() == reference.keys()
    run("verify", "s3://bucket/rivals")


def test_create_has_one_winner(s3):
    store = RemoteStore("s3://bucket/race")
    assert [store.create("name", data) for data in (b"first", b"second")] == [True, False]
    assert store.read("name", 100) == b"first"


def test_a_large_shard_travels_over_several_connections_at_once(s3, intercept):
    store, together = RemoteStore("s3://bucket/large"), threading.Barrier(3, timeout=60)
    seen = []

    def wait_for_the_others(request):
        if "partNumber" in request["QUERY_STRING"] or "HTTP_RANGE" in request:
            seen.append((request["REQUEST_METHOD"], together.wait()))

    intercept(wait_for_the_others)
    assert store.create("000000.tar", THREE_PARTS)
    assert not store.create("000000.tar", THREE_PARTS[::-1])
    assert store.read("000000.tar", len(THREE_PARTS)) == THREE_PARTS
    assert [method for method, _ in seen] == ["PUT"] * 6 + ["GET"] * 3
    assert not s3.list_multipart_uploads("bucket")


def test_a_failed_part_publishes_nothing_and_tidying_drops_only_our_own_parts(s3, intercept):
    store = RemoteStore("s3://bucket/parts")
    intercept(lambda request: "partNumber=2" in request["QUERY_STRING"] and (403, "AccessDenied"))
    with pytest.raises(StorageError, match="AccessDenied"):
        store.create("000000.tar", THREE_PARTS)
    assert (store.sizes(), s3.list_multipart_uploads("bucket")) == ({}, [])
    others = ["parts/film.mp4", "parts/more/000001.tar", "parts2/000001.tar"]
    for key in "parts/000001.tar", *others:
        s3.call_s3("create_multipart_upload", Bucket="bucket", Key=key)
    store.tidy()
    assert sorted(left["Key"] for left in s3.list_multipart_uploads("bucket")) == others
    s3.clear_multipart_uploads("bucket")


@pytest.mark.parametrize(
    ("status", "code", "times"),
    [(501, "NotImplemented", 99), (409, "ConditionalRequestConflict", 2)],
)
def test_a_store_that_refuses_conditional_writes_for_good_or_for_now(
    s3, intercept, job, status, code, times
):
    refusals, url = [(status, code)] * times, f"s3://bucket/{code}"
    intercept(lambda request: "HTTP_IF_NONE_MATCH" in request and refusals and refusals.pop())
    run(*job, url, "--ids=3")
    assert len(refusals) < times
    assert not RemoteStore(url).create("manifest.json", b"another")
    assert len(open_dataset(url)) == 720


def test_azures_secure_scheme_is_written_in_one_step(monkeypatch):
    from fsspec.implementations.memory import MemoryFileSystem

    class Azure(MemoryFileSystem):
        protocol, mv = "abfss", None

    monkeypatch.setitem(sys.modules["fsspec.registry"]._registry, "abfss", Azure)
    store = RemoteStore("abfss://container/faces")
    assert [store.create("name", data) for data in (b"first", b"second")] == [True, False]


def test_a_missing_bucket_is_a_clear_error(s3, job):
    assert "s3://absent/faces" in complete(*job, "s3://absent/faces", status=1)


@pytest.mark.parametrize("url", ["memory://faces", "local://{}"])
def test_other_fsspec_urls_work(job, reference, tmp_path, url):
    url = url.format(tmp_path)
    run(*job, url)
    assert objects(*fsspec.core.url_to_fs(url)) == reference


@pytest.mark.parametrize("chain", ["", "simplecache::"])
@pytest.mark.parametrize("password", ["hunter2", "hun/ter2", "h@ter2", "hun%40ter2"])
def test_a_password_in_a_url_is_never_shown(chain, password, tmp_path, monkeypatch):
    class Refusing(socketserver.StreamRequestHandler):
        def handle(self):
            self.wfile.write(b"220 ready\r\n")
            for line in self.rfile:
                self.wfile.write(b"331 more\r\n" if line.startswith(b"USER") else b"530 no " + line)

    monkeypatch.chdir(tmp_path)
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Refusing) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        # With a slash in it, a URL's host is what comes before the colon.
        url = f"{chain}ftp://127.0.0.1:{password}@127.0.0.1:{server.server_address[1]}/faces"
        for command in (
            ("info", url),
            ("verify", url),
            ("render", "--recipe", f"{url}/a.toml"),
            ("render", "--model", url),
            ("preview", ".", "--out", f"{url}.png"),
        ):
            output = run(*command, status=1).output
            assert ("ftp://127.0.0.1:" in output, "ter2" in output) == (True, False), output
        server.shutdown()
    assert not list(tmp_path.iterdir())
