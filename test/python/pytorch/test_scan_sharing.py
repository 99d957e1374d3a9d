"""A write in place to an argument of Scan whose memory is shared."""

import functools

import pytest
import torch
from scan_steps import assert_same, eager, sequence
from torch.testing import assert_close
from torch.utils._pytree import tree_map

import fusec.nn
from fusec.nn import Scan, scan


def looped(step, xs, state):
    """The eager loop, on the very tensors that it is given."""
    outputs = []
    for x in xs:
        y, state = step(x, state)
        outputs.append(y)
    return torch.stack(outputs), state


def parting(x, state):
    h, c = state
    c.add_(x)
    h = (h + x).tanh()
    return h, (h, c)


def staying(x, state):
    a, b = state
    row = b[0]
    a.add_(x)
    b[:, 1] *= 2
    return b + row, (a, b)


def swapping(x, state):
    a, b = state
    with torch.no_grad():
        a.mul_(0.5)
    return a * 2 + b + x, (b, a)


@pytest.mark.parametrize(
    ("step", "dtype"), [(parting, None), (staying, None), (swapping, None), (staying, torch.cfloat)]
)
def test_one_tensor_as_two_states(step, dtype):
    layer = Scan(step)
    for rows in 2, 4:
        xs, z = sequence(3, rows), torch.randn(rows, 3, dtype=dtype, requires_grad=True)
        assert_same(layer(xs, (z, z)), looped(step, xs, (z.clone(),) * 2), [xs, z])
        assert_same(layer(xs, (z, z.clone())), eager(step, xs, (z, z)), [xs, z])


@pytest.mark.parametrize("reverse", [False, True])
def test_one_tensor_as_two_states_with_lengths(reverse):
    xs, z, lengths = torch.randn(4, 2, 3), torch.randn(2, 3), [2, 4]
    _, found = scan(parting, xs, (z, z), lengths, reverse=reverse)
    for row, length in enumerate(lengths):
        own = xs[:length, row].flip(0) if reverse else xs[:length, row]
        wanted = looped(parting, own, (z[row].clone(),) * 2)[1]
        assert_same(tree_map(lambda x, row=row: x[row], found), wanted)


def test_views_that_do_not_overlap():
    xs, state = torch.randn(3, 2, 3), torch.randn(2, 6).chunk(2, -1)
    assert_same(scan(staying, xs, state), eager(staying, xs, state))


def test_any_sharing_is_allowed_without_a_write():
    step, xs = (lambda x, s: (x, (s[0] + x, s[0] * s[1]))), torch.randn(3, 3, 3)
    assert_same(scan(step, xs, (xs[0], xs[0].T)), eager(step, xs, (xs[0], xs[0].T)))


def test_other_sharing_is_refused():
    xs, z = torch.randn(3, 3, 3), torch.randn(3, 3)
    scan(staying, xs, (z, z.clone()))
    for step, sequences, state, message in [
        (staying, xs, (z, z.T), "'state.0', whose memory is also that of 'state.1'"),
        (staying, xs, (z, z.detach()), "that of 'state.1'"),
        (staying, xs, (z, torch.from_numpy(z.numpy())), "that of 'state.1'"),
        (parting, xs, (z, xs[1]), "that of 'xs'"),
        (parting, xs, (z, torch.ones(3).expand(3, 3)), "repeated"),
        (lambda x, h: (x + z, h.add_(1)), xs, z, "that of 'z'"),
        (lambda x, h: (x[0].neg_() + x[1], h), (xs, xs), None, "'xs.0'.* that of 'xs.1'"),
        (lambda x, h: (2 * x.neg_(), h), z.expand(3, 3, 3), None, "repeated"),
        (lambda x, s: (s[1], (s[0].add_(x), x + 1)), xs, (z, z), "earlier output"),
    ]:
        with pytest.raises(fusec.Error, match=message):
            scan(step, sequences, state)


def test_under_a_transform():
    xs, z = torch.randn(3, 3, 3), torch.randn(2, 3, 3)
    wanted = torch.stack([looped(parting, xs, (each.clone(),) * 2)[0] for each in z])
    assert_same(torch.vmap(lambda z: scan(parting, xs, (z, z))[0])(z), wanted)
    with pytest.raises(fusec.Error, match="whose memory"):
        torch.vmap(lambda z: scan(parting, xs, (z, z.T)))(z)


@pytest.mark.skipif(torch.__version__ < "2.13", reason="the graph always breaks")
def test_in_a_whole_graph():
    torch.compiler.reset()
    layer = torch.compile(Scan(parting), fullgraph=True, backend="aot_eager")
    xs, z = torch.randn(3, 3, 3), torch.randn(3, 3)
    with pytest.raises(Exception, match="whose memory"):
        layer(xs, (z, z.T))
    assert_same(layer(xs, (z, z.clone())), eager(parting, xs, (z, z)))
    assert_same(layer(xs, (z, z)), looped(parting, xs, (z.clone(),) * 2))


