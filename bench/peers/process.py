"""An engine's process, seen from outside. It is stopped whenever it has no request to answer."""

import multiprocessing
import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

from .engines import Engine
from .workloads import BENCH_DIR


class EngineError(Exception):
    pass


class Worker:
    def __init__(self, engine: Engine, folder: Path, threads: int) -> None:
        self.engine = engine
        self.cache = folder / "cache" / engine.name
        self.log = folder / "logs" / f"{engine.name}.log"
        self.threads = 1 if engine.one_thread else threads
        self.process: subprocess.Popen[bytes] | None = None

    def _environment(self) -> dict[str, str]:
        settings = {
            "OMP_NUM_THREADS": str(self.threads),
            "FUSEC_NUM_THREADS": str(self.threads),
            "XLA_FLAGS": "",
            "JAX_PLATFORMS": "cpu",
            "ENGINE_CACHE_DIR": str(self.cache),
            "FUSEC_CACHE_DIR": str(self.cache),
            "TORCHINDUCTOR_CACHE_DIR": str(self.cache),
            "TORCHINDUCTOR_COMPILE_THREADS": "1",  # so that it has no children to keep running
        }
        # With conda-forge's PyTorch, Inductor finds vectors only with conda-forge's compiler.
        compiler = Path(sys.prefix, "bin", "g++")
        if compiler.exists():
            settings["CXX"] = str(compiler)
        return {**os.environ, **settings, **self.engine.environment}

    def _start(self) -> "subprocess.Popen[bytes]":
        self.cache.mkdir(parents=True, exist_ok=True)
        self.log.parent.mkdir(exist_ok=True)
        self.connection, theirs = multiprocessing.Pipe()
        command = [sys.executable, "-m", f"{__package__}.worker"]
        command += [self.engine.module, self.engine.variant, str(theirs.fileno())]
        with theirs, self.log.open("a") as log:
            return subprocess.Popen(
                command,
                cwd=BENCH_DIR,
                env=self._environment(),
                pass_fds=[theirs.fileno()],
                stdout=log,
                stderr=log,
            )

    def send(self, request: str, *arguments: Any) -> None:
        if not self.process or self.process.poll() is not None:
            self.process = self._start()
        self.process.send_signal(signal.SIGCONT)
        self.connection.send((request, arguments))

    def receive(self) -> Any:
        assert self.process
        try:
            reply, error = self.connection.recv()
        except (EOFError, ConnectionError):
            reply, error = None, f"its process ended with status {self.process.wait()}"
        self.process.send_signal(signal.SIGSTOP)
        if error:
            raise EngineError(f"{error} (see {self.log})")
        return reply

    def ask(self, request: str, *arguments: Any) -> Any:
        self.send(request, *arguments)
        return self.receive()

    def close(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()
