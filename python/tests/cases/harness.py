"""Runs the cases of one library. Each case makes a mistake if `bad`, and is its correct twin otherwise.

    FILE list          prints what each mistake's finding must say, as JSON
    FILE enabled       runs everything under `cuvet.enable()`, and prints what was raised and warned, as JSON
    FILE mistake NAME  makes one mistake, with no use of cuvet
    FILE correct       runs every twin and correct program, with no use of cuvet

The line that a finding must point to ends in `# here`.
"""

import contextlib
import inspect
import json
import sys
import warnings

MISTAKES = {}
CORRECT = {}


def mistake(severity, rule, *phrases, raises="KernelCallError", under_run=True):
    """`under_run` is false for a mistake that does more harm when cuvet does not stop the launch."""

    def register(case):
        lines, first = inspect.getsourcelines(case)
        (line,) = [first + index for index, text in enumerate(lines) if text.rstrip().endswith("# here")]
        expected = {"severity": severity, "rule": rule, "phrases": phrases, "line": line, "under_run": under_run}
        MISTAKES[case.__name__] = case, {**expected, "raises": raises if severity == "error" else None}
        CORRECT[case.__name__] = lambda: case(False)
        return case

    return register


def correct(case):
    CORRECT[case.__name__] = case
    return case


def _outcome(case, *args):
    findings, classes, text = [], [], ""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            case(*args)
        except Exception as error:
            findings += getattr(error, "findings", ())
            classes, text = [each.__name__ for each in type(error).__mro__], str(error)
    for warning in caught:
        if hasattr(warning.message, "finding"):
            findings.append(warning.message.finding)
            text += str(warning.message)
    found = [[each.severity, each.rule, each.locations[0].file, each.locations[0].line] for each in findings]
    return {"findings": found, "classes": classes, "text": text}


def main():
    mode = sys.argv[1]
    if mode == "list":
        print(json.dumps({name: expected for name, (_, expected) in MISTAKES.items()}))
    elif mode == "enabled":
        import cuvet

        cuvet.enable()
        good = {name: _outcome(case) for name, case in CORRECT.items()}
        bad = {}
        for name, (case, _) in MISTAKES.items():
            cuvet.enable()  # Forgets which warnings were given.
            bad[name] = _outcome(case, True)
        print(json.dumps({"correct": good, "mistakes": bad}))
    elif mode == "mistake":
        with contextlib.suppress(Exception):
            MISTAKES[sys.argv[2]][0](True)
    else:
        for case in CORRECT.values():
            case()
