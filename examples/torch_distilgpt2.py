"""Pretrained DistilGPT2, unmodified, on a 2 x 2 mesh. It needs torch and transformers."""

import torch
from torch.distributed.tensor import Replicate, Shard
from transformers import AutoModelForCausalLM, AutoTokenizer

import serrate

tokenizer = AutoTokenizer.from_pretrained("distilbert/distilgpt2")
model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").eval()
prompts = ["The work is split over four", "The plan says why each part"]
input_ids = tokenizer(prompts, return_tensors="pt").input_ids

# GPT-2 stores its weights as [inputs, outputs]. Its 50,257 words split unevenly.
mesh = serrate.Mesh(data=2, model=2)
placements = {
    "input_ids": [Shard(0), Replicate()],
    "lm_head.weight": [Replicate(), Shard(0)],
    "*.c_attn.weight": [Replicate(), Shard(1)],
    "*.c_fc.weight": [Replicate(), Shard(1)],
    "*.c_proj.weight": [Replicate(), Shard(0)],
}
program = serrate.from_torch(model, (input_ids,), mesh, placements)
print(program.plan())

for batch in (input_ids, torch.randint(len(tokenizer), (3, 11))):
    torch.testing.assert_close(program(batch).logits, model(batch).logits, rtol=1e-4, atol=1e-3)
    print(f"The logits for {list(batch.shape)} tokens match eager PyTorch's.")

# The program drops in for `forward`. It is traced once for the prompts, and once for all tokens.
options = {"max_new_tokens": 12, "do_sample": False, "pad_token_id": tokenizer.eos_token_id}
expected = model.generate(input_ids, **options)
model.forward = program
tokens = model.generate(input_ids, **options)
print(*tokenizer.batch_decode(tokens), sep="\n")
assert torch.equal(tokens, expected)
print("The generated text is eager PyTorch's.")
