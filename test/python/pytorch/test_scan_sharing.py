"""A write in place to an argument of Scan whose memory is shared."""

import pytest
import torch
from scan_steps import assert_same, eager, sequence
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
