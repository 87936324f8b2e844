"""Plans with hardware files as people save them, and with each kind of mistake."""

import json
import subprocess
import sys
from pathlib import Path

sample, program, folder = map(Path, sys.argv[1:])
folder.mkdir(exist_ok=True)
text = sample.read_text()


def plan(contents, path=folder / "hardware.json"):
    if contents is not None:
        path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    command = ["serrate", "plan", program, "--json", "--hardware", path]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def changed(old, new):
    assert old in text
    return text.replace(old, new, 1)


expected = json.loads(plan(text).stdout)
assert expected["hardware"] == json.loads(text)
for same in [
    text.encode("utf-8-sig"),
    text.replace("\n", "\r\n").encode("utf-16"),
    json.dumps(json.loads(text), indent="\t", sort_keys=True),
    json.dumps(expected["hardware"], separators=(",", ":")),
    changed('"size": 4', '"size": 4.0'),
]:
    outcome = plan(same)
    assert outcome.returncode == 0 and json.loads(outcome.stdout) == expected, (same, outcome)

POSITIVE = "must be a positive number"
for contents, message in [
    ("", "it must be an object with the fields name, flops,"),
    ("[" * 50000, "it must be an object"),
    (" " * 70000, "it is larger than 64 KiB"),
    ("{}", "'flops' is missing"),
    (text[:-3], "line 10: "),
    (text + text, "there is more text after the object"),
    (changed('"f32": 1e6, ', ""), "line 3: 'flops.f32' is missing"),
    (changed('"bf16"', '"bfloat16"'), "'flops.bfloat16' is not a field; there are f64, f32,"),
    (changed('"bandwidth": 1e6', '"bandwith": 1e6'), "line 5: 'memory.bandwith' is not a field"),
    (changed('"bf16"', '"f32"'), "'flops.f32' is given twice"),
    (changed("0.001", "0"), f"'launch_overhead' {POSITIVE}"),
    (changed("0.001", "-1"), f"'launch_overhead' {POSITIVE}"),
    (changed("0.001", '"7us"'), 'but is "7us"'),
    (changed("0.001", "null"), f"'launch_overhead' {POSITIVE}"),
    (changed("0.001", "[1]"), "but is a list"),
    (changed("4e6", "NaN"), f"'flops.bf16' {POSITIVE}"),
    (changed("4e6", "Infinity"), f"'flops.bf16' {POSITIVE}"),
    (changed("4e6", "1e999"), f"'flops.bf16' {POSITIVE}"),
    (changed("4e6", "4,000,000"), "'flops.000' is not a field"),
    (changed('{"f32": 1e6, "bf16": 4e6}', "1e6"), "'flops' must be an object"),
    (changed('"size": 4', '"size": 2.5'), "'network[0].size' must be a whole number of devices"),
    (changed('"size": 4, ', ""), "'network[0].size' is missing; only the last level"),
    (changed('{"bandwidth": 1e3', '{"size": 4, "bandwidth": 1e3'), "devices, more than 4"),
    (changed(', "latency": 1}', "}"), "'network[1].latency' is missing"),
    (json.dumps({**json.loads(text), "network": []}), "'network' must be a list of one or more"),
]:
    outcome = plan(contents)
    assert outcome.returncode == 1 and not outcome.stdout, (message, outcome)
    assert "hardware.json'" in outcome.stderr and message in outcome.stderr, (message, outcome)

assert "No such file" in plan(None, folder / "absent.json").stderr
assert "Is a directory" in plan(None, folder).stderr
