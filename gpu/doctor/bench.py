"""Times `doctor` beside the driver's start-up, and `check` of this Python environment beside cuobjdump."""

import json
import os
import resource
import statistics
import subprocess
import sys
import sysconfig
import time
from concurrent.futures import ThreadPoolExecutor


def seconds(*command: str) -> float:
    start = time.perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    return time.perf_counter() - start


def processor_time() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    pairs = [(seconds("cuvet", "probe"), seconds("cuvet", "doctor")) for _ in range(3)]
    driver, doctor = (statistics.median(times) for times in zip(*pairs))
    print(f"driver start-up {driver:.2f} s, doctor {doctor:.2f} s: {doctor - driver:+.2f} s", flush=True)

    command = ["cuvet", "check", sysconfig.get_path("platlib"), *sys.argv[1:]]
    report = json.loads(subprocess.run([*command, "--format", "json"], stdout=subprocess.PIPE).stdout)
    files = {file["path"].split("!")[0] for file in report["targets"][0]["files"] if file["modules"]}
    check = statistics.median(seconds(*command) for _ in range(3))
    size = sum(map(os.path.getsize, files)) / 1e9
    print(f"check {check:.2f} s; {len(files)} files with device code, {size:.1f} GB", flush=True)

    # cuobjdump has one thread, so its processor time is the least that a loop over the files would take.
    # It needs up to 6 GiB a file, which bounds how many run at once.
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    workers = max(1, min(os.cpu_count() or 1, memory // (6 << 30)))
    before, start = processor_time(), time.perf_counter()
    with ThreadPoolExecutor(workers) as pool:
        for path in sorted(files, key=os.path.getsize, reverse=True):
            pool.submit(seconds, "cuobjdump", "-lelf", "-lptx", path)
    serial, parallel = processor_time() - before, time.perf_counter() - start
    print(f"cuobjdump -lelf -lptx, file by file: {serial:.1f} s, {serial / check:.0f} times check")
    print(f"cuobjdump -lelf -lptx, {workers} at once: {parallel:.1f} s, {parallel / check:.0f} times check")


if __name__ == "__main__":
    main()
