"""A case is a program with its data and the way to compile it. All follow from one seed."""

import random
import zlib
from dataclasses import dataclass, replace

import numpy as np
import tensors
from devices import SIMULATED_GPUS
from generator import generate
from library import GPU_FEATURES, RECURRENCES, Arguments
from program import Parameter, Program, Sizes, all_parameters, evaluate, source

CPUS = ("haswell", "x86-64", "sandybridge")
NEED_INVARIANTS = ("block", "hoist", "sink")
OPTIONAL_PASSES = (
    "simplify",
    "cse",
    "invariants",
    *NEED_INVARIANTS,
    "layouts",
    "split",
    "contract",
)


@dataclass(frozen=True)
class Setup:
    """The defaults are the simplest, toward which a failure is shrunk."""

    gpu: int | None = None  # its place in SIMULATED_GPUS
    recurrence: str = "auto"
    withheld: tuple[str, ...] = ()  # of GPU_FEATURES
    tensor_cores: bool = False
    lacks_libraries: bool = False  # as built code does
    cpu: str | None = None
    cache_divisor: int = 1
    slowness: int = 1
    optimized: bool = False  # by LLVM's code generator, which then takes most of the time
    skipped: tuple[str, ...] = ()  # passes
    threads: int = 1
    race: bool = False  # real threads, which do not take turns
    dynamic: bool = False
    bound: bool = False
    strided: bool = False
    specials: bool = False  # NaN and infinities among the data
    bad_indices: bool = False
    order: int = 0  # how many times it is differentiated
    split: bool = False  # the last time into a forward and a backward function
    checkpoint: bool = False
    in_place: bool = False  # results replace arguments, and backward lacks what it does not read
    any_incoming: bool = False  # one variant serves whichever results have a gradient
    chunk_lanes: int = 0  # if not 0, even short linear scans run in chunks, on a CPU too
    chunk_count: int = 0  # if not 0, those that are long enough run in just so many
    dots: int = 0  # if not 0, the dot instructions that a CPU seems to have, as in ir/target.h


@dataclass(frozen=True)
class Case:
    seed: int
    program: Program
    calls: tuple[Sizes, ...]
    setup: Setup
    smooth: bool  # finite differences can check its gradient

    def __str__(self) -> str:
        calls = "".join(f"# sizes {sizes}\n" for sizes in self.calls)
        return f"# {self.setup}\n{calls}{source(self.program)}"


def choose_skipped(rng: random.Random) -> tuple[str, ...]:
    """Mostly none, else some or all."""
    chance = rng.choice([0] * 7 + [0.3, 0.3, 1])
    skipped = {name for name in OPTIONAL_PASSES if rng.random() < chance}
    return tuple(sorted(skipped.union(NEED_INVARIANTS if "invariants" in skipped else ())))


def make_case(seed: int, for_gpu: bool = False) -> Case:
    rng = random.Random(seed)
    order = rng.choice([0] * 5 + [1] * 4 + [2])
    smooth = order > 0 and rng.random() < (0.15 if for_gpu else 0.4)
    program, calls = generate(rng, smooth, for_gpu)
    setup = Setup(
        cpu=rng.choice([None] * 4 + [CPUS[0], *CPUS]),
        cache_divisor=rng.choice([1, 1, 8, 64, 512]),
        slowness=rng.choice([1, 30, 1000, 1000, 200_000, 200_000]),
        optimized=rng.random() < 0.15,
        skipped=choose_skipped(rng),
        threads=rng.choice([1, 1, 2, 2, 3, 3, 4, 7]),
        race=rng.random() < 0.15,
        dynamic=rng.random() < 0.3,
        bound=rng.random() < 0.35,
        strided=rng.random() < 0.3,
        specials=not smooth and rng.random() < 0.15,
        bad_indices=order == 0 and rng.random() < 0.15,
        order=order,
        split=order > 0 and rng.random() < 0.5,
        checkpoint=order > 0 and rng.random() < 0.3,
        in_place=rng.random() < 0.4,
        any_incoming=order > 0 and rng.random() < 0.25,
        chunk_lanes=rng.choice([0, 0, 0, 300, 100_000]),
        dots=rng.choice([0, 0, 0b1011, 0b0100]),
        chunk_count=rng.choice([0, 0, 0, 0, 1, 2, 4]),
    )
    return Case(seed, program, tuple(calls[: 3 - order]), setup, smooth)


