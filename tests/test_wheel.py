"""The wheel, installed outside the checkout, where it can keep no cache."""

import subprocess
import sys

from tests.support.commands import complete
from tests.support.pages import ROOT


def test_the_wheel_does_the_main_job_with_a_read_only_home(tmp_path):
    site, work = tmp_path / "site", tmp_path / "Zoë's données 1"
    offline = ["--no-deps", "--no-index", "--no-build-isolation", "--disable-pip-version-check"]
    subprocess.run([sys.executable, "-m", "pip", "install", *offline, "-t", site, ROOT], check=True)
    assert {path.name for path in site.glob("[!b]*") if "-" not in path.name} == {
        "depthgen",
        "recognition",
    }
    # A file in a folder's place stops root too, which permissions would not.
    for cache in list(site.rglob("__pycache__")):
        cache.rename(cache.with_name("compiled"))
        cache.touch()
    (home := tmp_path / "home").touch()
    work.mkdir()
    env = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "DEPTHGEN_CACHE", "NUMBA_CACHE_DIR"], str(home))
    env["PYTHONPATH"] = str(site)
    rebuilding = complete("render", "--recipe", ROOT / "manifests/small.json", cwd=work, env=env)
    assert "Every shard has the content that the manifest records" in rebuilding
    complete("publish", "dataset", "published", "--no-shards", cwd=work, env=env)
    assert "CC0" in (work / "published/README.md").read_text("utf-8")
    where = [sys.executable, "-c", "import depthgen; print(depthgen.__file__)"]
    assert subprocess.check_output(where, cwd=work, env=env, text=True).startswith(str(site))
