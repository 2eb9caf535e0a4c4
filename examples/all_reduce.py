"""Sums the ranks of a gang, step after step. torchrun starts it: see gang-training.json."""

import os
import time

import torch
import torch.distributed as dist

dist.init_process_group("gloo")  # "nccl", with tensors on the GPU
for step in range(int(os.environ.get("STEPS", "3"))):
    total = torch.tensor([dist.get_rank() + 1.0])
    dist.all_reduce(total)
    print(f"step {step}: the sum of 1 to {dist.get_world_size()} is {total.item():g}", flush=True)
    time.sleep(0.1)
dist.destroy_process_group()
