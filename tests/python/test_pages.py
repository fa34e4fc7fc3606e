"""The pages of `profile --html` and `sweep --html`. Their figures must be those of --json."""

import json
import math
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper
from playwright.sync_api import expect

import pages
import texts
from command import DEMO, DEMO_OPTIONS, FAMILIES, ROOT, TARGET, refusal, report, succeed
from pages import cells, centre, column, facts, number, reading, sort_by, ticks, total

in_a_browser = pytest.mark.release_only

HOSTILE = [
    "</script><script>alert(1)</script>",
    "<!--<script><img src=x onerror=alert(2)>",
    "{{data}} ]]> &amp; \"'\\ \u2028 名前 🔥",
    "bell\x07 escape\x1b[2J \uffff \u202eright",
    "__proto__",
]
SHOWN = [*HOSTILE[:3], "bell\\x07 escape\\x1b[2J \\uffff \\u202eright", HOSTILE[4]]


@pytest.fixture(scope="module")
def browser():
    with pages.chromium() as chromium:
        yield chromium


def profile(*words):
    return report("profile", *words, "--html", "page.html")


def sweep(*words):
    return report("sweep", DEMO, *words, "-o", "table.csv", "--html", "page.html")


def chain(names, path="chain.onnx"):
    """Each node squares a matrix, and is a kernel."""
    nodes = [
        helper.make_node("MatMul", [f"v{i}"] * 2, [f"v{i + 1}"], name)
        for i, name in enumerate(names)
    ]
    first, last = (
        helper.make_tensor_value_info(f"v{i}", onnx.TensorProto.FLOAT, [8, 8])
        for i in (0, len(nodes))
    )
    graph = helper.make_graph(nodes, "chain", [first], [last])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)]), path)
    return path


def open_kernel(page, row=0):
    page.locator("#kernels .opener").nth(row).click()
    detail = page.locator("#kernels .detail").last
    expect(detail.locator(".instructions")).to_be_visible()
    return detail


def test_a_page_has_the_same_bytes_each_time_and_no_name_can_end_its_scripts():
    model = Path(chain(HOSTILE))
    model.write_bytes(model.read_bytes().replace(b"bell", b"b\xff\xc3l"))
    for path in ("one.html", "two.html"):
        succeed("profile", model, *TARGET, "--html", path)
    text = Path("one.html").read_bytes().decode()
    assert text == Path("two.html").read_text()
    assert (text.count("<script"), text.count("</script"), text.count("<!--")) == (3, 3, 0)


def test_a_page_that_cannot_be_written_is_an_error():
    assert "absent/page.html" in refusal(
        "profile", DEMO, *DEMO_OPTIONS, "--html", "absent/page.html"
    )


@in_a_browser
@pytest.mark.parametrize("family", FAMILIES)
def test_the_page_shows_the_profile(browser, family):
    figures = profile(DEMO, *DEMO_OPTIONS, "-t", family)
    kernels = figures["kernels"]
    with reading(browser) as page:
        conditions = facts(page.locator("#conditions"))
        assert (conditions["Target"], conditions["Batch"]) == (family, "8")
        assert conditions["Precision"] == figures["conditions"]["precision"]
        summary = facts(page.locator("#summary"))
        assert summary["Latency"].endswith(f"{figures['cycles']:,} cycles")
        mfu = float(summary["MFU"].lstrip("<").partition("%")[0])
        assert mfu == pytest.approx(100 * figures["mfu"], abs=0.1)
        assert page.locator("#roofline .point").count() == len(kernels)
        assert (number(total(page, "Cycles")), total(page, "Share")) == (
            figures["cycles"],
            "100.0%",
        )
        assert number(total(page, "MACs")) == figures["macs"]
        for name, cycles in figures["cycles_by_bound"].items():
            expect(page.locator("#bounds .bar", has_text=name)).to_contain_text(f"{cycles:,} (")
        assert page.locator("#energy .bar").count() == len(figures["joules_by_part"])
        assert page.locator("#memory .memory").count() == sum(
            size > 0 for size in figures["memory_bytes"].values()
        )
        assert column(page, "nodes", "Node") == [node.name for node in onnx.load(DEMO).graph.node]
        own = {"systolic": [], "simt": ["occupancy"], "wafer": ["floor-plan", "link-load"]}[family]
        assert {*pages.charts(page)} == {"roofline", "bounds", "energy", "timeline", "memory", *own}
        if family == "wafer":
            outlines = [path.get_attribute("d") for path in page.locator(".blocks path").all()]
            assert "".join(outlines).count("Z") == len(kernels)
            assert page.locator("#link-load .load path").count() > 0
        if family == "simt":
            limits = {kernel["launch"]["occupancy_limit"] for kernel in kernels}
            assert page.locator("#occupancy .limit").count() == len(limits)
        pages.assert_tidy(page)
        for chart in pages.charts(page):
            text = pages.save(page, chart)
            assert "Simulated" in text and f"Target: {family}" in text
    with reading(browser, width=380) as page:
        pages.assert_tidy(page)


