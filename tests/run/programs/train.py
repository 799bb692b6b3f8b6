"""Trains a small network from pageable and pinned batches, and prints each loss exactly."""

import os

os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(1)
torch.set_num_threads(1)
torch.use_deterministic_algorithms(True)
data = TensorDataset(torch.randn(12 * 256, 8192), torch.randn(12 * 256, 8))
model = nn.Sequential(nn.Linear(8192, 512), nn.GELU(), nn.Linear(512, 8)).cuda()
optimizer = torch.optim.Adam(model.parameters())
for pins in False, True:
    for inputs, targets in DataLoader(data, 256, shuffle=True, num_workers=2, pin_memory=pins):
        outputs = model(inputs.cuda(non_blocking=True))
        loss = nn.functional.mse_loss(outputs, targets.cuda(non_blocking=True))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        os.write(1, f"{loss.item().hex()}\n".encode())
    # As a checkpoint does.
    model.load_state_dict({name: value.cpu() for name, value in model.state_dict().items()})
