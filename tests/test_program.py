import json
import os
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from advopt import Choice, Program
from advopt.cli import main
from advopt.errors import InputError
from advopt.simulation.calling import Fault, call
from advopt.simulation.fingerprint import fingerprint
from advopt.space import Space


def program(code, *arguments, **options):
    return Program([sys.executable, "-c", f"import os, sys\n{code}", *arguments], **options)


def test_the_shipped_example(configs, tmp_path, monkeypatch):
    monkeypatch.chdir(configs.parent)
    options = ["--directory", str(tmp_path), "--rounds", "6"]
    main(["calibrate", "--config", "configs/external_program.yaml", *options])
    result = json.loads((tmp_path / "result.json").read_text())
    for name, truth in {"lifetime": 1.5, "smearing": 0.3}.items():
        assert abs(result["params"][name] - truth) < 3.5 * result["errors"][name] < 0.7


def test_values_stay_text_and_each_call_has_its_own_folder(tmp_path):
    (tmp_path / "card").write_text("{A:b} {n} {other}")
    text = "$(touch x); {n} `a` 'b"
    code = f"assert sys.argv[1] == bytes.fromhex('{text.encode().hex()}').decode()\n"
    code += "assert os.listdir() == ['card'] and open('card').read() == sys.argv[1] + ' 1 {other}'\n"
    code += "open(sys.argv[2], 'w').write('7')"
    simulator = program(code, "{A:b}", "{output}", inputs={"card": str(tmp_path / "card")})
    for seed in (0, 1):
        assert call(simulator, {"A:b": text}, 1, seed).values.tolist() == [[7]]


@pytest.mark.parametrize(
    ("code", "cause", "detail"),
    [
        ("sys.stderr.write('x' * 10**6 + 'the end'); sys.exit(3)", "status 3", "the end"),
        ("os.kill(os.getpid(), 11)", "Segmentation fault", ""),
        ("print('done', file=sys.stderr)", "events.csv: No such file", "done\n"),
        ("open('events.csv', 'w').write('1\\n2\\n')", "asked for 3 events, but returned 2", ""),
        ("open('events.csv', 'w').write('1,1\\n2,2\\n3')", "fields", ""),
        ("open('events.csv', 'w').write('1\\nnan\\n3')", "non-finite", ""),
    ],
)
def test_a_failed_call_keeps_its_cause_and_the_end_of_stderr(code, cause, detail):
    fault = call(program(code), {}, 3, 0)
    assert isinstance(fault, Fault) and cause in fault.cause
    assert fault.detail.endswith(detail) and len(fault.detail) <= 2000


def test_a_timeout_ends_the_children_too(tmp_path):
    code = "import time\nif not os.fork(): open(sys.argv[1], 'w').write(str(os.getpid()))\ntime.sleep(600)"
    assert "no answer within 3 s" in call(program(code, str(tmp_path / "pid"), timeout=3), {}, 1, 0).cause
    status = Path("/proc") / (tmp_path / "pid").read_text() / "status"
    for _ in range(100):
        if not status.exists() or "zombie" in status.read_text():
            return
        time.sleep(0.1)
    pytest.fail("the child is still running")


@pytest.mark.parametrize(("text", "count"), [("", 0), ("x\\n", 0), ("x\\n1.5\\n", 1)])
def test_a_program_with_a_cut_may_write_fewer_events(text, count):
    assert len(call(program(f"open('events.csv', 'w').write('{text}')", cut=True), {}, 3, 0)) == count


def test_what_cannot_work_is_refused_at_once():
    with pytest.raises(InputError, match="no shell"):
        Program("simulate --events {n}")
    with pytest.raises(InputError, match="not found"):
        Program(["no-such-program"])
    with pytest.raises(InputError, match=r"never told \{mu\}, \{seed\}"):
        program("", "{nu}", "{n}").check_space(Space({"mu": Choice([0, 1])}))


def test_editing_the_script_changes_the_fingerprint(tmp_path):
    script, prints = tmp_path / "simulate.py", []
    for text in ("a = 1", "a = 1", "a = 2"):
        script.write_text(text)
        prints.append(fingerprint(Program([sys.executable, os.fspath(script)])))
    assert len(np.unique(prints)) == 2
