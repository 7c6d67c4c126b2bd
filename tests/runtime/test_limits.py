import io
import zipfile

import pytest

from nnseg.runtime import memory
from nnseg.runtime.archives import open_zip
from nnseg.runtime.errors import NnsegError
from nnseg.runtime.limits import require_memory


@pytest.mark.parametrize(
    "files",
    [
        {
            "own": "0::/job/step",
            "job/step/memory.max": "max",
            "job/memory.max": "300000000",
            "job/memory.stat": "anon 90000000\nfile 200000000\nshmem 10000000",
        },
        {
            "own": "5:cpu,cpuacct:/docker/1\n4:memory:/docker/1",
            "memory/memory.limit_in_bytes": "300000000",
            "memory/memory.stat": "total_cache 200000000\ntotal_rss 100000000",
        },
    ],
    ids=["a cluster's job", "an older container"],
)
def test_memory_is_that_of_the_job_and_not_of_the_machine(files, tmp_path, monkeypatch):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "own")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    monkeypatch.setattr(memory, "_limited_groups", memory._limited_groups.__wrapped__)
    require_memory(200_000_000, "a")
    with pytest.raises(NnsegError, match=r"needs 0\.3 GB of memory, and 0\.2 GB is free"):
        require_memory(300_000_000, "a")


def zipped(size, method=zipfile.ZIP_DEFLATED):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", method) as archive:
        archive.writestr("a", bytes(size))
    return content


def test_a_zip_that_could_unpack_without_bound_is_refused_unread():
    assert open_zip(zipped(1_000), "a.zip", most_bytes=1_000).read("a") == bytes(1_000)
    with pytest.raises(NnsegError, match=r"a\.zip: it unpacks to 1,001 bytes"):
        open_zip(zipped(1_001), "a.zip", most_bytes=1_000)
    with pytest.raises(NnsegError, match="packed by a method"):
        open_zip(zipped(1, zipfile.ZIP_BZIP2), "a.zip", most_bytes=1_000)


def test_a_zip_with_a_password_says_so():
    content = bytearray(zipped(1).getvalue())
    content[content.index(b"PK\1\2") + 8] |= 1
    with pytest.raises(NnsegError, match="password"):
        open_zip(io.BytesIO(content), "a.zip", most_bytes=1_000)
