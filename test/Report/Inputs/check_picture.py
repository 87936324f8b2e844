"""Uses the pages of several programs in Chromium. Usage: check_picture.py ROOT SCRATCH."""

import html
import json
import re
import signal
import subprocess
import sys
from pathlib import Path

from browser import Browser

INPUTS = Path(__file__).parent
ROOT, SCRATCH = map(Path, sys.argv[1:])


def run(*command, text=None):
    return subprocess.run(command, input=text, check=True, stdout=subprocess.PIPE, text=True).stdout


def draw(name, program):
    """Returns the page's path, and the plan as JSON."""
    source, page = SCRATCH / f"{name}.mlir", SCRATCH / f"{name}.html"
    source.write_text(program)
    plan = run("serrate", "plan", source, "--html", page, "--json", "--notation=serrate")
    return page, json.loads(plan)


def named_layers(count):
    return run(sys.executable, INPUTS / "named_layers.py", str(count))


def text_of(browser, selector):
    return " ".join(browser.each(selector)).replace("\xa0", " ")


def holding(browser, device):
    browser.type("#tensor-view input", str(device))
    return text_of(browser, "#tensor-view .status")


def compare_with_layout(browser, plan, argument, devices):
    """Each device is told its box, and its tile has the colour of the cell that is chosen."""
    value = plan["arguments"][argument]
    mesh = ",".join(f"{axis['name']}={axis['size']}" for axis in plan["mesh"])
    shape = ",".join(map(str, value["shape"]))
    options = ["--shape", shape, "--mesh", mesh, "--sharding", value["sharding"], "--json"]
    shards = json.loads(run("serrate", "layout", *options))["shards"]
    browser.click(f'[data-tensor="{argument}"]')
    for device in devices:
        sizes, offsets = shards[device]
        said = holding(browser, device)
        assert said.startswith(f"Device {device} "), said
        assert "x".join(map(str, sizes)) + "x" + value["element_type"] in said, (said, sizes)
        box = ", ".join(f"{at}:{at + size}" for size, at in zip(sizes, offsets, strict=True))
        assert ("holds nothing" if 0 in sizes else f"[{box}]") in said, (said, box)
        chosen = f'#tensor-view .cell.chosen, #tensor-view .chosen[data-device="{device}"]'
        colours = browser.each(chosen, "getComputedStyle(each).backgroundColor")
        assert len(colours) == (0 if value["name"] == "replicated" else 2), said
        assert len(set(colours)) <= 1, colours


def check_layouts(browser):
    page, plan = draw("layouts", (INPUTS / "layouts.mlir").read_text())
    browser.open(page)
    numbers = {value["name"]: number for number, value in enumerate(plan["arguments"])}
    for name in sorted(numbers.keys() - {"rank0", "number", "dynamic", "offsets", "jagged"}):
        compare_with_layout(browser, plan, numbers[name], range(8))

    for name, cells, trait, said in [
        ("uneven", list("04152637"), "Uneven", "[3:6, 4:7]: 3x3xf32, 36 B"),
        ("empty", list("01234567"), "Empty shards", "[4:5]: 1xi8, 1 B"),
        ("partial", ["0\u20133", "4\u20137"], "sum of 4 terms", "term 1 of [4:8, 0:4]"),
        ("subaxes", list("02461357"), "8 shards", "(x = 1, y = 1)"),
        ("rank0", ["0\u20137"], "Replicated", "holds the value"),
        ("number", ["0\u20137"], "Replicated", "holds the value"),
        ("dynamic", list("01234567"), "Dynamic", "[piece 1, 2:4]: ?x2xf32."),
        ("offsets", ["0, 4", "1, 5", "2, 6", "3, 7"], "Fenceposts", "[2:5]"),
        ("jagged", ["0, 4", "1, 5", "2, 6", "3, 7"], "Jagged", "if evenly filled"),
    ]:
        browser.click(f'[data-tensor="{numbers[name]}"]')
        assert browser.each("#tensor-view .cell") == cells, name
        assert trait in text_of(browser, ".traits"), name
        assert said in holding(browser, 5), name
    assert "depends on the inputs" in text_of(browser, "#memory")
    assert "never communicate" in text_of(browser, "#collectives")


