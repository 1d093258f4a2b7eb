"""Imported by a fork server. torch's first export takes seconds, which every trial would pay."""

import torch

from tvmrepro.guest.models.torch_network import import_program

# A fork cannot use the threads of its parent.
torch.set_num_threads(1)
import_program(torch.export.export(torch.nn.Linear(1, 1), (torch.ones(1, 1),)))
