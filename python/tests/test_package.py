"""The wheel's command and its package, apart from any library."""

import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import cuvet
import pytest


def test_the_command_has_the_packages_version_and_its_own_exit_status(command):
    assert subprocess.check_output([command, "--version"], text=True).split() == ["cuvet", cuvet.__version__]
    assert subprocess.run([sys.executable, "-m", "cuvet", "no-such-command"], capture_output=True).returncode == 2


def test_doctor_probes_the_driver_in_a_child(command, tmp_path):
    (tmp_path / "cuvet.py").write_text("raise SystemExit('the working directory was searched')")
    env = dict(os.environ)
    if machine := env.get("CUVET_TEST_MACHINE"):
        env["LD_LIBRARY_PATH"] = machine
    done = subprocess.run([command, "doctor", "--format=json"], env=env, cwd=tmp_path, capture_output=True, text=True)
    assert "sm_" in json.dumps({**json.loads(done.stdout), "findings": []})


def test_run_passes_on_the_exit_status_and_leaves_signals_alone(command):
    ignored = ["grep", "SigIgn", "/proc/self/status"]
    assert subprocess.check_output([command, "run", "--", *ignored]) == subprocess.check_output(ignored)
    assert subprocess.run([command, "run", "--", sys.executable, "-c", "raise SystemExit(7)"]).returncode == 7


def test_enabling_imports_neither_library():
    script = "import sys, cuvet; cuvet.enable(); print({'pycuda', 'cupy', 'numpy'} & sys.modules.keys())"
    env = {**os.environ, "PYTHONPATH": str(Path(__file__).parent / "fake")}
    assert subprocess.check_output([sys.executable, "-c", script], env=env, text=True) == "set()\n"


def test_a_library_that_cannot_be_hooked_still_imports(tmp_path):
    (tmp_path / "cupy.py").write_text("answer = 42")
    script = "import cuvet; cuvet.enable(); import cupy; print(cupy.answer, type(cupy.__loader__).__name__)"
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "42 SourceFileLoader\n"
    assert "cannot hook cupy" in done.stderr


def test_an_unknown_rule_is_refused():
    with pytest.raises(ValueError, match="no-such-rule"):
        cuvet.enable(allow=["no-such-rule"])


def test_the_package_is_typed_and_its_error_crosses_processes():
    assert (Path(cuvet.__file__).parent / "py.typed").exists()
    finding = cuvet.Finding(
        "argument-type", "error", "wrong", (), None, (cuvet.Location("a.py", 1, None, None),), "text"
    )
    error = pickle.loads(pickle.dumps(cuvet.KernelCallError([finding])))
    assert (error.findings, str(error)) == ((finding,), "text")
