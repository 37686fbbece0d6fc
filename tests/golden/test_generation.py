"""A checkpoint's settings for generation, against transformers' `generate` on the same folder."""

import shutil

import pytest
import torch
import transformers

from utgen_golden.families.generation import Generation, uncomputed_settings
from utgen_golden.formats.model_folder import read_model, write_model
from utgen_golden.model.settings import Settings
from utgen_golden.passes.pipeline import quantize
from utgen_golden.support.errors import InputError

PROMPT, LENGTH = [5, 9, 30, 7, 11], 12
# What `generate(do_sample=False, num_beams=1, max_new_tokens=N)` overrules, or what leaves its tokens alone.
HARMLESS = {
    **{"do_sample": True, "temperature": 0.6, "top_k": 3, "top_p": 0.5, "min_p": 0.3, "top_h": 0.4},
    **{"typical_p": 0.5, "epsilon_cutoff": 0.01, "eta_cutoff": 0.01, "renormalize_logits": True},
    **{"num_beams": 4, "early_stopping": True, "length_penalty": 2.0, "diversity_penalty": 0.5},
    **{"max_length": 7, "max_new_tokens": 2, "remove_invalid_values": True, "pad_token_id": 0},
}
SAMPLING = {"do_sample", "temperature", "top_k", "top_p", "min_p"}  # They are read for `chat` and `serve`.
ONLY_HOW_IT_RUNS = {
    *("use_cache", "cache_implementation", "cache_config", "max_cache_len", "low_memory", "max_time"),
    *("compile_config", "disable_compile", "continuous_batching_config", "prefill_chunk_size"),
    *("output_attentions", "output_hidden_states", "output_scores", "output_logits", "num_beam_groups"),
    *("return_dict_in_generate", "num_return_sequences", "transformers_version", "_from_model_config"),
    *("use_mtp", "is_assistant", "num_assistant_tokens", "num_assistant_tokens_schedule", "speculation_type"),
    *("assistant_confidence_threshold", "assistant_early_exit", "assistant_lookbehind", "target_lookbehind"),
    *("prompt_lookup_num_tokens", "max_matching_ngram_size"),
}


@pytest.fixture(scope="module")
def originals(checkpoint):
    # transformers' cache fails on a T5 whose decoder is deeper than its encoder.
    return {"llama": checkpoint("llama", eos_token_id=None), "t5": checkpoint("t5", num_layers=2)}


@pytest.fixture
def llama(originals, tmp_path):
    return shutil.copytree(originals["llama"], tmp_path / "llama")


@pytest.fixture(params=["generation_config.json", "config.json"])
def settings(request, llama):
    """The file that transformers reads them from."""
    if request.param == "config.json":
        (llama / "generation_config.json").unlink()
    return llama / request.param


@pytest.fixture(scope="module")
def plain(originals):
    return theirs(originals["llama"])


def theirs(folder, prompt=PROMPT):
    is_t5 = transformers.AutoConfig.from_pretrained(folder).is_encoder_decoder
    kind = transformers.AutoModelForSeq2SeqLM if is_t5 else transformers.AutoModelForCausalLM
    ids = kind.from_pretrained(folder).generate(
        torch.tensor([prompt]), do_sample=False, num_beams=1, max_new_tokens=LENGTH
    )
    return ids[0, 1 if is_t5 else len(prompt) :].tolist()


def ours(folder, prompt=PROMPT):
    return read_model(folder).decode(prompt, LENGTH).tokens


def in_integers(folder, prompt=PROMPT):
    integer = quantize(read_model(folder), numbers="dynamic")
    return integer.decode([prompt], Settings(token_limit=LENGTH))[0].tokens


def test_every_key_of_transformers_is_read_refused_or_harmless():
    keys = set(vars(transformers.GenerationConfig()))
    refused = uncomputed_settings(dict.fromkeys(keys, 7))
    assert keys - {*refused, *Generation.model_fields} == {*HARMLESS, *ONLY_HOW_IT_RUNS} - SAMPLING


def test_harmless_settings_and_transformers_own_defaults_change_nothing(settings, llama, plain, edit_json):
    edit_json(settings, **transformers.GenerationConfig._get_default_generation_params() | HARMLESS)
    edit_json(settings, num_beam_groups=..., diversity_penalty=..., min_length=1, suppress_tokens=[])
    assert ours(llama) == theirs(llama) == plain


