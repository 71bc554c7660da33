"""`doctor` and `check` on a healthy GPU machine, and on the same machine broken in small ways."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import unittest
from pathlib import Path
from typing import Any

FILL = """
template <class T> __global__ void fill(T *x) { *x = 7; }
extern "C" int NAME() {
    int *x, seen = 0;
    cudaMalloc(&x, sizeof(int));
    cudaMemset(x, 0, sizeof(int));
    fill<int><<<1, 1>>>(x);
    cudaMemcpy(&seen, x, sizeof(int), cudaMemcpyDeviceToHost);
    return seen == 7;
}
"""


def output(*command: str | Path, **variables: str) -> str:
    return subprocess.run(command, env=os.environ | variables, stdout=subprocess.PIPE, text=True).stdout


def cuvet(*arguments: str | Path, **variables: str) -> Any:
    return json.loads(output("cuvet", *arguments, "--format", "json", **variables))


def faults(report: Any) -> list[str]:
    return [f"{one['rule']}: {one['message']}" for one in report["findings"] if one["severity"] != "note"]


def rules(report: Any) -> list[str]:
    return [fault.split(":")[0] for fault in faults(report)]


class Machine(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.folder)

    def test_doctor_finds_no_fault_and_agrees_with_nvidia_smi(self) -> None:
        print(output("cuvet", "doctor"))
        report = cuvet("doctor")
        self.assertEqual(faults(report), [])
        listing = output("nvidia-smi", "--query-gpu=name,compute_cap,driver_version", "--format=csv,noheader")
        name, capability, version = listing.splitlines()[0].split(", ")
        machine = report["machine"]
        self.assertEqual(machine["gpus"][0]["name"], name)
        self.assertEqual(machine["gpus"][0]["arch"], "sm_" + capability.replace(".", ""))
        self.assertIn(version, [machine["system"]["kernel_module"], machine["libcuda"]["loaded"]["version"]])

    def test_the_environment_has_no_fault_here_or_by_snapshot(self) -> None:
        site = sysconfig.get_path("platlib")
        print(output("cuvet", "check", site))
        snapshot = self.folder / "machine.json"
        snapshot.write_text(json.dumps(cuvet("doctor")))
        live, stored = cuvet("check", site), cuvet("check", site, "--machine", snapshot)
        self.assertEqual(live["targets"], stored["targets"])
        self.assertEqual(faults(live) + faults(stored), [])

    def test_pytorch_loads_the_copies_that_doctor_names(self) -> None:
        maps = output(sys.executable, "-c", "import torch; print(open('/proc/self/maps').read())")
        mapped = {Path(word) for word in maps.split() if word.startswith("/")}
        compared = 0
        for library in cuvet("doctor")["libraries"]:
            real = {path for path in mapped if path.name.startswith(library["name"])}
            if real and library["loaded"]:
                named = Path(library["loaded"]["path"]).expanduser().resolve()
                self.assertIn(named, real)
                compared += 1
        print(f"{compared} libraries compared")
        self.assertGreater(compared, 3)

    def test_hidden_gpus(self) -> None:
        for value in ["", "99", "all"]:
            report = cuvet("doctor", CUDA_VISIBLE_DEVICES=value)
            self.assertEqual(rules(report), ["hidden-gpus"], value)
            self.assertTrue(report["machine"]["hidden_gpus"])

    def test_stub(self) -> None:
        toolkit = Path(shutil.which("nvcc") or "").resolve().parents[1]
        (self.folder / "libcuda.so.1").symlink_to(toolkit / "lib64/stubs/libcuda.so")
        path = f"{self.folder}:{os.environ.get('LD_LIBRARY_PATH', '')}"
        self.assertEqual(rules(cuvet("doctor", LD_LIBRARY_PATH=path)), ["stub-driver"])

    def test_shared_kernels_are_reported_exactly_when_a_launch_is_lost(self) -> None:
        (self.folder / "fill.cu").write_text(FILL)
        (self.folder / "main.c").write_text("int a(), b(); int main() { return !(a() && b()); }")
        nvcc = ["nvcc", "-shared", "-arch=native", "-Xcompiler=-fPIC", "fill.cu"]
        nvcc += ["-static-global-template-stub=false", "-device-entity-has-hidden-visibility=false"]
        variants = {"exported": [], "symbolic": ["-Xlinker=-Bsymbolic"]}
        builds = [
            subprocess.Popen([*nvcc, *flags, f"-DNAME={name}", "-o", f"lib{name}{variant}.so"], cwd=self.folder)
            for variant, flags in variants.items()
            for name in "ab"
        ]
        self.assertEqual([build.wait() for build in builds], [0] * 4)
        for variant, broken in [("exported", True), ("symbolic", False)]:
            link = ["cc", "main.c", "-L.", f"-la{variant}", f"-lb{variant}", "-Wl,-rpath,$ORIGIN", "-o", variant]
            subprocess.run(link, cwd=self.folder, check=True)
            self.assertEqual(rules(cuvet("check", self.folder / variant)), ["shared-kernels"] * broken)
            self.assertEqual(subprocess.run([self.folder / variant]).returncode, int(broken))


if __name__ == "__main__":
    unittest.main()
