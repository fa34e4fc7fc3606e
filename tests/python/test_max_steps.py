"""--max-steps bounds programs that would run for ever, or for hours in one instruction."""

from pathlib import Path

import pytest

from command import DEMO, FAMILIES, IMAGES, refusal, report, succeed

HUGE = "[1048576, 1048576]"
ENDLESS = {
    "systolic": ".loop: jump .loop",
    "simt": "launch [1], 32, 8, 0\n copy.bool p0, false\n loop\n break p0\n end\n end\n halt",
    "wafer": "cores 0, 0, 1, [1]\n .loop: jump .loop\n end\n halt",
}
SLOW = {
    "systolic": f"vec.exp spad.f32[0: 0, 0], spad.f32[0: 0, 0], {HUGE}\n halt",
    "simt": f""".input "x" f32[4] at 0
        launch [1], 32, 8, 64
        cp.async shared.f32[0: 0, 0], global.f32[0: 0, 0], {HUGE}
        end
        halt""",
    "wafer": f"""cores 0, 0, 1, [1]
        buffer 0, 16, 1
        vec.dot spad.f32[0: 0, 0], spad.f32[8: 0, 0], spad.f32[8: 0, 0], {HUGE}, 0
        end
        halt""",
}


def assemble(family, code):
    Path("a.kasm").write_text(f'.target "{family}"\n{code}\n')
    succeed("asm", "a.kasm")
    return "a.kiln"


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("command", [["run"], ["run", "--check"], ["profile"]])
def test_an_endless_loop(family, command):
    message = refusal(*command, assemble(family, ENDLESS[family]), "--max-steps", "5000")
    assert "limit of 5000 steps" in message


@pytest.mark.parametrize("family", FAMILIES)
def test_one_huge_instruction(family):
    words = [assemble(family, SLOW[family]), "--random-inputs", "--max-steps", "5000"]
    assert "limit of 5000 steps" in refusal("run", *words)


def test_a_sum_of_nothing_into_very_many_results():
    factor = "spad.f32[0: 0, 0, 0, 1]"
    code = f"vec.dot spad.f32[0: 1, 1, 1, 0], {factor}, {factor}, [9999, 9999, 9999, 0], 0\n halt"
    assert "5000 steps" in refusal("run", assemble("systolic", code), "--max-steps", "5000")


@pytest.mark.parametrize("command", ["run", "profile"])
def test_a_huge_grid(command):
    program = assemble("simt", f"launch {HUGE}, 32, 8, 0\n end\n halt")
    assert "5000 steps" in refusal(command, program, "--max-steps", "5000")


def test_a_product_counts_its_points():
    """Each of the ten has 16 x 16 x 1024, which is four steps, beside 25 instructions."""
    code = """launch [1], 32, 9, 4096
        copy.i32 v8, 0
        for r2, 0, 10, 1
        mma frag.f32(v[0:7], 16x16, v8, v8), shared.f32[0: 0, 1], shared.f32[0: 0, 1], [16], [16], [1024], 0
        end end halt"""  # noqa: E501
    program = assemble("simt", code)
    assert "60 steps" in refusal("run", program, "--max-steps", "60")
    succeed("run", program, "--max-steps", "70")


@pytest.mark.parametrize("family", FAMILIES)
def test_the_limit_changes_no_value_and_is_met_alike_on_any_threads(family):
    succeed("compile", DEMO, "-t", family, "--dim", "batch=8", "-o", "demo.kiln")
    words = ["run", "demo.kiln", "-i", IMAGES]
    assert report(*words, "--max-steps", "100000000")["outputs"] == report(*words)["outputs"]
    messages = {refusal(*words, "--max-steps", "200", "--threads", count) for count in "13"}
    assert len(messages) == 1


@pytest.mark.parametrize("word", ["0", "-1", "many"])
def test_a_limit_is_a_positive_number(program, word):
    assert "--max-steps" in refusal("profile", program, "--max-steps", word, status=2)
