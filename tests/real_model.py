"""Serves a Hugging Face chat model until its input closes: `python real_model.py MODEL`."""

import json
import sys
import threading

import torch
from model_server import Answer, Server
from transformers import AutoModelForCausalLM, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained(sys.argv[1])
model = AutoModelForCausalLM.from_pretrained(sys.argv[1], dtype=torch.float32)
one_at_a_time = threading.Lock()


def choose(text, schema):
    """Constrained decoding, for the one schema that is needed: an object of one enum."""
    [(name, field)] = schema["properties"].items()
    scores = model(**tokenizer(f"{text}The topic is", return_tensors="pt")).logits[0, -1]

    def score(choice):
        return scores[tokenizer.encode(f" {choice}")[0]]

    return json.dumps({name: max(field["enum"], key=score)})


def answer(request):
    with one_at_a_time, torch.no_grad():
        text = tokenizer.apply_chat_template(
            request["messages"], add_generation_prompt=True, tokenize=False
        )
        tokens = tokenizer(text, return_tensors="pt").input_ids
        if form := request.get("response_format"):
            reply = choose(text, form["json_schema"]["schema"])
        else:
            made = model.generate(tokens, max_new_tokens=40, do_sample=False)
            reply = tokenizer.decode(made[0, tokens.shape[1] :], skip_special_tokens=True)
        used = {"prompt_tokens": tokens.shape[1], "completion_tokens": len(tokenizer.encode(reply))}
    return Answer(reply, usage=used | {"total_tokens": sum(used.values())})


torch.set_num_threads(1)
with Server() as server:
    server.usually = answer
    print(server.url, flush=True)
    sys.stdin.read()
