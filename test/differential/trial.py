"""Runs one case, in a process of its own so that a crash is only a verdict."""

import os
import pickle
import signal
import traceback
from dataclasses import dataclass

from case import Case, is_bound, make_arguments
from compare import Expectation, Mismatch, Results
from library import Arguments, Function, Library, LibraryError, Overrun
from program import source

CPU_SECONDS = 120


@dataclass(frozen=True)
class Verdict:
    kind: str  # "passed"; "refused" by the reference, so the case is not valid; or a failure
    detail: str = ""

    @property
    def failed(self) -> bool:
        return self.kind not in ("passed", "refused")


class Refused(Exception):
    pass


def expect(reference: Function, arguments: Arguments) -> Expectation:
    def run(noise: int) -> Results:
        reference.library.api.harness_set_noise(noise)
        return reference(arguments)

    try:
        return Expectation(run)
    except LibraryError as error:
        raise Refused(error) if error.is_refusal else error from None


def run_with_teams(case: Case, function: Function, arguments: Arguments) -> Results:
    """Runs in both orders and with a smaller team than planned. The bits must not change."""
    team, threads = function.library.team, case.setup.threads
    team.most, team.backwards = threads, False
    results = function(arguments, at_end=True)
    for team.most, team.backwards in {(threads, True), (max(1, threads - 1), True)}:
        for name, tensor in function(arguments, at_end=False).items():
            if tensor.stored.tobytes() != results[name].stored.tobytes():
                raise Mismatch(f"{name} changes with {team.most} threads going backwards")
    return results


def run_compiled(case: Case, function: Function, arguments: Arguments) -> Results:
    bound = {name: value for name, value in arguments.items() if is_bound(case, name)}
    rest = {name: value for name, value in arguments.items() if name not in bound}
    return run_with_teams(case, function.bind(bound) if bound else function, rest)


def check(library: Library, case: Case) -> None:
    setup, text = case.setup, source(case.program)
    runs_here = setup.cpu and library.api.harness_can_run(setup.cpu.encode())
    cpu = setup.cpu.encode() if runs_here else None
    library.api.harness_set_machine(cpu, setup.cache_divisor, setup.optimized)
    reference = library.reference(text)
    compiled = library.compiled(text, setup.threads, setup.dynamic, setup.race)
    for sizes in case.calls:
        arguments = make_arguments(case, sizes)
        expect(reference, arguments).check(run_compiled(case, compiled, arguments))


def judge(library: Library, case: Case) -> Verdict:
    try:
        check(library, case)
    except Refused as error:
        return Verdict("refused", str(error))
    except Mismatch as error:
        return Verdict("wrong", str(error))
    except Overrun as error:
        return Verdict("overrun", str(error))
    except LibraryError as error:
        return Verdict("error", str(error))
    except Exception:
        return Verdict("fault of the tester", traceback.format_exc())
    return Verdict("passed")


def trial(library: Library, case: Case) -> Verdict:
    reading, writing = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
            signal.alarm(10 * CPU_SECONDS)  # a deadlock uses no processor time
            with os.fdopen(writing, "wb") as pipe:
                pickle.dump(judge(library, case), pipe)
        finally:
            os._exit(0)
    os.close(writing)
    with os.fdopen(reading, "rb") as pipe:
        answer = pipe.read()
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if answer:
        return pickle.loads(answer)
    kind = "timeout" if -code in (signal.SIGPROF, signal.SIGALRM) else "crash"
    return Verdict(kind, signal.Signals(-code).name if code < 0 else f"exit status {code}")
