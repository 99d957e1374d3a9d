"""What it means for a case to pass."""

from collections.abc import Callable

import gradients
from case import Case, is_bound, make_arguments
from compare import Expectation, Mismatch, Results
from library import Arguments, Function, Library, LibraryError
from program import source


class Refused(Exception):
    """The reference does not accept the call."""


def run_reference(reference: Function, arguments: Arguments, noise: int = 0) -> Results:
    reference.library.api.harness_set_noise(noise)
    try:
        return reference(arguments)
    except LibraryError as error:
        raise Refused(error) if error.is_refusal else error from None


def run_with_teams(case: Case, function: Function, arguments: Arguments) -> Results:
    """Runs in both orders and with a smaller team than planned. The bits must not change."""
    team, threads = function.library.team, case.setup.threads
    team.most, team.backwards = threads, False
    results = function(arguments, at_end=True)
    for team.most, team.backwards in {(threads, True), (max(1, threads - 1), True)}:
        for name, tensor in function(arguments, at_end=False).items():
            if not tensor.equals(results[name]):
                raise Mismatch(f"{name} changes with {team.most} threads going backwards")
    return results


def run_compiled(case: Case, function: Function, arguments: Arguments) -> Results:
    bound = {name: value for name, value in arguments.items() if is_bound(case, name)}
    rest = {name: value for name, value in arguments.items() if name not in bound}
    return run_with_teams(case, function.bind(bound) if bound else function, rest)


def check_refusal(run: Callable[[], Results], refusal: Refused) -> None:
    try:
        run()
    except LibraryError as error:
        if not error.is_refusal:
            raise
    else:
        raise Mismatch(f"only the reference refuses the call: {refusal}")


class Checker:
    def __init__(self, library: Library, case: Case):
        setup, text = case.setup, source(case.program)
        library.pretend(setup.cpu, setup.cache_divisor, setup.slowness, setup.optimized)
        self.case = case
        # By order of derivative. They are kept, so that later calls meet their variants.
        self.references = [library.reference(text)]
        self.compiled = [library.compiled(text, setup.threads, setup.dynamic, setup.race)]
        self.halves: tuple[Function, Function] | None = None

    def differentiate(self, arguments: Arguments, wanted: list[str]) -> None:
        plain = gradients.options_for(arguments, wanted, False)
        options = gradients.options_for(arguments, wanted, self.case.setup.checkpoint)
        self.halves = gradients.split(self.compiled[-1], options)
        self.references.append(gradients.whole(self.references[-1], plain))
        self.compiled.append(gradients.whole(self.compiled[-1], options))

    def run_halves(self, arguments: Arguments, incoming: Arguments) -> Results:
        forward, backward = self.halves
        outputs = run_compiled(self.case, forward, arguments)
        handed_on = {f"#{name}": tensor for name, tensor in outputs.items()}
        found = run_compiled(self.case, backward, arguments | handed_on | incoming)
        return dict(enumerate([*list(outputs.values())[: len(incoming)], *found.values()]))

    def compare(self, order: int, arguments: Arguments, run: Callable[[], Results]) -> Results:
        """Returns the reference's results."""
        reference = self.references[order]
        try:
            expectation = Expectation(lambda noise: run_reference(reference, arguments, noise))
        except Refused as refusal:
            if not self.case.setup.bad_indices:
                raise
            check_refusal(run, refusal)
            return {}
        expectation.check(run())
        return expectation.results

    def check_function(self, order: int, arguments: Arguments) -> Results:
        function = self.compiled[order]
        return self.compare(order, arguments, lambda: run_compiled(self.case, function, arguments))

    def incoming_gradients(self, order: int, arguments: Arguments) -> Arguments:
        """For the results of the function of that order, which this differentiates once more."""
        if order + 1 == len(self.references):
            self.differentiate(arguments, gradients.choose_wanted(self.case, arguments))
        results = run_reference(self.references[order], arguments)
        return gradients.incoming_gradients(self.case, results, order)

    def check_gradient(self, arguments: Arguments) -> None:
        case, order = self.case, self.case.setup.order
        for lower in range(order - 1):
            arguments = arguments | self.incoming_gradients(lower, arguments)
        incoming = self.incoming_gradients(order - 1, arguments)
        everything = arguments | incoming
        if case.setup.split:
            results = self.compare(order, everything, lambda: self.run_halves(arguments, incoming))
        else:
            results = self.check_function(order, everything)
        if case.smooth:
            wanted, primal = gradients.choose_wanted(case, arguments), self.references[order - 1]
            found = dict(zip(wanted, list(results.values())[len(incoming) :], strict=True))
            gradients.check_slope(
                case, lambda given: run_reference(primal, given), arguments, incoming, found
            )


def check(library: Library, case: Case) -> None:
    checker = Checker(library, case)
    for sizes in case.calls:
        arguments = make_arguments(case, sizes)
        if case.setup.order and gradients.choose_wanted(case, arguments):
            checker.check_gradient(arguments)
        else:
            checker.check_function(0, arguments)