@in_a_browser
@pytest.mark.parametrize("family", FAMILIES)
def test_a_kernel_opens_to_its_tiles_ir_and_instructions(browser, family):
    options = [DEMO, *DEMO_OPTIONS, "-t", family]
    kernels = profile(*options)["kernels"]
    succeed("compile", *options, "--dump-ir", "dumps", "-o", "demo.kiln")
    dump, code = max(Path("dumps").glob("*.kir")).read_text(), succeed("disasm", "demo.kiln")
    costliest = max(kernels, key=lambda kernel: kernel["cycles"])
    with reading(browser) as page:
        detail = open_kernel(page)
        nodes = zip(costliest["nodes"], costliest["operators"], strict=True)
        assert detail.locator(".nodes li").all_text_contents() == [f"{n} {op}" for n, op in nodes]
        assert len(facts(detail.locator(".stalls"))) == len(costliest["cycles_by_bound"])
        ir = detail.locator(".ir").text_content()
        assert f'kernel "{costliest["name"]}"' in ir and ir[ir.index('kernel "') :].strip() in dump
        lines = [line.split() for line in ir.splitlines()]
        loops = [words for words in lines if words[:1] == ["for"]]
        assert [[row[1], f"step={row[3]}"] for row in cells(detail.locator(".loops"))] == [
            [words[3], words[5]] for words in loops
        ]
        buffers = [words[1:4] for words in lines if words[:1] == ["buffer"]]
        assert buffers and buffers == [
            [name, memory, f"{kind}[{','.join(re.findall('[0-9]+', shape))}]"]
            for name, memory, kind, shape, _ in cells(detail.locator(".buffers"))
        ]
        listed = detail.locator(".instructions").text_content().splitlines()
        instructions = [line.partition("//")[0].strip() for line in listed]
        assert sum(map(bool, instructions)) > 3 and all(line in code for line in instructions)
        page.keyboard.press("Enter")
        expect(detail).to_have_count(0)


@in_a_browser
def test_the_kernel_table_sorts_and_filters(browser):
    kernels = profile(DEMO, *DEMO_OPTIONS)["kernels"]
    with reading(browser) as page:
        cycles = [*map(number, column(page, "kernels", "Cycles"))]
        assert cycles == sorted(cycles, reverse=True)
        assert not Counter(kernel["cycles"] for kernel in kernels) - Counter(cycles)
        sort_by(page, "kernels", "MACs")
        macs = [*map(number, column(page, "kernels", "MACs"))]
        assert macs == sorted(macs, reverse=True) and macs[0] == max(k["macs"] for k in kernels)
        page.keyboard.press("Enter")
        assert [*map(number, column(page, "kernels", "MACs"))] == macs[::-1]
        page.locator("#kernels input").fill("GEMM")
        products = [kernel for kernel in kernels if "Gemm" in kernel["operators"]]
        assert 0 < len(products) == page.locator("#kernels .row").count() < len(kernels)
        assert number(total(page, "Cycles")) == sum(kernel["cycles"] for kernel in products)


@in_a_browser
def test_a_point_of_the_roofline_lies_at_its_figures_and_opens_its_kernel(browser):
    kernels = profile(DEMO, *DEMO_OPTIONS, "-O0")["kernels"]
    index, kernel = max(enumerate(kernels), key=lambda pair: pair[1]["operations_per_second"])
    with reading(browser) as page:
        point = page.locator(f'#roofline [data-kernel="{index}"]')
        across, up = ticks(page, "roofline", "x"), ticks(page, "roofline", "y")
        decades = math.log10(kernel["operations_per_byte"] / 10)
        x = across["10"] + decades * (across["100"] - across["10"])
        decades = math.log10(kernel["operations_per_second"] / 1e12)
        y = up["1 TOP/s"] + decades * (up["10 TOP/s"] - up["1 TOP/s"])
        assert centre(point) == pytest.approx((x, y), abs=0.2)
        page.locator("#kernels input").fill("no such kernel")
        point.hover()
        expect(page.locator("#tooltip")).to_contain_text(kernel["name"])
        point.click()
        expect(page.locator("#kernels .detail .ir")).to_contain_text(f'kernel "{kernel["name"]}"')
        expect(page.locator("#kernels .detail")).to_be_in_viewport()