def make_gpu_case(seed: int) -> Case:
    """With fewer calls, since each compilation takes seconds. The recurrences take turns."""
    case, rng = make_case(seed, for_gpu=True), random.Random(f"GPU {seed}")
    gpu, recurrence = divmod(seed, len(RECURRENCES))
    setup = replace(
        case.setup,
        gpu=gpu % len(SIMULATED_GPUS),
        recurrence=RECURRENCES[recurrence],
        withheld=tuple(feature for feature in GPU_FEATURES if rng.random() < 0.25),
        tensor_cores=rng.random() < 0.3,
        lacks_libraries=rng.random() < 0.25,
        cpu=None,
        slowness=1,
        optimized=False,
        threads=1,
        race=False,
    )
    return replace(case, calls=case.calls[: 1 if setup.order else 2], setup=setup)


def random_values(case: Case, parameter: Parameter, sizes: Sizes, seed: int) -> np.ndarray:
    rng, dtype = np.random.default_rng(seed), parameter.value.dtype
    shape = tuple(evaluate(dim, sizes) for dim in parameter.value.shape)
    extent = evaluate(parameter.extent, sizes)
    if parameter.fill in ("index", "lengths"):
        limit = extent + (parameter.fill == "lengths")
        values = np.array(rng.integers(0, max(1, limit), shape))
        if case.setup.bad_indices and values.size:
            values.flat[rng.integers(values.size)] = rng.choice([-1, limit, 2**31 - 1, -(2**31)])
        return values
    if dtype not in tensors.FLOATS:
        low, high = {"bool": (0, 2), "u8": (0, 256)}.get(dtype, (-100, 100))
        return rng.integers(low, high, shape)
    values = np.array(rng.standard_normal(shape) / max(1, extent) ** 0.5)
    if case.setup.specials and values.size > 8 and parameter.fill == "normal":
        for _ in range(rng.integers(3)):
            values.flat[rng.integers(values.size)] = rng.choice([np.nan, np.inf, -np.inf, 0, -0.0])
    return values


def seed_of(case: Case, name: str) -> int:
    """A value's data depends on its name alone, so it stays while the program shrinks."""
    return zlib.crc32(f"{case.seed} {name}".encode())


def make_argument(case: Case, parameter: Parameter, sizes: Sizes) -> tensors.Tensor | int | float:
    seed = seed_of(case, parameter.value.name)
    rng = random.Random(seed)
    if parameter.fill == "size":
        return sizes[parameter.extent]
    if parameter.is_number:
        return seed if parameter.fill == "seed" else rng.random()
    layout = rng.choice(tensors.LAYOUTS) if case.setup.strided else "dense"
    values = np.asarray(random_values(case, parameter, sizes, seed))
    return tensors.laid_out(parameter.value.dtype, values, layout, rng)


def make_arguments(case: Case, sizes: Sizes) -> Arguments:
    return {p.value.name: make_argument(case, p, sizes) for p in all_parameters(case.program)}


def unused_results(case: Case) -> set[int]:
    """The numbers of those that get no incoming gradient."""
    names = [result.name for result in case.program.results]
    return {i for i, name in enumerate(names) if name[0] == "u" or seed_of(case, name) % 100 < 15}


def is_bound(case: Case, name: str) -> bool:
    """Most weights are, and a few other arguments."""
    percent = {"w": 90, "#": 0}.get(name[0], 25)
    return case.setup.bound and seed_of(case, name) % 100 < percent
