"""A command may tune its process. A library call must leave its host's alone."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.extraction import write_images

STATE = """
import gc, json, os, resource

def state():
    block = bytearray(64 << 20)  # by default, glibc maps so large a block by itself, and gives it back when it is freed
    before = int(open("/proc/self/statm").read().split()[0])
    del block
    gives_back = int(open("/proc/self/statm").read().split()[0]) < before
    files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return {"environment": dict(os.environ), "files": files, "frees": gives_back, "collects": gc.isenabled()}

resource.setrlimit(resource.RLIMIT_NOFILE, (100, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
"""
LIBRARY = """
if __name__ == "__main__":
    from pathlib import Path
    import cv2  # whose import adds to LD_LIBRARY_PATH
    from m4c.pipeline.extraction.extract import extract
    from m4c.pipeline.settings import PipelineSettings
    from m4c.pipeline.store import writer
    from m4c.pipeline.store.reader import Store

    before = state()
    settings = PipelineSettings(words={"file": "vectors.bin"}, regions={"detector": "none"})
    extract(settings, images=Path("images"), ocr_from=[Path("ocr.jsonl")], out=Path("by workers"))
    extract(settings, images=None, ocr_from=[Path("ocr.jsonl")], out=Path("in this process"))
    store, writer.SHARD_BYTES = Store("by workers"), 1
    writer.write_store(Path("many"), ((str(number), store.read("0.png")) for number in range(60)), store.recipes)
    store = Store("many")
    records = [store.read(name) for name in store.names]  # from more shards than files may be open
    print(json.dumps([before, state()]))
"""
COMMAND = """
from m4c.pipeline.base.process import tune_process

os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
os.cpu_count = lambda: 64
tune_process()
print(json.dumps(state()))
"""


def run_program(text, **environment):
    Path("host.py").write_text(STATE + text)
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("OMP_", "MALLOC_"))}
    return json.loads(subprocess.check_output([sys.executable, "host.py"], env=inherited | environment))


def test_extracting_and_reading_change_nothing_in_their_host():
    write_images(range(2))
    before, after = run_program(LIBRARY)
    changed = {name for name, _ in before.pop("environment").items() ^ after.pop("environment").items()}
    assert not changed
    assert after == before and before["frees"]


def test_a_command_tunes_its_process_but_keeps_the_users_choices():
    tuned = run_program(COMMAND, OMP_WAIT_POLICY="ACTIVE")
    assert tuned["files"] > 100 and not tuned["frees"]
    assert (tuned["environment"]["OMP_NUM_THREADS"], tuned["environment"]["OMP_WAIT_POLICY"]) == ("1", "ACTIVE")
