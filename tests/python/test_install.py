"""What `cmake --install` and CPack deliver, used from outside the checkout."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from command import DEMO, DEMO_OPTIONS, IMAGES, KILN, ROOT, report, succeed

pytestmark = pytest.mark.release_only
EXAMPLES = ROOT / "examples/api"
CLASSES = "classes: 9 2 1 1 6 1 4 6\n"  # those of labels.txt


def output_of(*words, **environment):
    done = subprocess.run(words, capture_output=True, text=True, env=os.environ | environment)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def needs(*programs):
    absent = [name for name in programs if not shutil.which(name)]
    return pytest.mark.skipif(bool(absent), reason=f"{' and '.join(absent)} is missing")


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """It is moved after it was installed."""
    folder = tmp_path_factory.mktemp("installed")
    output_of("cmake", "--install", KILN.parent, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="module")
def libraries(prefix):
    return next(prefix.rglob("libkiln.so")).parent


def test_the_command_compiles_and_runs(prefix):
    output_of(prefix / "bin/kiln", "compile", DEMO, *DEMO_OPTIONS, "-o", "demo.kiln")
    assert "logits" in output_of(prefix / "bin/kiln", "run", "demo.kiln", "-i", IMAGES, "--check")


def test_a_program_builds_with_find_package(prefix):
    output_of("cmake", "-S", EXAMPLES, "-B", "outside", f"-DCMAKE_PREFIX_PATH={prefix}")
    output_of("cmake", "--build", "outside")
    assert output_of("outside/classify", DEMO, IMAGES).startswith(CLASSES)


@pytest.mark.parametrize("compiler", ["cc", pytest.param("g++", marks=needs("g++"))])
def test_programs_build_with_pkg_config(libraries, program, compiler):
    Path("cycles.c").write_text("""
        #include <kiln/profile.h>
        #include <stdio.h>
        int main(void) {
            kiln_program *program;
            kiln_profile *profile;
            if (kiln_program_load("demo.kiln", &program) ||
                kiln_profile_create(program, NULL, NULL, &profile))
                return 1;
            printf("%lld", (long long)kiln_profile_counter(profile, KILN_WHOLE_ENTRY, KILN_CYCLES));
        }""")
    environment = {"PKG_CONFIG_PATH": f"{libraries}/pkgconfig", "LD_LIBRARY_PATH": str(libraries)}
    for package in ["kiln", "kiln-runtime"]:
        flags = output_of("pkg-config", "--cflags", "--libs", package, **environment).split()
        output_of(compiler, "-Wall", "-Wextra", "-pedantic", "-Werror", "cycles.c", *flags)
        assert int(output_of("./a.out", **environment)) == report("profile", program)["cycles"]


@pytest.mark.parametrize(
    ("library", "headers"),
    [("kiln", ["kiln", "runtime", "profile"]), ("kiln-runtime", ["runtime", "profile"])],
)
def test_a_library_exports_what_its_headers_declare(prefix, libraries, library, headers):
    text = "".join((prefix / f"include/kiln/{name}.h").read_text() for name in headers)
    declared = set(re.findall(r"^(?!typedef)\w[\w *]*?(kiln_\w+)\(", text, flags=re.MULTILINE))
    listing = output_of("nm", "-D", "--defined-only", libraries / f"lib{library}.so")
    assert {line.split()[-1] for line in listing.splitlines()} == declared
    used = output_of("nm", "-D", "--undefined-only", libraries / f"lib{library}.so")
    assert not re.findall(r" (_?exit|abort|__assert_fail|v?printf|puts|stdout|stderr)@", used)


def test_the_runtime_needs_none_of_the_compilers_libraries(libraries):
    needed = output_of("ldd", libraries / "libkiln-runtime.so")
    assert "libsleef" in needed
    assert not re.findall("protobuf|xml|libzip|jansson", needed)


def options_of(command):
    return set(re.findall(r"^ +(?:-\w, )?(--[\w-]+)", succeed(command, "--help"), flags=re.M))


@needs("groff")
def test_the_man_page_has_every_command_and_option(prefix):
    page = prefix / "share/man/man1/kiln.1"
    words = ["groff", "-man", "-ww", "-Tascii", "-P-cbou", page]
    done = subprocess.run(words, capture_output=True, text=True, check=True)
    assert not done.stderr
    commands = re.findall(r"^  (\w+) ", succeed("--help"), flags=re.MULTILINE)
    assert re.findall(r"^ {7}kiln (\w+) [A-Z[]", done.stdout, flags=re.MULTILINE)[1:] == commands
    listed = set(re.findall(r"^ {7}(?:-\w, )?(--[\w-]+)", done.stdout, flags=re.MULTILINE))
    assert listed == set().union(*map(options_of, commands))
    assert "--dim batch=1..8:+1" in map(str.strip, done.stdout.splitlines())


@pytest.mark.parametrize("shell", [pytest.param(x, marks=needs(x)) for x in ["bash", "zsh"]])
def test_completion(prefix, shell):
    def offers(line):
        words = line.split(" ")
        start = "autoload compinit; compinit -u -D; " if shell == "zsh" else ""
        start += f". {prefix}/share/bash-completion/completions/kiln; "
        start += "emulate sh; " if shell == "zsh" else ""
        quoted = " ".join(f"'{word}'" for word in words)
        call = f"COMP_WORDS=({quoted}); COMP_CWORD={len(words) - 1}; _kiln; echo ${{COMPREPLY[@]}}"
        # zsh narrows the offers itself, later.
        return {x for x in output_of(shell, "-c", start + call).split() if x.startswith(words[-1])}

    assert offers("kiln pro") == {"profile"}
    assert offers("kiln run --") == options_of("run")
    assert offers("kiln compile m.onnx -t tpu-v5") == {"tpu-v5e"}
    assert offers("kiln run --output-format ") == {"npy", "pb"}
    assert offers("kiln compile --precision bf") == {"bf16"}
    assert offers("kiln compile --disable keep") == {"keep-weights", "keep-on-chip"}
    assert offers("kiln compile --arrange s") == {"side-by-side", "streamed"}
    assert offers("kiln compile --outliers ") == {"smooth", "per-token", "none"}
    assert offers("kiln export --writes ") == {"all", "memory", "none"}
    assert offers("kiln opt --passes fus") == {"fuse"}
    assert offers("kiln targets wse") == {"wse-2", "wse-3"}
    assert offers("kiln compile ") == set()


@needs("dpkg-shlibdeps", "file")
def test_the_debian_package():
    output_of("cpack", "--config", KILN.parent / "CPackConfig.cmake", "-B", Path.cwd())
    (package,) = Path().glob("kiln_*.deb")
    depends = output_of("dpkg-deb", "--field", package, "Depends")
    assert "libprotobuf-c" in depends and "mpi" not in depends
    output_of("dpkg-deb", "--extract", package, "root")
    assert "matches" in output_of("root/usr/bin/kiln", "verify", DEMO, *DEMO_OPTIONS)
    assert Path("root/usr/include/kiln/kiln.h").exists()


def test_missing_packages_are_named_at_once():
    Path("empty").mkdir()
    environment = os.environ | {"PKG_CONFIG_LIBDIR": "empty", "PKG_CONFIG_PATH": ""}
    words = ["cmake", "-S", ROOT, "-B", "build"]
    done = subprocess.run(words, capture_output=True, text=True, env=environment)
    assert done.returncode != 0
    assert re.search("apt-get install .*libsleef-dev .*libxml2-dev", done.stderr)


def test_the_manual_builds_the_example(prefix, libraries):
    Path("examples").symlink_to(ROOT / "examples")
    commands = re.search(r"```sh\n(.*?)```", (ROOT / "docs/c-api.md").read_text(), re.DOTALL)[1]
    environment = {"PKG_CONFIG_PATH": f"{libraries}/pkgconfig", "LD_LIBRARY_PATH": str(libraries)}
    assert CLASSES in output_of("sh", "-ec", commands, CMAKE_PREFIX_PATH=str(prefix), **environment)
