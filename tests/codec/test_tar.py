import io
import tarfile

import numpy as np
import pytest

from depthgen.codec import tar
from depthgen.codec.files import Files

FILES = {f"key.n{size}": np.random.default_rng(size).bytes(size) for size in (0, 1, 511, 512, 9000)}


def test_tarfile_reads_samples_that_were_placed_in_any_order():
    members = {name[4:]: Files.joined([data[::-1], data]) for name, data in FILES.items()}
    size, _ = tar.sizes(members)
    out = np.full(2 * size, 255, np.uint8)
    tar.place(Files.joined([b"other", b"key"]), members, np.array([size, 0]), out)
    with tarfile.open(fileobj=io.BytesIO(out.tobytes() + tar.END)) as archive:
        others = [(f"other{name[3:]}", data[::-1]) for name, data in FILES.items()]
        assert [(m.name, archive.extractfile(m).read()) for m in archive] == [
            *FILES.items(),
            *others,
        ]
        assert not any(out[m.offset_data + m.size :][: -m.size % 512].any() for m in archive)
        assert {(m.mtime, m.uid, m.uname) for m in archive} == {(0, 0, "")}


def test_index_reads_what_tarfile_writes():
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w", format=tarfile.USTAR_FORMAT) as out:
        for name, data in FILES.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            out.addfile(member, io.BytesIO(data))
    data = file.getvalue()
    places = tar.index(data, len(FILES))
    assert {data[a:b].decode(): data[a + tar.BLOCK : c] for a, b, c in places} == FILES
    for archive, count in (data, 4), (data, 6), (data[: places[-1, 2] - 1], 5), (b"", 10**12):
        with pytest.raises(ValueError, match="whole files"):
            tar.index(archive, count)


@pytest.mark.parametrize(
    "last",
    ["bb.png bb.json", "b.json b.png", "b.png c.json", "b.png bb.json", "b.png b.jsox", "a b"],
)
def test_every_sample_must_have_the_first_ones_members_side_by_side(last):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w", format=tarfile.USTAR_FORMAT) as out:
        for name in "a.png", "a.json", *last.split():
            out.addfile(tarfile.TarInfo(name))
    places = tar.index(data := file.getvalue(), 4).reshape(2, 2, 3)
    if last == "bb.png bb.json":
        assert tar.suffixes(data, places) == ["png", "json"]
    else:
        with pytest.raises(ValueError, match="side by side"):
            tar.suffixes(data, places)
