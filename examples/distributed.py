"""A fusec layer under DistributedDataParallel: two processes get the gradients of one.

Here both run on this machine and talk over loopback. For several machines, start one process a
rank with torchrun, and call init_process_group("gloo") with no more arguments.
"""

import os
import sys
import tempfile

import torch
from torch import Tensor, distributed
from torch.multiprocessing.spawn import spawn
from torch.nn.parallel import DistributedDataParallel

import fusec.nn

PROCESSES = 2


class Classifier(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.gru = fusec.nn.GRU(8, 16, batch_first=True, activation="selu")
        self.head = torch.nn.Linear(16, 4)

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.head(self.gru(x)[1][0])
        return logits


def gradients(model: torch.nn.Module, x: Tensor, labels: Tensor) -> Tensor:
    model.zero_grad()
    fusec.nn.CrossEntropyLoss()(model(x), labels).backward()
    return torch.cat([w.grad.flatten() for w in model.parameters() if w.grad is not None])


def work(rank: int, meeting: str) -> None:
    distributed.init_process_group("gloo", f"file://{meeting}", rank=rank, world_size=PROCESSES)
    torch.set_num_threads(1)
    torch.manual_seed(0)
    model = Classifier().double()
    x, labels = torch.randn(12, 20, 8, dtype=torch.float64), torch.randint(4, (12,))

    alone = gradients(model, x, labels)
    share = x.chunk(PROCESSES)[rank], labels.chunk(PROCESSES)[rank]
    together = gradients(DistributedDataParallel(model), *share)
    difference = (together - alone).abs().max()
    # In one write, so that the two processes' lines do not mix.
    sys.stdout.write(
        f"rank {rank}: gradients differ from one process's by at most {difference:.1e}\n"
    )
    distributed.barrier()  # Gloo aborts if Python exits while its threads are still tidying up.
    distributed.destroy_process_group()


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with tempfile.TemporaryDirectory() as folder:
        spawn(work, args=(f"{folder}/meeting",), nprocs=PROCESSES)
