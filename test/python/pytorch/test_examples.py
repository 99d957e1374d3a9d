"""The programs in examples/."""

import re

import pytest


def test_digits(python, examples):
    pytest.importorskip("sklearn")
    printed = python(examples / "digits.py")
    accuracies = dict(re.findall(r"(\w+) +([\d.]+)% of the test digits, trained in", printed))
    assert list(accuracies) == ["fusec", "eager"]
    assert float(accuracies["fusec"]) > 95


def test_two_processes_give_the_gradients_of_one(python, examples):
    printed = python(examples / "distributed.py")
    differences = re.findall(r"rank \d: .* by at most (\S+)", printed)
    assert len(differences) == 2 and all(float(x) < 1e-12 for x in differences)