@in_a_browser
def test_the_timeline_zooms_and_shows_overlap(browser):
    def shown():
        return [*map(number, ticks(page, "timeline", "x"))]

    figures = profile(DEMO, *DEMO_OPTIONS)
    assert any(kernel["overlap_cycles"] for kernel in figures["kernels"])
    with reading(browser) as page:
        expect(page.locator("#timeline")).to_contain_text("overlap")
        for unit in ("kernels", "load", "matrix", "vector", "store"):
            assert page.locator("#timeline .track").get_by_text(unit, exact=True).count() == 1
        whole, sheet = shown(), page.locator("#timeline .zoomable")
        width = sheet.bounding_box()["width"]
        start, end = ({"x": share * width, "y": 10} for share in (0.5, 0.75))
        sheet.drag_to(sheet, source_position=start, target_position=end)
        assert all(0.49 < cycle / figures["cycles"] < 0.76 for cycle in shown()) and shown()
        assert ticks(page, "memory", "x") == ticks(page, "timeline", "x")
        page.get_by_role("button", name="Reset").click()
        assert shown() == whole and page.locator("#kernels .detail").count() == 0
        kernel = max(figures["kernels"], key=lambda kernel: kernel["cycles"])
        middle = (kernel["start_cycle"] + kernel["end_cycle"]) / 2 / figures["cycles"]
        sheet.click(position={"x": middle * width, "y": 10})
        expect(page.locator("#kernels .detail .ir")).to_contain_text(f'kernel "{kernel["name"]}"')
    profile(DEMO, *DEMO_OPTIONS, "-O0")
    with reading(browser) as page:
        expect(page.locator("#timeline")).not_to_contain_text("overlap")


@in_a_browser
def test_the_floor_plan_shows_each_turn_of_a_shared_mesh(browser):
    mesh = ["-t", "wafer", "--set", "mesh.rows=4", "--set", "mesh.cols=4", "--arrange", "in-turns"]
    kernels = profile(DEMO, "--dim", "batch=1", *mesh)["kernels"]
    with reading(browser) as page:
        plan, seen = page.locator("#floor-plan"), []
        turns = int(re.search("Turn 1 of ([0-9]+)", plan.text_content())[1])
        for _ in range(turns):
            seen += plan.locator("text[font-size]").all_text_contents()
            plan.get_by_label("Turn").press("ArrowRight")
        assert [int(text.partition(":")[0]) for text in seen] == [*range(len(kernels))]
        plan.locator("text[font-size]").last.hover(force=True)
        expect(page.locator("#tooltip")).to_contain_text(kernels[-1]["name"])
        pages.assert_tidy(page)


@in_a_browser
def test_the_tracks_of_several_cores_merge(browser):
    profile("--gemm", "1024x1024x1024", "-t", "tpu-v4", "--precision", "bf16")
    with reading(browser) as page:
        names = page.locator("#timeline .track").get_by_text(re.compile("matrix$"))
        assert names.all_text_contents() == ["core 0 matrix", "core 1 matrix"]
        page.get_by_label("Tracks").select_option(label="merged")
        assert names.all_text_contents() == ["matrix"]
        pages.assert_tidy(page)


@in_a_browser
def test_names_stay_text(browser):
    profile(chain(HOSTILE, path="<b>&.onnx"), *TARGET)
    with reading(browser) as page:
        assert page.locator("h1").text_content() == "<b>&.onnx"
        assert column(page, "nodes", "Node") == SHOWN
        sort_by(page, "kernels", "#")
        for row, name in enumerate(SHOWN):
            assert open_kernel(page, row).locator(".nodes li").text_content() == f"{name} MatMul"
        assert page.locator("img, b, main script").count() == 0
        assert "alert(1)</script>" in pages.save(page, "timeline")


