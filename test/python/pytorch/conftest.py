import pytest


@pytest.fixture(autouse=True)
def seeded():
    import torch

    torch.manual_seed(0)


@pytest.fixture
def model(seeded):
    """It has one of each kind of layer. From 50 steps on, its GRU saves over 2 MiB."""
    import torch

    import fusec.nn

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            cell = "fn f(x, h, w: [H, I]) { return tanh(linear(x, w) + h / 2) }"
            self.gru = fusec.nn.GRU(3, 128, batch_first=True, activation="selu")
            self.own = fusec.nn.Recurrent(cell, 128, 5, batch_first=True)
            self.cell = fusec.nn.RNNCell(5, 6)
            self.loss = fusec.nn.CrossEntropyLoss(label_smoothing=0.1)

        def forward(self, x, lengths, target):
            y, _ = self.gru(x.sin(), lengths=lengths)
            _, h = self.own(y)
            return self.loss(fusec.std.softplus(self.cell(h[0]), beta=2.0), target)

        def batch(self, steps, rows=24):
            lengths = torch.randint(steps - 2, steps + 1, (rows,))
            return torch.randn(rows, steps, 3), lengths, torch.randint(6, (rows,))

    return Model()


@pytest.fixture(
    params=[(64, False), (32, False), (32, True)], ids=["chunks", "steps", "checkpoint"]
)
def matrix_scan(seeded, request):
    """What it saves has the sizes T / 16 and T % 16, or ceil(T / 16), or about sqrt(T)."""
    import torch

    import fusec.nn

    width, checkpoint = request.param

    class Cell(torch.nn.Linear):
        def forward(self, x, state):
            key = torch.nn.functional.linear(x, self.weight, self.bias)
            state = key.sigmoid()[..., None] * state + key[..., None] * x[..., None, :]
            return (x[..., None] * state).sum(-2), state

    class Model(torch.nn.Module):
        STEPS = 37, 48, 49, 20, 16, 17, 5, 2, 3, 100

        def __init__(self):
            super().__init__()
            self.scan = fusec.nn.Scan(Cell(width, width), checkpoint=checkpoint)

        def forward(self, x, state):
            return self.scan(x, state)[0].sin()

        def batch(self, steps):
            x = torch.randn(steps, 2, width) / 4
            return x.requires_grad_(), torch.randn(2, width, width)

        def assert_agrees(self, graph, x, state):
            """The loss stays outside, since Inductor guards on the length of a sum."""
            ys, wanted = (graph(x, state), self(x, state)), [x, *self.parameters()]
            torch.testing.assert_close(*ys)
            slopes = [torch.autograd.grad(y.square().sum() / len(x), wanted) for y in ys]
            torch.testing.assert_close(*slopes)

    return Model()
