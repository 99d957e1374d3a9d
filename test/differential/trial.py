"""Runs one case, in a process of its own so that a crash is only a verdict."""

import os
import pickle
import signal
import traceback
from dataclasses import dataclass

from case import Case
from checks import Refused, check
from compare import Mismatch
from library import Library, LibraryError, Overrun

CPU_SECONDS = 120


@dataclass(frozen=True)
class Verdict:
    kind: str  # "passed"; "refused" by the reference, so the case is not valid; or a failure
    detail: str = ""

    @property
    def failed(self) -> bool:
        return self.kind not in ("passed", "refused")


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
