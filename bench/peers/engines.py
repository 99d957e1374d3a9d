"""The engines that are compared, and what each of them must provide.

An engine's module has `prepare(row, arguments, variant) -> Runner`. Only its worker imports it.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from .workloads import Row

STOCK = ("gru", "lstm")
LAYERS = ("gru_selu", *STOCK, "ln_lstm", "mingru_scan")
OPERATORS = ("pointwise", "cross_entropy", "layer_norm", "dropout")

# Lets XLA compile a whole loop as one kernel, which is faster for some cells and slower for others.
WHOLE_LOOPS = "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=1000000000"


@dataclass
class Runner:
    # What is timed. It allocates its results, and returns only when they are ready.
    run: Callable[[], Any]
    # Turns what `run` gave into fusec's results, followed by the gradient of each float argument.
    collect: Callable[[Any], Iterable[Any]] = list


@dataclass(frozen=True)
class Engine:
    name: str
    module: str
    variant: str = ""
    cells: tuple[str, ...] | None = None  # None for all
    trains: bool = True
    one_thread: bool = False
    environment: dict[str, str] = field(default_factory=dict)

    @property
    def family(self) -> str:
        """The engines of a family share a column, which shows the fastest."""
        return self.name.split("-")[0]

    def runs(self, row: Row) -> bool:
        return (self.cells is None or row.cell in self.cells) and (self.trains or not row.train)


FUSEC = Engine("fusec", "fusec_engine")
ENGINES = [
    FUSEC,
    Engine("JAX", "jax_engine"),
    Engine("JAX-loops", "jax_engine", environment={"XLA_FLAGS": WHOLE_LOOPS}),
    Engine("eager", "torch_engine", "eager", LAYERS + OPERATORS),
    Engine("torch.nn", "torch_engine", "layer", STOCK),
    Engine("Inductor", "torch_engine", "compile", LAYERS + OPERATORS),
    Engine("ORT", "onnx_engine", "", ("gru_selu", *STOCK), trains=False),
    Engine("ORT-1", "onnx_engine", "", ("gru_selu", *STOCK), trains=False, one_thread=True),
    Engine("oneDNN", "onednn_engine", "", STOCK, trains=False),
    Engine("oneDNN-1", "onednn_engine", "", STOCK, trains=False, one_thread=True),
    Engine("oneDNN-apt", "onednn_engine", "system", STOCK, trains=False),
    Engine("oneDNN-apt-1", "onednn_engine", "system", STOCK, trains=False, one_thread=True),
]
