"""Short rows that share a vector, in forms that the simplifier would usually remove."""

import os
import random

import numpy as np
import tensors
from case import Setup
from library import Library

LIBRARY = Library(os.environ["DIFFERENTIAL_LIBRARY"])


def test_a_sum_of_one_term_keeps_its_lanes():
    setup = Setup(skipped=("simplify",))
    LIBRARY.pretend(setup)
    values = {"x": np.arange(8.0).reshape(8, 1), "w": np.array([[3.0], [5.0]])}
    arguments = {
        name: tensors.laid_out("f32", x, "dense", random.Random(0)) for name, x in values.items()
    }
    found = LIBRARY.compiled("fn f(x, w) { return linear(x, w) }", setup)(arguments)["out"]
    np.testing.assert_array_equal(found.values(), values["x"] @ values["w"].T)