@in_a_browser
@pytest.mark.parametrize("name", ["matmul", "simt-softmax", "wafer-stencil"])
def test_a_hand_written_program_has_a_page(browser, name):
    succeed("asm", ROOT / f"examples/assembly/{name}.kasm", "-o", "program.kiln")
    figures = profile("program.kiln")
    with reading(browser) as page:
        assert number(total(page, "Cycles")) == figures["cycles"]
        assert page.locator("#roofline .point").count() == len(figures["kernels"])
        page.locator("#kernels .opener").first.click()
        expect(page.locator("#kernels .stalls")).to_contain_text("Bound by")
        pages.assert_tidy(page)


@in_a_browser
@pytest.mark.parametrize("family", FAMILIES)
def test_assumptions_and_kernels_that_never_run_are_shown(browser, family):
    model = texts.save("""
        main (bool c, float[8,8] x) => (float[8,8] y) {
            y = If (c) <then_branch = a () => (float[8,8] p) { p = MatMul(x, x) },
                        else_branch = b () => (float[8,8] q) { q = Relu(x) }>
        }""")
    figures = profile(model, "-t", family)
    assert any(kernel["start_cycle"] is None for kernel in figures["kernels"])
    with reading(browser) as page:
        (assumption,) = figures["assumptions"]
        assert facts(page.locator("#conditions"))["Assumptions"] == assumption
        assert assumption in pages.save(page, "roofline")
        assert page.locator("#roofline .point").count() == len(figures["kernels"])
        assert number(total(page, "Cycles")) == figures["cycles"]
        for opener in page.locator("#kernels .opener").all():
            opener.click()
        assert not re.search("NaN|undefined", page.locator("#kernels").text_content())


@in_a_browser
def test_a_program_without_kernels_has_a_page(browser):
    Path("empty.kasm").write_text('.target "systolic"\n.entry "main"\nhalt\n')
    succeed("asm", "empty.kasm", "-o", "empty.kiln")
    figures = profile("empty.kiln")
    assert figures["kernels"] == []
    with reading(browser) as page:
        assert number(total(page, "Cycles")) == figures["cycles"]
        assert all("Simulated" in pages.save(page, chart) for chart in pages.charts(page))


@in_a_browser
@pytest.mark.parametrize("family", FAMILIES)
def test_the_page_of_10000_kernels_is_small(browser, family):
    names = [f"/encoder/layer.{i}/attention/MatMul" for i in range(10_000)]
    succeed("profile", chain(names), "-t", family, "--html", "page.html")
    assert Path("page.html").stat().st_size < 10_000_000
    with reading(browser) as page:
        expect(page.locator("#kernels [role=status]")).to_contain_text(re.compile(" of 10,00[01] "))
        assert page.locator("*").count() < 10_000
        open_kernel(page)
        pages.assert_tidy(page)
        page.locator("#kernels input").fill("layer.9876/")
        assert page.locator("#kernels .row").count() == 1


@in_a_browser
def test_listings_that_do_not_fit_are_left_out(browser):
    """These names alone take 8 MB, and do not compress well."""
    random = np.random.default_rng(0)
    kernels = profile(chain([random.bytes(2000).hex() for _ in range(2000)]), *TARGET)["kernels"]
    assert Path("page.html").stat().st_size < 10_000_000
    with reading(browser) as page:
        expect(page.locator("#kernels")).to_contain_text(re.compile("its [0-9,]+ cheapest kernels"))
        open_kernel(page)
        cheapest = min(reversed(kernels), key=lambda kernel: kernel["cycles"])
        page.locator("#kernels input").fill(cheapest["name"][:20])
        page.locator("#kernels .opener").click()
        expect(page.locator("#kernels .detail")).to_contain_text("Left out")


@in_a_browser
@pytest.mark.usefixtures("browser")
def test_the_page_benchmark_measures_each_step():
    command = [sys.executable, ROOT / "benchmarks/large_page.py", "--kernels", "20", "--json"]
    (row,) = json.loads(subprocess.check_output([*command, *TARGET, "--rounds", "1"])).values()
    assert row["large"]["kernels"] == 20 and min(row["large"].values()) > 0