def check_large_meshes(browser):
    program = """serrate.mesh @mesh <x = 64, y = %d>
    func.func @main(
        %%a: tensor<1000x999xf32> {serrate.sharding = #serrate.sharding<@mesh, [{y}, {x}]>},
        %%b: tensor<5000xf32> {serrate.sharding = #serrate.sharding<@mesh, [{y, x}]>}) { return }"""
    for size in (8, 64):
        page, plan = draw(f"mesh{size}", program % size)
        browser.open(page)
        for argument in (0, 1):
            compare_with_layout(browser, plan, argument, [77, 64 * size - 1])
            assert len(browser.each("#tensor-view .cell", "0")) == 64 * size

    browser.open(draw("vast", program % 16384)[0])
    assert "up to 16,384 devices" in text_of(browser, "#tensor-view")


def check_figures(browser):
    """Every collective of each program has its row, its reason and a chain that ends in it."""
    programs = [ROOT / "examples/jagged_pooling.mlir"]
    for name in ("fsdp_mlp_train", "scan_layers", "conv_net"):
        programs.append(ROOT / f"test/Corpus/Inputs/{name}.mlir")
    for program in programs:
        name = program.stem
        page, plan = draw(name, program.read_text())
        browser.open(page)
        for key, unit in [("bytes_sent", "byte"), ("peak_bytes", "byte")]:
            assert f"{plan[key]:,} {unit}" in text_of(browser, "#totals"), (name, key)
        assert f"{plan['contraction_flops']:,} flop" in text_of(browser, "#totals"), name

        browser.each(".collectives > .more", "each.click()")
        browser.each(".collective", "each.open = true")
        browser.click("h1")
        costs = browser.each(".collective .figure", "each.title")
        costs = [float(cost.split()[0].replace(",", "")) for cost in costs]
        assert costs == sorted((each["bytes_sent"] for each in plan["collectives"]), reverse=True)
        reasons = [each["reason"] for each in plan["collectives"]]
        assert sorted(browser.each(".reason")) == sorted(reasons), name
        ends = browser.each(".collective", "each.querySelector('.chain .last b').textContent")
        assert ends == browser.each(".collective .kind"), name


def check_time_and_phases(browser):
    page, plan = draw("training", (ROOT / "test/Report/Inputs/training.mlir").read_text())
    browser.open(page)
    totals = text_of(browser, "#totals").replace("\N{NO-BREAK SPACE}", " ")
    assert "90 \N{MICRO SIGN}s communicating" in totals, totals
    assert "estimates for h100" in text_of(browser, "#totals-note")
    phases = ["forward", "backward", "optimizer"]
    assert [each["phase"] for each in plan["collectives"]] == phases
    for marks in (".collective .phase", ".phases .phase", ".phase-band span"):
        assert browser.each(marks) == phases, marks

    browser.open(draw("jagged", (ROOT / "test/Cost/expected-bytes.mlir").read_text())[0])
    assert "if rows are evenly filled" in text_of(browser, "#totals")
    assert not browser.each("[data-phase]")


