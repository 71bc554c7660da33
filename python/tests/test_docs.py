"""The output that the manual shows is what cuvet prints."""

import json
import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"
pytestmark = pytest.mark.parametrize("setting", ["pycuda"], indirect=True)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def test_the_example(setting, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(blocks("python.md", "python")[0])
    printed = setting.run(script, with_package=True).stderr.replace(str(tmp_path), "/home/me")
    assert printed.endswith(blocks("python.md", "text")[0])


def test_the_guide(setting):
    mistakes = json.loads(setting.output(setting.cases, "enabled", with_package=True))["mistakes"]
    printed = {line for outcome in mistakes.values() for line in outcome["text"].splitlines()}
    assert set("".join(blocks("guides/python.md", "text")).splitlines()) <= printed