@pytest.fixture(params=["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)])
def whole(request):
    if torch.__version__ < "2.13":
        pytest.skip("the graph always breaks")
    torch.compiler.reset()
    return functools.partial(torch.compile, fullgraph=True, backend=request.param)


@pytest.mark.parametrize("grad", [False, True])
def test_each_run_of_a_whole_graph_is_checked(whole, grad):
    def run(loop, xs, h, c, w):
        return loop(lambda x, state: parting(x * w, state), xs, (h, c[1:]))

    compiled, memory = whole(run), torch.randn(16, 4)
    xs, h, c = memory[:6].view(3, 2, 4), memory[6:8], memory[8:11]
    w = memory[12].requires_grad_(grad)
    assert_same(compiled(scan, xs, h, c, w), run(eager, xs, h, c, w), [w])
    with torch.compiler.set_stance("fail_on_recompile"):
        for start, other in (6, "'state.0'"), (2, "'xs.0'"), (11, "'.*'"):
            with pytest.raises(fusec.Error, match=f"'state.1', whose memory .* that of {other}"):
                compiled(scan, xs, h, memory[start : start + 3], w)
        c = memory[7:10]  # only the row that the loop does not get is shared
        assert_same(compiled(scan, xs, h, c, w), run(eager, xs, h, c, w), [w])


@pytest.mark.parametrize("grad", [False, True])
@pytest.mark.parametrize("written", ["h", "c", "w", "xs h c w"])
def test_inputs_that_a_whole_graph_writes_to(whole, written, grad):
    def run(loop, given):
        for name in written.split():
            given[name][0] *= 2
        state = given["h"], given["c"]
        return loop(lambda x, state: parting(x * given["w"], state), given["xs"], state)

    def views(start):
        memory = leaf.clone()
        places = {"h": slice(6, 8), "c": slice(start, start + 2), "w": 14}
        return {"xs": memory[:6].view(3, 2, 4), **{k: memory[at] for k, at in places.items()}}

    def clones():
        return tree_map(torch.clone, views(10))

    compiled, leaf = whole(run), torch.randn(16, 4, requires_grad=grad)
    assert_same(compiled(scan, clones()), run(eager, clones()), [leaf])
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_close(compiled(scan, views(10)), run(eager, clones()))
        for start, other in (7, "'state.0'"), (2, "'xs.0'"), (13, "'.*'"):
            with pytest.raises(fusec.Error, match=f"'state.1', whose memory .* that of {other}"):
                compiled(scan, views(start))


@pytest.mark.parametrize("grad", [False, True])
def test_a_written_input_with_two_states_and_an_alias(whole, grad):
    def run(loop, xs, both, alias):
        both.mul_(2)
        return loop(parting, xs + alias, both.chunk(2))[0]

    xs, leaf = torch.randn(3, 2, 4), torch.randn(4, 4, requires_grad=grad)
    ours, theirs = leaf.clone(), leaf.clone()
    assert_same(whole(run)(scan, xs, ours, ours[1]), run(eager, xs, theirs, theirs[1]), [leaf])


def in_a_branch(loop, xs, h, c):
    taken = lambda xs, h, c: loop(parting, xs, (h, c))[0]  # noqa: E731
    return torch.cond(xs.isfinite().all(), taken, lambda xs, h, c: 2 * xs, (xs, h, c))


@pytest.mark.parametrize("grad", [False, True])
@pytest.mark.parametrize("written", ["xs", "state.0", "state.1"])
def test_a_branch_cannot_check_an_input_that_was_written(whole, written, grad):
    def run(loop, given, passed):
        given[written].mul_(2)
        return in_a_branch(loop, *{**given, written: passed(given[written])}.values())

    def inputs():
        return {"xs": leaf[:3].clone(), "state.0": leaf[3].clone(), "state.1": leaf[4].clone()}

    leaf = torch.randn(5, 2, 4, requires_grad=grad)
    with pytest.raises(Exception, match=f"cannot be checked that '{written}(.0)?' has its own"):
        whole(run)(scan, inputs(), lambda x: x)
    wanted = inputs()
    xs, *state = {**wanted, written: 2 * wanted[written]}.values()
    assert_same(whole(run)(scan, inputs(), torch.clone), eager(parting, xs, state)[0], [leaf])


@pytest.mark.parametrize("grad", [False, True])
def test_a_branch_checks_an_input_that_is_not_yet_written(whole, grad):
    def run(xs, h, c):
        ys = in_a_branch(scan, xs, h, c)
        if not grad:  # or else the branch has saved it
            c.mul_(2)
        return ys

    compiled, memory = whole(run), torch.randn(4, 4)
    xs, h, c = torch.randn(3, 2, 4, requires_grad=grad), memory[:2].clone(), memory[2:].clone()
    wanted = eager(parting, xs, (h, c))[0]
    assert_close(compiled(xs, h, c), wanted)
    with pytest.raises(fusec.Error, match="'state.1', whose memory .* that of 'state.0'"):
        compiled(xs, memory[:2], memory[1:3])


def test_tensors_that_a_whole_graph_may_merge(whole):
    def run(loop, xs, z):
        zeros = torch.zeros_like(z), torch.zeros_like(z)
        halves = z.new_zeros(len(z), 6).chunk(2, -1)
        return [loop(parting, xs, state) for state in ((z, z.clone()), zeros, halves)]

    xs, z = sequence(4, 2), torch.randn(2, 3)
    assert_same(whole(run, dynamic=True)(scan, xs, z), run(eager, xs, z), [xs])


def test_an_overlap_that_depends_on_a_size(whole):
    def run(loop, xs, z):
        made, rows = z.sin(), xs.shape[1]
        return loop(parting, xs, (made[:rows], made[-rows:]))

    compiled, xs, z = whole(run, dynamic=True), torch.randn(5, 4, 3), torch.randn(9, 3)
    assert_same(compiled(scan, xs, z), run(eager, xs, z))
    with pytest.raises(Exception, match="whose memory"):
        compiled(scan, xs, torch.randn(7, 3))


@pytest.mark.skipif(torch.__version__ < "2.13", reason="the graph always breaks")
def test_an_exported_graph_is_checked():
    xs, z = torch.randn(3, 3, 3), torch.randn(4, 3)
    graph = torch.export.export(Scan(parting), (xs, (z[:3], z[1:].clone())), strict=True).module()
    with pytest.raises(fusec.Error, match="whose memory"):
        graph(xs, (z[:3], z[1:]))
