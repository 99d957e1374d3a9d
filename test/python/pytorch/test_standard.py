"""Products, indexing, reductions, math, layers and draws of the standard library, against PyTorch.

One text is a call in both languages. A test compiles all its calls as one program, to save time.
"""

import re
from math import inf, nan

import numpy as np
import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

import fusec

NAMES = vars(torch) | vars(functional) | {
    "none": None,
    "true": True,
    "false": False,
    "einsum": torch.einsum,
    "norm": torch.linalg.vector_norm,
    "repeat": torch.Tensor.repeat,
    "solve": torch.linalg.solve,
    "solve_triangular": torch.linalg.solve_triangular,
    "cholesky": torch.linalg.cholesky,
    "topk": lambda x, k, dim=-1, largest=True: tuple(
        part.narrow(dim, 0, k) for part in x.sort(dim=dim, descending=largest, stable=True)
    ),
    "index_put": torch.ops.aten.index_put,
}  # fmt: skip


def leaves(value):
    return list(value) if isinstance(value, tuple) else [value]


def own_operands(call, number, operands):
    """The call with names that no other has, and copies of its operands by those names."""
    pattern = re.compile(rf"\b({'|'.join(operands)})\b(?![^\"]*\", \()")
    copies = {f"{name}_{number}": operands[name].clone() for name in pattern.findall(call)}
    return pattern.sub(rf"\1_{number}", call), copies


def gradients(results, inputs, create_graph=False):
    floats = [y for y in results if y.requires_grad]
    weights = [torch.arange(1.0, y.numel() + 1).cos().view(y.shape).to(y) for y in floats]
    return torch.autograd.grad(
        floats, inputs, weights, create_graph=create_graph, materialize_grads=True
    )


def check(text, order=1, **operands):
    """Each call, one to a line or between semicolons, has PyTorch's results and derivatives."""
    calls = [call.strip() for call in re.split("[;\n]", text) if call.strip()]
    renamed = [own_operands(call, number, operands) for number, call in enumerate(calls)]
    arguments = {name: x for _, copies in renamed for name, x in copies.items()}
    inputs = {
        k: x.requires_grad_() for k, x in arguments.items() if order and x.is_floating_point()
    }
    source = f"fn f({', '.join(arguments)}) {{ return {', '.join(c for c, _ in renamed)} }}"
    ours = leaves(fusec.compile(source).f(**arguments))
    results = [leaves(eval(call, NAMES | copies)) for call, copies in renamed]
    theirs = [y for ys in results for y in ys]
    labels = [call for call, ys in zip(calls, results, strict=True) for _ in ys]
    faults = []
    for level in range(order + 1):
        for label, a, b in zip(labels, ours, theirs, strict=True):
            try:
                assert_close(a, b, equal_nan=True)
            except AssertionError as error:
                faults.append(f"{label}, order {level}: {error}\n{a}\n{b}")
        if level < order:
            wanted, goes_on = list(inputs.values()), level + 1 < order
            ours, theirs = (gradients(ys, wanted, goes_on) for ys in (ours, theirs))
            labels = [f"{name} of {calls[int(name.split('_')[-1])]}" for name in inputs]
    assert not faults, "\n\n".join(faults)


def normal(*shape):
    return torch.randn(shape, dtype=torch.float64)


def tied(*shape):
    """Few values, so that there are ties and zeros."""
    return torch.randint(-2, 3, shape).double()


MAPS = "tan asin acos atan sinh cosh asinh acosh atanh log2 log10 exp2 reciprocal trunc".split()


def test_math_at_the_edges():
    edges = torch.tensor([0, 1e-30, 0.3, 0.5, 1, 2.5, 8, 80.5, 1000, 1e30, inf, nan]).double()
    x = torch.cat([edges, -edges])
    a, b = torch.cartesian_prod(x, x).T
    calls = ";".join(f"{name}(x)" for name in [*MAPS, "isinf", "isfinite", "nan_to_num"])
    check(f"{calls}; nan_to_num(x, 1, 2, 3)", x=x)
    check("atan2(a, b); fmod(a, b); logaddexp(a, b)", order=0, a=a, b=b)
    odd = "tan asin atan sinh asinh atanh trunc".split()
    source = f"fn f(x) {{ return {', '.join(f'{name}(x)' for name in odd)}, fmod(x, -2) }}"
    for y in fusec.compile(source).f(torch.tensor([0.0, -0.0])):
        assert y.signbit().tolist() == [False, True]