def check_deep_model(browser):
    page, plan = draw("deep", named_layers(96))
    assert page.stat().st_size < 120_000
    browser.open(page)
    assert len(browser.each("*", "0")) < 2000
    assert "layers.{0..95}.down" in text_of(browser, "summary")
    assert "\xd796" in text_of(browser, "summary")

    browser.each(
        ".reasons select", "(each.selectedIndex = 95, each.dispatchEvent(new Event('input')))"
    )
    assert browser.each(".reason") == [plan["collectives"][95]["reason"]]
    steps = [" ".join(step.split()) for step in browser.each(".chain li > span")]
    assert steps == [
        "layers.95.up.weight is annotated with model",
        "layers.95.up linalg.matmul \xb7 model.py:20",
        "layers.95.down leaves a sum pending linalg.matmul \xb7 model.py:21",
        "all_reduce among 3 devices",
    ], steps
    browser.click(".chain li:nth-child(3) .link")
    assert "[{data}, {}], partial sum {model}" in text_of(browser, ".signature")

    # Of 10 columns the last of three devices has 2, in each of 192 weights, beside its 4x6 inputs.
    browser.type("#memory input", "2")
    assert f"{(192 * 6 * 2 + 24) * 4 / 1024:.1f} KiB of arguments" in text_of(
        browser, "#memory .status"
    )


def check_keyboard(browser):
    browser.open(SCRATCH / "deep.html")
    browser.press("/")
    browser.call("Input.insertText", text="LAYERS.71.up")
    assert browser.each(".tensor b") == ["layers.71.up.weight", "layers.71.up"]
    for key in ("ArrowDown", "ArrowDown", "Tab", "ArrowRight", "ArrowDown"):
        browser.press(key)
    assert browser.each("#tensor-view h3") == ["layers.71.up"]
    assert "Device 4 (data = 1, model = 1) holds [4:8, 4:8]" in text_of(browser, "#tensor-view")

    browser.each("summary", "each.focus()")
    browser.press("Enter")
    assert browser.each(".collective", "each.open") == [False]
    browser.type("#tensor-search", "absent")
    assert text_of(browser, "#tensor-count").startswith("0 of")


def check_appearance(browser):
    def is_dark():
        (colour,) = browser.each("body", "getComputedStyle(each).backgroundColor")
        return int(re.search(r"\d+", colour)[0]) < 128

    for name, theme in [("deep", "dark"), ("mesh8", "light"), ("fsdp_mlp_train", "light")]:
        browser.open(SCRATCH / f"{name}.html", width=360, theme=theme)
        assert browser.evaluate("document.documentElement.scrollWidth") <= 360, name
        assert is_dark() == (theme == "dark")
        browser.click("#theme")
        assert is_dark() != (theme == "dark")


def check_hostile_names(browser):
    name = "</script><!--<script><img src=x onerror=alert(1)>&amp;{{data}}'\u2028\u00e9"
    program = named_layers(1).replace("layers.0", name).replace("/src/model", name)
    program = re.sub(r"\bdata\b(?!}})", lambda _: f'"{name}"', program)
    page, _ = draw("<b>&lt;", program)
    browser.open(page)
    assert browser.each("img, h1 *") == []
    assert browser.each("h1") == ["<b>&lt;.mlir"]
    assert f"{name}.up.weight" in browser.each(".tensor b")
    assert f"{name} = 2" in browser.each("#mesh code")
    assert f"{name}.up.weight" in text_of(browser, ".reason")


def check_frames(browser):
    """As writeHtmlFrame shows them in a notebook."""
    frame = '<iframe sandbox="allow-scripts" srcdoc="%s"></iframe>'
    pages = [(SCRATCH / f"{name}.html").read_text() for name in ("layouts", "deep")]
    notebook = SCRATCH / "notebook.html"
    frames = "".join(frame % html.escape(page) for page in pages)
    notebook.write_text(f'<meta charset="utf-8">{frames}')
    browser.open(notebook)
    titles = [browser.each("h1", contextId=frame) for frame in browser.frames()]
    assert sorted(titles) == [[], ["deep.mlir"], ["layouts.mlir"]], titles


signal.alarm(600)  # A page that never loads must fail, not hang.
with Browser() as chromium:
    for check in [value for name, value in globals().items() if name.startswith("check_")]:
        print(check.__name__, flush=True)
        check(chromium)
