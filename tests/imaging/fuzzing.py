"""Damaging small files at random, and reading them under a cap on memory. It runs as a process of its own.

`NNSEG_FUZZ_ROUNDS=5000 pytest tests/imaging/test_fuzzing.py` is a long campaign.
"""

import faulthandler
import random
import re
import resource
import signal
import sys
import traceback
import warnings
from pathlib import Path

import numpy as np
import psutil

from nnseg.imaging.io import known_ending, read_image, read_mask
from nnseg.imaging.opening import open_images, open_mask
from nnseg.runtime.errors import NnsegError

SPARE_BYTES, MOST_CPU_SECONDS = 1 << 30, 2
BINARY = [
    b"\0",
    b"\xff",
    b"\xff\x7f",
    b"\x7f\xff",
    b"\0\x80",
    b"\0\0\0\0",
    b"\xff\xff\xff\x7f",
    b"\0\0\x80\x7f",
    b"\x01",
]
NUMBERS = [b"0", b"-1", b"1e9", b"1e-9", b"9e99", b"nan", b"inf", b"99999", b"4294967296", b"", b"1,5", b"2", b"40"]


def damaged(whole, rng):
    """Return the damaged bytes, and whether they are only cut short."""
    at = rng.randrange(len(whole) if rng.random() < 0.5 else min(len(whole), 700))
    start, rest, span = whole[:at], whole[at:], rng.randrange(1, 40)
    kind = rng.choice(["cut", "zeros", "bit", "bit", "binary", "binary", "number", "number", "lost", "twice"])
    if kind == "number" and (numbers := list(re.finditer(rb"-?\d[\d.]*", whole))):
        old, new = rng.choice(numbers), rng.choice(NUMBERS)
        keeps_length = whole[128:132] == b"DICM"
        return whole[: old.start()] + (new.ljust(len(old[0]))[: len(old[0])] if keeps_length else new) + whole[
            old.end() :
        ], False
    value = rng.choice(BINARY)
    ends = {"cut": b"", "zeros": bytes(len(rest)), "lost": rest[span:], "twice": rest[:span] + rest}
    ends["bit"] = bytes([rest[0] ^ 1 << rng.randrange(8)]) + rest[1:]
    return start + ends.get(kind, value + rest[len(value) :]), kind == "cut"


def read(path):
    """A file called mask is read as one. Any DICOM series beside it is its image."""
    if known_ending(path) and path.name.startswith("mask"):
        return [read_mask(path).labels]
    if known_ending(path):
        image = read_image(path)
        return [image.voxels, image.grid.affine]
    if path.name.startswith("mask"):
        image = open_images(path.parent / "ct")[0] if (path.parent / "ct").exists() else None
        return [open_mask(path, image=image).read_mask().labels]
    images = [source.read_image() for source in open_images(path.parent)]
    return [part for image in images for part in (image.voxels, image.grid.affine)]


def fault(path, expected, *, must_match):
    try:
        found = read(path)
    except NnsegError as error:
        is_helpful = str(path.parent) in str(error) and re.search(r"[.)] [A-Z].*\.$", str(error), re.DOTALL)
        return "" if is_helpful else f"its message lacks the file or a cure: {error}"
    except Exception:
        return traceback.format_exc(limit=-3)
    is_same = len(found) == len(expected) and all(map(np.array_equal, found, expected))
    return "it reads as something else" if must_match and not is_same else ""


def faults(path, rounds):
    whole, expected = path.read_bytes(), read(path)
    has_checksums = path.suffix in (".gz", ".png")
    for seed in range(rounds):
        content, is_cut = damaged(whole, random.Random(seed))
        path.write_bytes(content)
        signal.setitimer(signal.ITIMER_PROF, MOST_CPU_SECONDS)
        if found := fault(path, expected, must_match=is_cut or has_checksums):
            yield f"{path}, seed {seed}: {found}"
    path.write_bytes(whole)


def cap_memory():
    most = psutil.Process().memory_info().vms + SPARE_BYTES
    resource.setrlimit(resource.RLIMIT_AS, (most, most))


if __name__ == "__main__":
    faulthandler.enable()
    faulthandler.register(signal.SIGPROF, chain=True)  # A slow read says where it is, and ends the process.
    paths = [Path(name) for name in sys.argv[2:]]
    for each in paths:
        read(each)  # Every library is loaded before the cap.
    cap_memory()
    warnings.simplefilter("error", RuntimeWarning)
    for each in paths:
        for line in faults(each, int(sys.argv[1])):
            print("FAULT", line, flush=True)  # noqa: T201