def test_second_derivatives_of_math():
    calls = ";".join(f"{name}(x)" for name in MAPS if name != "acosh")
    x, y = torch.rand(9).double(), normal(2, 9)
    check(f"{calls}; acosh(x + 1); atan2(y, x); fmod(y, x); logaddexp(x, y)", order=2, x=x, y=y)


def test_gradients_where_there_is_no_slope():
    f = fusec.compile("fn f(a, b) { return atan2(a, a * 2) + logaddexp(b, b) }").f
    a, b = torch.zeros(1, requires_grad=True), torch.full((1,), -inf, requires_grad=True)
    assert torch.autograd.grad(f(a, b), (a, b)) == (0, 0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_accuracy_over_the_whole_range(dtype):
    """docs/reference/numerics.md has what this prints."""
    random, limits, count = np.random.default_rng(0), np.finfo(dtype), 1 << 16
    spread = np.exp2(random.uniform(limits.minexp, limits.maxexp - 1, count))
    near_one = 1 + random.uniform(-1, 1, count) * np.exp2(random.uniform(-limits.nmant, 0, count))
    overflowing = random.uniform(0, np.log(limits.max) + 1, count)
    poles = np.pi / 2 * np.arange(count)
    poles[-3:] = 6381956970095103 * 2.0**797, 6411027962775774 * 2.0**-47, 1e22  # the nearest
    poles[-5000:-3] = np.pi / 2 * np.floor(np.exp2(random.uniform(20, 60, 4997)))
    x = np.concatenate([spread, near_one, overflowing, poles, random.uniform(0, 4, count)])
    x = (x.clip(max=limits.max) * random.choice([-1, 1], len(x))).astype(dtype)
    other = random.permutation(x)
    calls = {name: f"{name}(x)" for name in MAPS[:-2]} | {"atan2": "atan2(x, other)"}
    results = fusec.compile(f"fn f(x, other) {{ return {', '.join(calls.values())} }}").f(x, other)
    for name, y in zip(calls, results, strict=True):
        reference = getattr(np, re.sub("^a", "arc", name))
        with np.errstate(all="ignore"):
            exact = reference(*(v.astype(np.longdouble) for v in (x, other)[: reference.nin]))
            rounded = exact.astype(dtype)
            errors = abs(y - exact) / np.spacing(abs(rounded))
        finite = np.isfinite(rounded)
        np.testing.assert_array_equal(y[~finite], rounded[~finite], name)
        worst = errors[finite & (abs(rounded) >= limits.tiny)].max()
        print(f"{name} {worst:.2f}")
        assert worst <= 4, name


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_whole_powers_of_two_are_exact(dtype):
    limits = np.finfo(dtype)
    x = np.append(np.arange(-1100, 1100), [-inf, limits.min, -0.0, limits.max, inf, nan])
    with np.errstate(all="ignore"):
        exact = np.exp2(x).astype(dtype)
    for y in fusec.compile("fn f(x) { return 2 ** x, 2 ** floor(x) }").f(x.astype(dtype)):
        np.testing.assert_array_equal(y, exact)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_logarithms_of_powers_are_whole(dtype):
    f = fusec.compile("fn f(a, b) { return log2(a), log10(b) }").f
    twos, tens = np.arange(-126, 128), np.arange(0, 11 if dtype == np.float32 else 23)
    of_twos, of_tens = f(np.ldexp(dtype(1), twos), np.array([10 ** int(n) for n in tens], dtype))
    assert (of_twos == twos).all() and (of_tens == tens).all()


def test_reductions():
    x = tied(3, 4, 5)
    x[0] = 0
    check(
        """any(x); any(x, 1); all(x, (0, 2), true); all(x > -2, -1); argmin(x); argmin(x, 1, true)
        prod(x + 3); prod(x, 1); prod(x, -1, true); std(x); std(x, (1, 2), correction=0)
        norm(x); norm(x, 2, 1); norm(x, 1, (0, 2), true); norm(x, inf, 2); norm(x, -inf, 2)
        norm(x, 0, 1); norm(x, 3, 1); norm(x, 0.5, 1); norm(x + 3, -1.5, 1); normalize(x)
        normalize(x, 1, -1, 4.5); max(x); min(x); max(x, 1); min(x, -1, true); cumprod(x, 2)
        cummax(x, 1); cummin(x, -1); logcumsumexp(300 * x, 1)""",
        x=x,
    )


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize(
    "shape, dim", [((400_000,), 0), ((20_000, 3), 0), ((9, 20_000), 1), ((300, 2), None)]
)
def test_a_product_whose_parts_would_overflow(shape, dim, dtype):
    places = torch.arange(np.prod(shape)).view(shape) // (3 if shape == (20_000, 3) else 1)
    x = torch.where(places % 2 == 0, 16, 1 / 16).to(dtype).requires_grad_()
    y = fusec.std.prod(x, dim)
    assert (y == 1).all()
    assert torch.equal(torch.autograd.grad(y.sum(), x)[0], 1 / x)


def test_the_gradient_of_a_product_whose_last_factors_overflow():
    x = torch.tensor([1e-200, 1e-100, 1e200, 1e200], dtype=torch.float64, requires_grad=True)
    (dx,) = torch.autograd.grad(fusec.std.prod(x), x)
    assert_close(dx, x.new_tensor([1e300, 1e200, 1e-100, 1e-100]), rtol=1e-15, atol=0)


def test_second_derivatives_of_a_product():
    check("prod(x, 0); prod(x, 1); prod(x + 3)", order=2, x=tied(4, 5))


def test_order_with_nan_and_ties():
    x = tied(3, 70)
    x[0, ::9], x[1, ::2], x[2, 3:9], x[2, 20:] = nan, -inf, inf, nan
    check(
        """topk(x, 5); topk(x, 30, -1, false); topk(x, 70); topk(x, 40, 1, false); topk(x, 2, 0)
        topk(x, 0); max(x, 1); min(x, 0); argmin(x, 1); cummax(x, 1); cummin(x, 0)
        topk(n, 33, 1, false); topk(n, 3, 1, false); cummin(n, 1)""",
        x=x,
        n=torch.randint(-128, 128, (2, 64), dtype=torch.int8),
    )


def test_indexing():
    check(
        """x[i]; x[i, j]; x[:, i, j]; x[i, :, j]; x[..., j]; x[1, :, j]; x[i, none, j]
        x[none, 1:, j, ::2]; x[:, i, 0, j]; x[i, ..., j, none]; x[:, j[:0]]; index_select(x, 1, k)
        index_select(x, -1, k[0]); one_hot(k, 4); masked_fill(x, x[0] > 0, -inf)
        masked_fill(x, x > 0, s); roll(x, 1); roll(x, (-1, 2), (1, 3)); roll(x, -11, 2)
        repeat(k, (2, 1, 3)); repeat(x, (1, 2, 0, 1)); repeat(x, (2, 1, 3, 1)); flatten(x)
        flatten(x, 1, -2); diagonal(x); diagonal(x, 1, 3, 1); diagonal(x, -1, 1, 2)
        diagonal(x, 9); diag_embed(x[0]); diag_embed(x[0], -2, 3, 0); diag_embed(k, 1); tril(x)
        triu(x, 1); tril(x > 0, -1)""",
        x=normal(3, 4, 5, 3),
        i=torch.tensor([[0], [-1]]),
        j=torch.tensor([2, -3, 2], dtype=torch.int32),
        k=torch.tensor([2, 0, 2]),
        s=normal(),
    )


def test_rolling_by_a_shift_that_varies():
    f = fusec.compile("""fn f(x, s) {
      return roll(x, s, 1), roll(x, -s, 1), roll(x, 5 * s, 1), roll(x, size(x, 0), 1)
    }""").f
    for n in 40, 35, 64, 5:
        x = normal(3, n).requires_grad_()
        for s in 3, 0, -1, n, -100, 2**63 - 1, -(2**63):
            wrapped = [(shift + 2**63) % 2**64 - 2**63 for shift in (s, -s, 5 * s, 3)]
            ours, theirs = f(x, s), [x.roll(shift % n, 1) for shift in wrapped]
            assert_close([*ours, *gradients(ours, [x])], [*theirs, *gradients(theirs, [x])])


def test_indexing_by_row():
    check(
        """x[arange(3), j]; x[arange(3), :, j]; x[arange(3)[:, none], i[:, 0], :, -1]
        x[arange(3), j, :, j]; x[arange(3), i]; x[arange(2), j[:2]]; x[:1][arange(1), j]
        x[arange(3)[none], j]; x[arange(3), j[:1]]; x[arange(3)]""",
        x=normal(3, 4, 5, 3),
        i=torch.tensor([[0], [-1]]),
        j=torch.tensor([2, -3, 2]),
    )


@pytest.mark.parametrize("rows", [3, 9])
def test_steps_with_lengths_ignore_the_padding(rows):
    step = f"""(solve(h + 5 * eye(4), x) + scatter(h, 2, i, x) + scatter_add(h, 2, i, x)
    + topk(x, 4)[0] + h[arange({rows}), i[:, 0, 0], none] + w[i, i] + cumprod(h, 1))"""
    f = fusec.compile(f"""fn f(xs, ids, h, w, n) {{
      scan(x in xs, i in ids, lengths=n) {{ h = tanh({step}) }}
      return h
    }}""").f
    xs, h, w = inputs = [normal(*s, 4, 4).requires_grad_() for s in [(4, rows), (rows,), ()]]
    ids, lengths = torch.randint(4, xs.shape), torch.tensor([4, 2, 0] * (rows // 3))
    live = (torch.arange(4)[:, None] < lengths)[..., None, None]
    ours = f(xs.where(live, nan), ids.where(live, 99), h, w, lengths)
    for x, i, is_live in zip(xs, ids, live, strict=True):
        h = eval(step, NAMES | {"x": x, "i": i, "h": h, "w": w}).tanh().where(is_live, h)
    assert_close((ours, gradients([ours], inputs)), (h, gradients([h], inputs)))


def test_writing_by_index():
    x, v = normal(4, 5, 3), normal(4, 70, 3)
    x[0, 0], v[1, 1] = nan, inf
    check(
        """scatter(x, 1, n, v); scatter(x, 1, n[:2, :6, :2], v[:2, :6, :2]); scatter_add(x, 1, n, v)
        scatter(x, -2, n[:3, :2], 7); scatter_add(x, 1, n[:2, :6], detach(v))
        scatter(x, 1, n[:, :0], v[:, :0])
        scatter(x > 0, 1, n[:, :4], v > 0); scatter_add(x > 1, 1, n[:, :4], v > 0)
        index_put(x, (i,), s); index_put(x, (i, j), v[0, :3]); index_put(x, (none, j), v[:, :1])
        index_put(x, (i, none, j), v[:1, :5, 0], true); index_put(x, (j[:0],), v[0, 0])
        index_put(x, (x > 0,), s); index_put(x, (none, x[1, :, 0] > 0), v[0, 0], true)""",
        x=x,
        v=v,
        s=normal(),
        n=torch.randint(5, (4, 70, 3)),
        i=torch.tensor([[0], [-1]]),
        j=torch.tensor([2, -3, 2]),
    )


def test_products():
    check(
        """einsum("bgi,gio->bgo", (x, w)); einsum("ij,jk", (m, m)); einsum("ii", (m,))
        einsum("ii->i", (m,)); einsum("ba", (m,)); einsum("...i,i", (x, v)); outer(v, m[0, :2])
        einsum("b...,...o->o", (x, w)); einsum("bg,bgi,bgj->bgij", (x[..., 0], x, x))
        einsum("i, ij, j ->", (v, m, v)); einsum("gii,Bgi->Bg", (w[..., :4], x)); matmul(x, v)
        einsum("ij,jk->ik", (m[:, :1], m)); einsum(",i->i", (v[0], v)); einsum("ij,kl", (m, m))
        einsum("ij,jk->ki", (m[:, :0], m[:0])); einsum("ij,jk", (n, n)); einsum("ij->i", (n,))""",
        x=normal(2, 3, 4),
        w=normal(3, 4, 5),
        m=normal(4, 4),
        v=normal(4),
        n=torch.randint(9, (3, 3), dtype=torch.int32),
    )


def systems(count):
    a, root = normal(count, 4, 4), normal(count, 4, 4)
    a[0, 0, 0] = 0
    t = root + 4 * torch.eye(4)
    return {"a": a, "t": t, "p": t @ t.mT, "b": normal(3, 1, 4, 2), "c": normal(count, 4)}


@pytest.mark.parametrize("count", [2, 19])
def test_linear_systems(count):
    check(
        """solve(a, b); solve(a, c); solve(a[0], c, left=false); solve(a, c[0])
        solve_triangular(t, b, upper=true); solve_triangular(t, c, upper=true, left=false)
        solve_triangular(t, b, upper=false, unitriangular=true); cholesky(p, upper=true)
        cholesky_solve(b, t, upper=true); solve(a[:, :0, :0], b[..., :0, :])""",
        **systems(count),
    )


def test_second_derivatives_of_linear_systems():
    check("solve(a, c); cholesky(p); cholesky_solve(b, t)", order=2, **systems(2))


def test_one_bad_matrix_among_many_is_refused():
    a = torch.eye(3).repeat(19, 1, 1)
    a[17, 1, 1] = 0
    with pytest.raises(fusec.Error, match="singular"):
        fusec.std.solve(a, a)
    with pytest.raises(fusec.Error, match="not positive definite"):
        fusec.std.cholesky(a)


def test_layers():
    check(
        """batch_norm(x, detach(w), detach(v * v)); batch_norm(x, none, none, w, v, true, eps=0.1)
        group_norm(x, 2, w, v); group_norm(x[..., 0, 0], 1); instance_norm(x, weight=w)
        prelu(x, w); prelu(x[0, 0, 0], w[:1]); adaptive_avg_pool1d(x[0], 4)
        adaptive_avg_pool2d(x, (7, 3)); adaptive_avg_pool2d(x, 1)
        adaptive_avg_pool3d(x, (none, 2, 1)); conv_transpose1d(x[0, :, 0], k[..., 0], none, 1, 3)
        conv_transpose2d(x, k, w, (2, 3), (1, 0), (1, 2), 2)
        conv_transpose1d(x[..., 0], k[..., 0], none, 2, 1, 2, 1, 3)""",
        x=normal(2, 4, 5, 6),
        w=normal(4),
        v=normal(4),
        k=normal(4, 2, 3, 2),
    )


def test_scalars_and_empty_tensors():
    check(
        """prod(s); prod(s, 0); max(s, 0); argmin(s); cumprod(s, 0); cummax(s, -1); norm(s); any(s)
        logcumsumexp(s, 0); flatten(s); roll(s, 1); repeat(s, (2,)); index_select(s, 0, i)
        scatter(s, 0, i, s * 2); prelu(s, s); prod(e, 1); prod(e, 0); any(e, 1); all(e, 1)
        norm(e, 2, 1); max(e, 0); cumprod(e, 1); cummax(e, 1); logcumsumexp(e, 1); roll(e, 2, 1)
        diagonal(e); diag_embed(e); tril(e); topk(e, 0); flatten(e); e[i[none]]""",
        s=normal(),
        e=normal(2, 0),
        i=torch.tensor(0),
    )


@pytest.mark.parametrize("dtype", [torch.int8, torch.uint8, torch.bool, torch.half, torch.bfloat16])
def test_types(dtype):
    calls = """atan(x); log2(x); exp2(x); reciprocal(x); atan2(x, x[0]); isinf(x); isfinite(x)
    nan_to_num(x / 0); any(x, 0); prod(x, 0); cumprod(x, 0); max(x, 1); cummin(x, 1); x[i, i]
    topk(x, 2); tril(x); diag_embed(x); roll(x, 1); masked_fill(x, x > 1, true); outer(x[0], x[1])
    scatter(x, 1, i[none], x); scatter_add(x, 1, i[none], x)"""
    if dtype != torch.bool:
        calls += "; fmod(x, 2); argmin(x, 0)"
    if dtype.is_floating_point:
        calls += "; norm(100 * x); std(x); normalize(x); group_norm(x, 1); sinh(x); tan(x)"
    x = torch.tensor([[3, 0, -1, 3], [-3, 2, 2, 1]]).to(dtype)
    check(calls, order=0, x=x, i=torch.tensor([1, 0, 1]))


def test_draws_have_their_probabilities():
    f = fusec.compile("fn f(p, seed) { return bernoulli(p, seed), categorical(log(p), seed) }").f
    p = torch.tensor([0, 0.25, 1, 0.75], dtype=torch.float64)
    flips, choices = f(p.expand(40000, 4), 1)
    assert_close(flips.mean(0), p, rtol=0.04, atol=0)
    assert_close(choices.bincount().double() / 40000, p / 2, rtol=0.05, atol=0)
    assert not torch.equal(choices, f(p.expand(40000, 4), 2)[1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("x[i, i + 1]", "index 3 is out of range for size 3"),
        ("x[i - 4]", "index -4 is out of range for size 3"),
        ("x[:0][i]", "out of range for size 0"),
        ("x[i, arange(3)]", "cannot broadcast"),
        ("x[x > 0]", "see where and masked_fill"),
        ("scatter(x[:0], 0, i[none], x)", "out of range for size 0"),
        ("scatter(x[:1], 1, i[:, none], x)", "'index' is larger than 'x'"),
        ("index_put(x, (x > 0,), x[0])", "cannot expand"),
        ("one_hot(i, 2)", "index 2 is out of range for size 2"),
        ("topk(x, 4)", "'k' must be from 0"),
        ("min(x[:0])", "no least element"),
        ("solve(x, x)", "singular"),
        ("cholesky(x)", "not positive definite"),
        ("solve(x[:2], x)", "must be square"),
        ("bernoulli(2 * x, 0)", "from 0 to 1"),
        ("categorical(log(0 * x), 0)", "must be finite"),
        ("einsum('ij,jk', (x,))", "not for 1 operand"),
        ("einsum('ij', (x, x))", "not for 2 operands"),
        ("einsum('i', (x,))", "1 letter for operand 0"),
        ("einsum('ij->k', (x,))", "no operand has"),
        ("einsum('ij->ii', (x,))", "twice"),
        ("einsum('i.j', (x,))", "only letters"),
        ("einsum('ij,jk', (x, x[:2]))", "cannot broadcast"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(fusec.Error, match=message):
        fusec.compile(f"fn f(x, i) {{ return {call} }}").f(torch.ones(3, 3), torch.tensor([0, 2]))


def test_a_programs_own_names_win():
    source = """const std = 2
    fn max(a, b) { return maximum(a, b) }
    fn _index(x, indices) { return 0 }
    fn tan(x) { return x }
    fn f(x: [norm], i) { any = max(x[i], std); return tan(any) * norm }"""
    x = torch.tensor([1.0, 5.0], requires_grad=True)
    y = fusec.compile(source).f(x, torch.tensor([1, 0]))
    assert y.tolist() == [10, 4] and torch.autograd.grad(y.sum(), x)[0].tolist() == [0, 2]


def test_a_word_that_names_a_standard_function_is_still_that_string():
    source = """fn f(x, const mode) {
      if mode == "max" { return amax(x) }
      return mode(x)
    }"""
    f, x = fusec.compile(source).f, torch.tensor([[2.0, 3.0]])
    assert (f(x, "max"), f(x, "prod")) == (3, 6)
    assert fusec.compile('fn f(mode) { return "all" != mode }').f("all") == np.False_
