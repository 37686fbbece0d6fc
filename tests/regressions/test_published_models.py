"""Real models against transformers. The first run downloads about 2 GB."""

from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

from utgen_golden.formats.model_folder import read_model

TEXT = " ".join((Path(__file__).parents[2] / "LICENSE").read_text()[900:4500].split())


@pytest.mark.parametrize(
    "name",
    [
        "HuggingFaceTB/SmolLM2-135M",
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        "distilbert/distilgpt2",
        "openai-community/gpt2",
        "google-t5/t5-small",
        "google/flan-t5-small",
    ],
)
def test_ids_and_logits_are_those_of_transformers(name):
    ours, tokenizer = read_model(name), transformers.AutoTokenizer.from_pretrained(name)
    for text in (TEXT, "Café 😀 in 1984.\nNext"):
        assert ours.source_symbols.parse(text) == tokenizer(text).input_ids
    if tokenizer.chat_template:
        chat = tokenizer.apply_chat_template(
            [{"role": "user", "content": "Why?"}], add_generation_prompt=True
        )
        assert ours.parse("Why?", chat=True) == chat.input_ids

    ids = tokenizer(TEXT).input_ids[:300]
    kind = transformers.AutoModelForSeq2SeqLM if ours.encoder else transformers.AutoModelForCausalLM
    theirs = kind.from_pretrained(name, dtype=torch.float32).requires_grad_(False)
    if ours.encoder:
        target = ours.decoder_input(ids[:-1])
        found, wanted = (
            ours.forward(ids, target),
            theirs(torch.tensor([ids]), decoder_input_ids=torch.tensor([target])),
        )
    else:
        found, wanted = ours.forward([], ids), theirs(torch.tensor([ids]))
    error = np.abs(found.logits - wanted.logits[0].numpy()).max() / wanted.logits.abs().max().item()
    print(f"{name}: {ours.parameters:,} parameters, error {error:.1e}")
    assert error < 1e-4
    assert ours.parameters == theirs.num_parameters()

    prompt = tokenizer("The cat sat on the", return_tensors="pt")
    reply = theirs.generate(**prompt, do_sample=False, num_beams=1, max_new_tokens=16)[0]
    reply = reply[1 if ours.encoder else prompt.input_ids.shape[1] :].tolist()
    assert ours.decode(ours.parse("The cat sat on the"), 16).tokens == reply
    for tokens in (reply, tokenizer("Well , it is n't .").input_ids):
        assert ours.spell(tokens) == tokenizer.decode(tokens, skip_special_tokens=True)
