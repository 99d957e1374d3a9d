"""One library for each target, under an emulator. scripts/test-targets installs what it needs."""

import dataclasses
import functools
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from built import (
    MODEL,
    Header,
    Status,
    assert_close,
    by_parameter,
    gru_arguments,
    random,
    reference,
    run,
)
from machines import IN_FULL, LLVM, MACHINES, NEAR_OTHERS, WINE, Program, linux

SIZES = {"T": 9, "B": 2, "I": 5, "H": 20, "N": 37, "R": 4}
GRU = gru_arguments(9, 2, 5, 20)
INCOMING = {"y": random(9, 2, 20), "h_n": random(2, 20) / 2}

# Each call: its function, the function that it stands for, and its arguments.
CALLS = {
    "recur": ("recur", GRU),
    "baked": ("recur", GRU),
    "fir": ("fir", {"samples": random(37), "past": random(4), "taps": random(5)}),
    "look_up": ("look_up", {"index": np.arange(37) % 4, "table": random(4, 3)}),
    "waves": (
        "waves",
        {"v": np.geomspace(-1, -3e38, 37, dtype="f4"), "wide": np.geomspace(1e-3, 1e308, 37)},
    ),
    "mixed": (
        "mixed",
        {
            "v": random(37),
            "wide": random(37, dtype="f8") * 3,
            "half": random(37, dtype="f2"),
            "whole": np.arange(-18, 19) * 123456789012,
            "small": np.arange(37, dtype="i1") * 7,
            "gain": np.float32(0.5),
            "seed": np.int64(2**40 + 7),
        },
    ),
}

SOURCE = f"""
import "{MODEL}"
fn baked(x: [T, B, I], h: [B, H], k_ih, k_hh, k) -> (y, h_n) {{ return recur(x, h, k_ih, k_hh, k) }}
"""


@functools.cache
def expected(function):
    return reference(MODEL, function, CALLS[function][1])


def values_for(arguments, results):
    empty = {name: np.zeros_like(x) for name, x in results.items()}
    return by_parameter(SIZES, arguments, empty)


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    @functools.cache
    def once(flags, backward=False) -> Path:
        folder = tmp_path_factory.mktemp("built")
        (folder / "all.fuse").write_text(SOURCE)
        np.savez(folder / "k.npz", k_ih=GRU["w_ih"], k_hh=GRU["w_hh"], k=GRU["b"])
        chosen = [f"--fn={name}" for name in (*CALLS, "scale")] + ["--inputs=k.npz", "--threads=2"]
        if backward:
            chosen = ["--fn=recur", "--grad", "--checkpoint", "--dim=B=2", "--dim=I=5"]
        run("fusec", "build", "all.fuse", *chosen, "--dim=H=20", *flags, "-o", "m.a", cwd=folder)
        return folder / "m.a"

    return once


