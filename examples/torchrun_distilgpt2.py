"""Fine-tunes pretrained distilgpt2 with its batch and its weights split over the job's ranks.

torchrun --standalone --nproc-per-node 2 examples/torchrun_distilgpt2.py
"""

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Shard
from transformers import AutoModelForCausalLM, AutoTokenizer

import serrate

NAME, LINE = "distilbert/distilgpt2", "Serrate cuts jagged tensors where their rows end. "

dist.init_process_group("nccl" if torch.cuda.is_available() else "gloo")
ranks = dist.get_world_size()
mesh = init_device_mesh("cuda" if torch.cuda.is_available() else "cpu", (ranks,))
ids = AutoTokenizer.from_pretrained(NAME)([LINE * 2] * ranks, return_tensors="pt").input_ids
model = AutoModelForCausalLM.from_pretrained(NAME).train()

placements = {"input_ids": [Shard(0)], "labels": [Shard(0)], "*.weight": [Shard(0)]}
model = serrate.parallelize(model, (ids,), mesh, placements, kwargs={"labels": ids})
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)

my_ids = ids.chunk(ranks)[dist.get_rank()]
for step in range(4):
    loss = model(my_ids, labels=my_ids).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    if dist.get_rank() == 0:
        print(f"step {step}: loss {loss.item():.3f}")
dist.destroy_process_group()