def test_what_changes_their_tokens_is_refused_by_name(settings, llama, plain, edit_json):
    for key, value in {
        "encoder_repetition_penalty": 30.0,
        "bad_words_ids": [plain[:2]],
        "sequence_bias": [[plain[:1], -99.0]],
        "no_repeat_ngram_size": 1,
    }.items():
        edit_json(settings, **{key: value})
        assert theirs(llama) != plain, key
        with pytest.raises(InputError, match=rf"\b{key}\b"):
            ours(llama)
        edit_json(settings, **{key: ...})
    assert ours(llama) == plain


def test_penalties_and_forced_and_suppressed_tokens_are_theirs(llama, plain, edit_json):
    for prompt, keys in [
        (PROMPT, {"repetition_penalty": 0.3}),
        (PROMPT, {"repetition_penalty": 1.8}),
        (PROMPT, {"suppress_tokens": [*plain[:3], 999]}),
        (PROMPT, {"begin_suppress_tokens": plain[:1]}),
        (PROMPT, {"forced_eos_token_id": [40 - plain[-1], 40], "forced_bos_token_id": 4}),
        ([5], {"forced_bos_token_id": 4, "begin_suppress_tokens": [4, *ours(llama, [5, 4])[:1]]}),
    ]:
        without = theirs(llama, prompt)
        edit_json(llama / "generation_config.json", **keys)
        assert ours(llama, prompt) == in_integers(llama, prompt) == theirs(llama, prompt) != without, keys
        edit_json(llama / "generation_config.json", **dict.fromkeys(keys, ...))


def test_settings_survive_saving_and_spare_the_logits(llama, plain, edit_json, tmp_path):
    edit_json(llama / "generation_config.json", repetition_penalty=1.8, begin_suppress_tokens=plain[:1])
    write_model(read_model(llama), tmp_path / "saved")
    assert ours(tmp_path / "saved") == theirs(llama)
    edit_json(llama / "generation_config.json", no_repeat_ngram_size=2)
    write_model(read_model(llama), tmp_path / "saved")
    model = read_model(tmp_path / "saved").with_context(20)
    with pytest.raises(InputError, match="no_repeat_ngram_size"):
        model.decode(PROMPT)
    assert model.forward([], PROMPT).logits[-1].argmax() == plain[0]


def test_config_json_has_no_say_beside_generation_config_json(llama, plain, edit_json):
    edit_json(llama / "config.json", eos_token_id=plain[0], repetition_penalty=0.1)
    assert ours(llama) == theirs(llama) == plain
    edit_json(llama / "generation_config.json", eos_token_id=plain[3])
    assert ours(llama) == theirs(llama) == plain[: plain.index(plain[3]) + 1] != plain[:1]
    (llama / "generation_config.json").unlink()
    edit_json(llama / "config.json", repetition_penalty=...)
    assert ours(llama) == theirs(llama) == plain[:1]


def test_a_familys_default_end_ends_nothing(llama, edit_json):
    (llama / "generation_config.json").unlink()
    edit_json(llama / "config.json", eos_token_id=...)
    assert transformers.AutoModelForCausalLM.from_pretrained(llama).generation_config.eos_token_id is None
    assert read_model(llama).options.decoder.ends == ()


@pytest.mark.parametrize(
    ("start", "first"), [({"decoder_start_token_id": ...}, 17), ({"decoder_start_token_id": 3}, 3)]
)
def test_t5_starts_from_its_start_id_or_else_its_bos(start, first, originals, edit_json, tmp_path):
    folder = shutil.copytree(originals["t5"], tmp_path / "t5")
    edit_json(folder / "generation_config.json", bos_token_id=17, **start)
    assert read_model(folder).options.decoder.start == first
    assert ours(folder) == theirs(folder)
    edit_json(folder / "generation_config.json", forced_bos_token_id=4)
    assert theirs(folder)[0] == 4
    assert ours(folder) == theirs(folder)
    assert in_integers(folder)[0] == 4


@pytest.mark.parametrize("keys", [{"eos_token_id": "2"}, {"repetition_penalty": 0}])
def test_a_bad_value_is_named(keys, settings, llama, edit_json):
    edit_json(settings, **keys)
    with pytest.raises(InputError, match=f": {settings.name} has {min(keys)} = "):
        read_model(llama)