@pytest.fixture(scope="module")
def wine(tmp_path_factory):
    """A Windows of its own, which stays up between programs."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WINEPREFIX", str(tmp_path_factory.mktemp("wine")))
        patch.setenv("WINEDEBUG", "-all")
        subprocess.run([WINE / "wineserver", "--persistent=30"], check=True)
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "timeout": 300}
        subprocess.run([WINE / "wine64", "wineboot"], check=True, **quiet)
        yield
        subprocess.run([WINE / "wineserver", "--kill"], check=False)


@pytest.fixture(params=[name for name in IN_FULL if MACHINES[name].emulator])
def machine(request):
    if MACHINES[request.param].is_windows:
        request.getfixturevalue("wine")
    return MACHINES[request.param]


def start(library) -> Program:
    program = Program(Header(library.with_suffix(".h")))
    program.call("init_scratch")
    program.call("recur_pack", **by_parameter(SIZES, GRU, {}))
    return program


def check(program, outcome, name, results):
    assert outcome.status == Status.OK and outcome.kept_mode, name
    assert_close(outcome.results, results)
    assert outcome.stack_bytes <= program.header.macros[f"M_{name.upper()}_STACK_BYTES"] < 16384


def test_results(machine, build):
    library = build(machine.flags)
    program = start(library)
    places = {
        name: program.call(name, **values_for(arguments, expected(function)))
        for name, (function, arguments) in CALLS.items()
    }
    outcomes = program.run(machine, library)
    for name, place in places.items():
        check(program, outcomes[place], name, expected(CALLS[name][0]))
    assert outcomes[places["recur"]].stack_bytes > 0


NARROW = """
fn narrow(x: i8[R, 37], w: i8[21, 37], u: f32[21, 37]) -> (sums, halves) {
  return linear(cast(x, i32), cast(w, i32)), linear(cast(x, f32), cast(u, bf16))
}
"""
WITH_DOTS = dataclasses.replace(linux("aarch64", "max"), flags=("--cpu", "cortex-a76"))


def check_narrow_weights(machine):
    rng = np.random.default_rng(0)
    x, w = (rng.choice(np.array([-128, 3, 127], "i1"), (rows, 37)) for rows in (7, 21))
    Path("narrow.fuse").write_text(NARROW)
    np.savez("w.npz", w=w, u=w.astype("f4"))
    run("fusec", "build", "narrow.fuse", "--inputs=w.npz", *machine.flags, "-o", "m.a")
    sums = x.astype("i4") @ w.astype("i4").T
    results = {"sums": sums, "halves": sums.astype("f4")}
    program = Program(Header(Path("m.h")))
    program.call("init_scratch")
    blank = {name: np.zeros_like(y) for name, y in results.items()}
    program.call("narrow", **by_parameter({"R": 7}, {"x": x}, blank))
    found = program.run(machine, Path("m.a").resolve())[-1].results
    assert all(np.array_equal(found[name], y) for name, y in results.items())


def test_narrow_weights(machine):
    check_narrow_weights(machine)


def test_narrow_weights_with_neons_dot_products():
    check_narrow_weights(WITH_DOTS)


DELAY = """
fn delay(x: [T, 3], line: [50, 3]) -> (y, line_n) {
  y = scan(xt in x) { late = line[0]; line = cat((line[1:], xt[none])); yield late }
  return y, line
}
"""


def test_a_kept_ring(machine):
    Path("delay.fuse").write_text(DELAY)
    run("fusec", "build", "delay.fuse", "--keep-state", *machine.flags, "-o", "m.a")
    program, state, x = Program(Header(Path("m.h"))), np.zeros(200, "i8"), random(200, 3)
    program.call("init_scratch")
    for block in np.split(x, [1, 70]):
        program.call("delay", state=state, dim_T=len(block), in_x=block, out_y=block * 0)
    outcomes = program.run(machine, Path("m.a").resolve())[1:]
    y = np.concatenate([outcome.results["y"] for outcome in outcomes])
    assert not y[:50].any() and np.array_equal(y[50:], x[:-50])


def test_gradients(machine, build):
    library = build(machine.flags, backward=True)
    program, wanted = start(library), reference(MODEL, "recur", GRU, INCOMING)
    given = GRU | {f"d_{name}": x for name, x in INCOMING.items()}
    program.call("recur_backward", **values_for(given, wanted))
    check(program, program.run(machine, library)[-1], "recur_backward", wanted)


def test_streaming_gives_the_same_bits(machine, build):
    library = build(machine.flags)
    program, state = start(library), GRU["h"].copy()
    values = values_for(GRU, expected("recur"))
    first = program.call("recur", **values)
    for block in np.split(GRU["x"], [1, 3]):
        y = np.zeros((len(block), 2, 20), "f4")
        changes = {"dim_T": len(block), "in_x": block, "in_h": state, "out_y": y, "out_h_n": state}
        program.call("recur", **values | changes)
    whole, *blocks = (outcome.results for outcome in program.run(machine, library)[first:])
    assert whole["y"].any() and whole["y"].tobytes() == b"".join(b["y"].tobytes() for b in blocks)
    assert whole["h_n"].tobytes() == blocks[-1]["h_n"].tobytes()


def test_statuses_and_the_floating_point_mode(machine, build):
    library = build(machine.flags)
    program = start(library)
    values = values_for(CALLS["look_up"][1], expected("look_up"))
    first = program.call("look_up", **values | {"in_index": np.arange(37) << 32})
    program.call("look_up", **values | {"dim_N": 2**28 if machine.is_narrow else 2**60})
    program.call("look_up", **values | {"in_table": values["out_rows"]})
    p, q = np.array([1e-20, 1.1], "f4"), np.array([1e-20, 1.7], "f4")
    program.call("scale", dim_N=2, in_p=p, in_q=q, out_product=np.zeros(2, "f4"))

    outcomes = program.run(machine, library)[first:]
    statuses = [Status.BAD_DATA, Status.BAD_SIZE, Status.BAD_POINTER, Status.OK]
    assert [outcome.status for outcome in outcomes] == statuses
    assert all(outcome.kept_mode for outcome in outcomes)
    nearest = p * q
    assert 0 < nearest[0] < np.finfo("f4").smallest_normal
    assert nearest[1] > float(p[1]) * float(q[1])
    assert outcomes[-1].results["product"].tobytes() == nearest.tobytes()


def check_symbols_and_sections(machine, library):
    undefined = set(re.findall(r" U (\S+)", run(f"llvm-nm-{LLVM}", library))) - {"memcpy"}
    assert not [name for name in undefined if not re.fullmatch(machine.helpers, name)]
    listing = run(f"llvm-readobj-{LLVM}", "--sections", library)
    assert re.search(r"\.ro?data|__const", listing)
    # A COFF object always has these two, if empty.
    listing = re.sub(r"Name: \.(data|bss) [^}]*RawDataSize: 0\n[^}]*", "", listing)
    assert not re.search(r"SHF_WRITE|MEM_WRITE|__DATA|Name: \.(data|bss)", listing)


@pytest.mark.parametrize("name", IN_FULL)
def test_symbols_and_sections(name, build):
    machine = MACHINES[name]
    for library in (build(machine.flags), build(machine.flags, backward=True)):
        check_symbols_and_sections(machine, library)


@pytest.mark.parametrize("name", sorted(NEAR_OTHERS | {"macos"}))
def test_one_cell_links_and_runs_where_it_can(name, request):
    machine, library = MACHINES[name], Path("m.a").resolve()
    sizes = [f"--dim={size}={SIZES[size]}" for size in "BIH"]
    run("fusec", "build", MODEL, "--fn=recur", *sizes, *machine.flags, "-o", library)
    check_symbols_and_sections(machine, library)
    program = start(library)
    program.call("recur", **values_for(GRU, expected("recur")))
    if not machine.emulator:
        assert re.search(r"fmla|mulps", assembly(program.link(machine, library)))
        return
    if machine.is_windows:
        request.getfixturevalue("wine")
    check(program, program.run(machine, library)[-1], "recur", expected("recur"))


def assembly(library) -> str:
    return run(f"llvm-objdump-{LLVM}", "-dr", "--no-show-raw-insn", library)


@pytest.mark.parametrize(
    ("triple", "probe"),
    [
        ("x86_64-linux-gnu", r"subq\s+\$0x1000, %r"),
        ("x86_64-pc-windows-msvc", " __chkstk"),
        ("x86_64-w64-mingw32", " ___chkstk_ms"),
        ("arm64-apple-macos", r"str\s+xzr, \[sp\]"),
    ],
)
def test_large_frames_are_probed(triple, probe):
    """Every value is alive until the last has been computed."""
    made = "".join(f"a{i + 1} = a{i} * a{i}\n" for i in range(300))
    used = "".join(f"a300 = a300 / a{i}\n" for i in reversed(range(300)))
    Path("a.fuse").write_text(f"fn f(a0: [8]) {{\n{made}{used}return a300 }}")
    cpu = ["--cpu=haswell"] * triple.startswith("x86")
    run("fusec", "build", "a.fuse", "--target", triple, *cpu, "-o", "m.o")
    assert Header("m.h").macros["M_F_STACK_BYTES"] > 4096
    assert re.search(probe, assembly("m.o").replace("\t", " "))


def test_the_stack_can_be_walked(build):
    tables = {"x86-64": ".eh_frame", "msvc": ".pdata", "macos": "__compact_unwind"}
    for name, section in tables.items():
        assert section in run(f"llvm-objdump-{LLVM}", "-h", build(MACHINES[name].flags))
    assert re.search(r"(add|mov)\s+x29, sp", assembly(build(MACHINES["macos"].flags)))


def test_apples_reserved_register_is_left_alone(build):
    assert re.search(r"\b[xw]18\b", assembly(build(MACHINES["aarch64"].flags, backward=True)))
    assert not re.search(r"\b[xw]18\b", assembly(build(MACHINES["macos"].flags, backward=True)))


@pytest.mark.parametrize("name", ["armv7a", "cortex-m55"])
def test_vectors_that_flush_serve_scans_and_products_only(name):
    Path("a.fuse").write_text("""
        fn product(x: [8, 16], w: [16, 16]) { return x @ w }
        fn steps(x: [T, 16], h: [16]) { scan(xt in x) { h = h * h * xt }; return h }
        fn other(x: [16]) { return x * x }
    """)
    for function in ("product", "steps", "other"):
        run("fusec", "build", "a.fuse", "--fn", function, *MACHINES[name].flags, "-o", "m.o")
        has_vectors = re.search(r"v(mul|mla|fmas?)\.f32\s+q", assembly("m.o"))
        assert bool(has_vectors) == (function != "other"), function


def test_a_small_device_counts_in_32_bits():
    """Adding two 64-bit numbers takes an add with carry."""
    sizes = [f"--dim={size}={SIZES[size]}" for size in "BIH"]
    run("fusec", "build", MODEL, "--fn=recur", *sizes, "--cpu=cortex-m4", "-o", "m.o")
    kernels = "".join(re.findall(r"(?s)fusec_run_\d+>:\n.*?\n\n", assembly("m.o") + "\n"))
    assert "vm" in kernels and not re.search(r"\t(adc|sbc)|ldivmod", kernels)


def test_x86_holds_three_variants_and_runs_the_best(build):
    library = build(MACHINES["x86-64"].flags)
    assert {"xmm", "ymm", "zmm"} <= set(re.findall(r"%(.mm)", run("objdump", "-d", library)))
    program = start(library)
    program.call("baked", **values_for(GRU, expected("recur")))
    log = library.with_name("log")
    for cpu, variant in {"qemu64": "", "Haswell,-fma": "", "Haswell": "-v3"}.items():
        emulator = ("qemu-x86_64", "-cpu", cpu, "-d", "in_asm", "-D", log)
        program.run(dataclasses.replace(MACHINES["x86-64"], emulator=emulator), library)
        assert set(re.findall(r"m_baked\.x86-64(.*?)\.fusec", log.read_text())) == {variant}


def test_code_for_a_later_processor_is_refused():
    run("fusec", "build", MODEL, "--fn", "scale", "--cpu", "x86-64-v3", "-o", "m.o")
    program = Program(Header("m.h"))
    program.call("init_scratch")
    for name, status in {"x86-64": Status.BAD_PROCESSOR, "x86-64-v3": Status.OK}.items():
        assert program.run(MACHINES[name], Path("m.o").resolve())[0].status == status


def test_wasm_has_vectors(build):
    library = build(MACHINES["wasm32"].flags)
    assert "f32x4.mul" in assembly(library)