@in_a_browser
def test_the_sweep_page_has_curves_and_the_front(browser):
    sizes = ["--set", "scratchpad.size=4KiB..256KiB:x4", "--set", "mesh.rows=2,4"]
    figures = sweep("-t", "wafer", "--dim", "batch=1,8", "--set", "mesh.cols=8", *sizes)
    names = [axis["name"] for axis in figures["axes"]]
    points = figures["points"]
    failed = [point for point in points if point["status"] == "failed"]
    assert 0 < len(failed) < 12

    def having(**places):
        at = {names.index(name.replace("_", ".")): place for name, place in places.items()}
        chosen = [point for point in points if all(point["at"][i] == at[i] for i in at)]
        return [point for point in chosen if point["status"] == "ok"]

    with reading(browser) as page:
        assert facts(page.locator("#conditions"))["points"] == f"16, of which {len(failed)} failed"
        assert [*ticks(page, "curves", "x")] == ["4 KiB", "16 KiB", "64 KiB", "256 KiB"]
        curves = page.locator("#curves")
        for name, choice in [("Lines", "one"), ("Figure", "Cycles"), ("batch", "8")]:
            curves.get_by_label(name, exact=True).select_option(label=choice)
        cycles = [point["cycles"] for point in having(batch=1, mesh_rows=0)]
        assert curves.locator(".curve").count() == 1
        assert curves.locator(".failure").count() == 4 - len(cycles) > 0
        (_, zero), (text, y) = [*ticks(page, "curves", "y").items()][:2]
        heights = [zero - centre(mark)[1] for mark in curves.locator(".point").all()]
        assert heights == pytest.approx([c * (zero - y) / number(text) for c in cycles], abs=0.2)
        assert "batch = 8, mesh.rows = 2" in pages.save(page, "curves")

        page.locator("#pareto").get_by_label("batch").select_option(label="8")
        front = {str(point["point"]) for point in having(batch=1) if point["pareto"]}
        assert {*column(page, "front", "Point")} == front
        assert page.locator("#pareto .front").count() == len(front)
        assert page.locator("#pareto .point").count() == len(having(batch=1))
        assert set() < {*page.locator("#pareto .front-number").all_text_contents()} <= front
        assert "(scratchpad.size, mesh.rows)" in pages.save(page, "pareto")
        pages.assert_tidy(page)

        sort_by(page, "points", "Latency")
        slowest = sorted(having(), key=lambda point: -point["seconds"])
        assert column(page, "points", "Point") == [str(p["point"]) for p in slowest + failed]
        outcomes = column(page, "points", "Outcome")[len(slowest) :]
        assert outcomes == [f"failed: {point['reason']}" for point in failed]
    with reading(browser, width=380) as page:
        pages.assert_tidy(page)


@in_a_browser
@pytest.mark.parametrize(
    ("options", "summary", "drawn"),
    [
        ("-t systolic --dim batch=1", "1", 1),
        ("-t systolic --dim batch=1..6:+1 --shard 1/3", "2 of the sweep's 6", 2),
        ("-t systolic --dim batch=1 --set matrix.dataflow=ws,os", "2", 2),
        ("-t simt,systolic --dim batch=1 --set matrix.rows=16,32", "3", 3),
        ("-t wafer --dim batch=4,8 --set mesh.rows,mesh.cols=1", "2, of which 2 failed", 0),
    ],
)
def test_a_sweep_of_few_points_has_a_page(browser, options, summary, drawn):
    sweep(*options.split())
    with reading(browser) as page:
        assert facts(page.locator("#conditions"))["points"] == summary
        assert page.locator("#curves .point").count() == drawn
        page.locator("#points .opener").first.click()
        expect(page.locator("#points .detail")).to_contain_text("Latency" if drawn else "not fit")
        pages.assert_tidy(page)


@in_a_browser
def test_the_page_of_a_large_sweep_holds_only_some_of_its_rows(browser):
    ranges = ["--set", "matrix.rows=8..27:+1", "--set", "scratchpad.size=64KiB..78KiB:+1KiB"]
    model = chain(["one"], path="<b>&.onnx")
    succeed("sweep", model, *TARGET, *ranges, "-o", "table.csv", "--html", "page.html")
    with reading(browser) as page:
        assert facts(page.locator("#conditions"))["points"] == "300"
        assert page.locator("#points .row").count() == 50
        expect(page.locator("#curves")).to_contain_text("12 of 15 values")
        assert "model: <b>&.onnx" in pages.save(page, "curves")
        page.locator("#points").get_by_label("Next page").click()
        assert column(page, "points", "Point")[0] == "50"
        pages.assert_tidy(page)
