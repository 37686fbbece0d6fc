"""Each family's mapping against its source: transformers, or the outputs of its authors' code."""

import json
import shutil

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers

from utgen.quality.ablation import Ablation
from utgen.quality.perplexity import divergences
from utgen.quality.probes import Probe
from utgen_golden.formats.model_folder import read_model, write_model
from utgen_golden.passes.pipeline import quantize
from utgen_golden.support.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore:Huginn's state")

SOURCE, IDS = np.random.default_rng(0).integers(41, size=(2, 44)).tolist()
NEWER = ["mistral", "phi3", "smollm3", "gemma3_text", "hrm_text"]
LLAMA3 = {
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 3.0,
    "original_max_position_embeddings": 24,
}
LONGROPE = {"rope_type": "longrope", "rope_theta": 40.0, "short_factor": [1.5, 3], "long_factor": [4, 9]}
TWO_ROPES = {
    "full_attention": {"rope_type": "linear", "factor": 3.0, "rope_theta": 900.0},
    "sliding_attention": {"rope_type": "default", "rope_theta": 20.0},
}


def error(ours, theirs):
    """The largest difference of logits, relative to the largest logit."""
    if ours.encoder:
        wanted = theirs(input_ids=torch.tensor([SOURCE]), decoder_input_ids=torch.tensor([IDS])).logits[0]
    else:
        wanted = theirs(torch.tensor([IDS])).logits[0]
    found = ours.forward(SOURCE if ours.encoder else [], IDS).logits
    return np.abs(found - wanted.numpy()).max() / wanted.abs().max().item()


def loaded(folder, family="llama"):
    kind = transformers.AutoModelForSeq2SeqLM if family == "t5" else transformers.AutoModelForCausalLM
    return kind.from_pretrained(folder).requires_grad_(False)


def edit_tensors(folder, edit):
    path = folder / "model.safetensors"
    tensors = {name: tensor.clone() for name, tensor in edit(safetensors.torch.load_file(path)).items()}
    safetensors.torch.save_file(tensors, path)


def without(tensors, unwanted):
    return {name: tensor for name, tensor in tensors.items() if name != unwanted}


@pytest.mark.parametrize(
    ("family", "config"),
    [
        ("llama", {}),
        ("llama", {"tie_word_embeddings": True, "head_dim": 10, "num_key_value_heads": 1}),
        ("llama", {"attention_bias": True, "mlp_bias": True, "hidden_act": "gelu", "rms_norm_eps": 0.01}),
        ("llama", {"rope_parameters": {"rope_type": "linear", "factor": 3.0, "rope_theta": 300.0}}),
        ("llama", {"head_dim": 16, "rope_parameters": {"rope_type": "llama3", "rope_theta": 90.0, **LLAMA3}}),
        ("qwen2", {}),
        ("qwen2", {"use_sliding_window": True, "sliding_window": 48, "max_window_layers": 1}),
        ("qwen2", {"use_sliding_window": True, "sliding_window": 5, "max_window_layers": 1}),
        ("qwen3", {}),
        ("qwen3", {"attention_bias": True, "tie_word_embeddings": True}),
        ("mistral", {}),
        ("mistral", {"sliding_window": None, "head_dim": 10}),
        ("phi3", {}),
        ("phi3", {"partial_rotary_factor": 1.0, "sliding_window": 7, "hidden_act": "relu2"}),
        ("phi3", {"rope_parameters": LONGROPE, "original_max_position_embeddings": 44}),
        ("phi3", {"rope_parameters": LONGROPE | {"factor": 9.0}, "original_max_position_embeddings": 44}),
        ("phi3", {"rope_parameters": LONGROPE | {"attention_factor": 1.5}}),
        ("smollm3", {}),
        ("smollm3", {"no_rope_layers": [0, 1], "use_sliding_window": True, "sliding_window": 6}),
        ("gemma3_text", {}),
        ("gemma3_text", {"num_hidden_layers": 3, "rope_parameters": TWO_ROPES, "attention_bias": True}),
        ("gemma3_text", {"rope_parameters": TWO_ROPES, "sliding_window": 99, "hidden_activation": "silu"}),
        ("hrm_text", {}),
        ("hrm_text", {"num_hidden_layers": 2, "H_cycles": 3, "L_cycles": 1, "tie_word_embeddings": True}),
        ("hrm_text", {"attention_bias": True, "mlp_bias": True, "embedding_scale": None, "H_cycles": 1}),
        ("gpt2", {}),
        ("gpt2", {"activation_function": "gelu", "n_inner": 10, "tie_word_embeddings": False}),
        ("gpt2", {"scale_attn_weights": False, "activation_function": "relu"}),
        ("t5", {}),
        ("t5", {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}),
        ("t5", {"feed_forward_proj": "gated-silu", "relative_attention_max_distance": 20}),
        ("t5", {"feed_forward_proj": "gelu", "relative_attention_num_buckets": 10}),
    ],
)
def test_logits_and_parameters_are_those_of_transformers(family, config, transformers_model, tmp_path):
    theirs = transformers_model(family, **config)
    theirs.save_pretrained(tmp_path)
    ours = read_model(tmp_path)
    assert error(ours, theirs) < 1e-5
    assert ours.parameters == read_model(tmp_path, weights=False).parameters == theirs.num_parameters()


@pytest.mark.parametrize("name", ["ouro", "huginn"])
def test_looped_models_match_their_authors_code(name, checkpoint):
    model, wanted = read_model(checkpoint(name)), np.load(checkpoint(name).with_suffix(".npz"))
    found = model.forward([], wanted["decoder_input"])
    assert np.abs(found.logits - wanted["logits"]).max() < 1e-4 * np.abs(wanted["logits"]).max()
    np.testing.assert_array_equal(found.decoder_steps, wanted.get("decoder_steps", 4))
    stored = without(safetensors.torch.load_file(checkpoint(name) / "model.safetensors"), "freqs_cis")
    assert model.parameters == sum(tensor.numel() for tensor in stored.values())


def test_ouro_never_leaves_early_at_a_threshold_of_one(checkpoint, tmp_path):
    shutil.copytree(checkpoint("ouro"), tmp_path, dirs_exist_ok=True)
    edit_tensors(tmp_path, lambda tensors: tensors | {"model.early_exit_gate.bias": torch.tensor([99.0])})
    model = read_model(tmp_path)
    assert set(model.with_settings(threshold=0.999).forward([], IDS).decoder_steps) == {1}
    assert set(model.with_settings(threshold=1.0).forward([], IDS).decoder_steps) == {4}


@pytest.mark.parametrize(
    ("keys", "steps"),
    [({"early_exit_threshold": None}, 4), ({"early_exit_step": 1}, 2), ({"early_exit_step": 3}, 4)],
)
def test_ouro_at_a_fixed_step(keys, steps, checkpoint, edit_json, tmp_path):
    shutil.copytree(checkpoint("ouro"), tmp_path, dirs_exist_ok=True)
    edit_json(tmp_path / "config.json", **keys)
    found = read_model(tmp_path).forward([], IDS)
    wanted = read_model(checkpoint("ouro")).forward([], IDS, depths={"decoder": [steps] * len(IDS)})
    assert set(found.decoder_steps) == {steps}
    np.testing.assert_allclose(found.logits, wanted.logits, atol=1e-4)


def test_huginns_scale_is_followed_and_its_noise_refused(checkpoint, edit_json, tmp_path):
    shutil.copytree(checkpoint("huginn"), tmp_path, dirs_exist_ok=True)
    edit_json(tmp_path / "config.json", init_values={"embed_scale": 3})
    assert read_model(tmp_path).options.embedding_scale == 3
    edit_json(tmp_path / "config.json", test_time_noise=0.1)
    with pytest.raises(InputError, match="test_time_noise"):
        read_model(tmp_path)


def test_huginn_says_how_it_starts_and_takes_more_steps(checkpoint):
    with pytest.warns(UserWarning, match="starts from zero"):
        model = read_model(checkpoint("huginn"))
    assert model.with_settings(max_steps=9).decode([1], max_tokens=2).steps == [9, 9]


def test_one_gelu_does_not_pass_for_the_other(transformers_model, edit_json, tmp_path):
    theirs = transformers_model("gpt2")
    theirs.save_pretrained(tmp_path)
    edit_json(tmp_path / "config.json", activation_function="gelu")
    assert error(read_model(tmp_path), theirs) > 2e-5


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"rope_theta": 70, "rope_scaling": None},
        {"rope_theta": 70.0, "rope_scaling": {"type": "linear", "factor": 2}},
        {"rope_theta": 70.0, "rope_scaling": {"rope_type": "llama3", **LLAMA3}},
        {"rope_scaling": {"rope_type": "llama3", **LLAMA3}, "original_max_position_embeddings": 10},
        {"rope_scaling": {}, "rope_parameters": {"rope_type": "linear", "factor": 2.0, "rope_theta": 70.0}},
        {"rope_scaling": {"type": "dynamic", "factor": 2.0}, "partial_rotary_factor": 1.0},
    ],
)
def test_rotary_keys_of_transformers_4(keys, checkpoint, edit_json):
    folder = checkpoint("llama")
    edit_json(folder / "config.json", head_dim=..., rms_norm_eps=..., **{"rope_parameters": ...} | keys)
    assert error(read_model(folder), loaded(folder)) < 1e-5


def test_longrope_bounds_the_context(checkpoint):
    model = read_model(checkpoint("phi3", rope_parameters=LONGROPE, original_max_position_embeddings=20))
    assert model.decoder.max_length == 20
    with pytest.raises(InputError, match=r"longrope only within its original length.* --context 20 or less"):
        model.with_context(21)


def test_hrm_under_transformers_own_names_says_how_it_reads_a_prompt(transformers_model, tmp_path):
    (theirs := transformers_model("hrm_text", prefix_lm=True)).save_pretrained(tmp_path)
    assert any(".gqkv_proj." in name for name in safetensors.torch.load_file(tmp_path / "model.safetensors"))
    edit_tensors(tmp_path, lambda _: theirs.state_dict())
    with pytest.warns(UserWarning, match="reads its prompt causally"):
        assert error(read_model(tmp_path), theirs) < 1e-5


@pytest.mark.parametrize("family", NEWER)
def test_integers_follow_float(family, checkpoint):
    model = read_model(checkpoint(family))
    wanted = model.forward([], IDS).logits
    eight, four = (quantize(model, None, "dynamic", weight_bits=bits) for bits in (8, 4))
    assert divergences(wanted, eight.forward([], IDS).logits).mean() < 0.003
    # Four-bit weights are a loss that was asked for. All else must add little to it.
    rounded = Ablation(model, four).logits([Probe("", [], IDS)])
    assert divergences(rounded, four.forward([], IDS).logits).mean() < 0.003


def test_dynamic_rotary_scaling_bounds_the_context(checkpoint):
    folder = checkpoint("llama", rope_parameters={"rope_type": "dynamic", "factor": 2.0, "rope_theta": 70.0})
    with pytest.raises(
        InputError, match="no dynamic rotary scaling, so the model needs --context 48 or less"
    ):
        read_model(folder).with_context(49)


@pytest.mark.parametrize(
    ("family", "keys"),
    [
        ("mistral", {"layer_types": ["full_attention", "sliding_attention"]}),
        ("phi3", {"rope_parameters": ..., "rope_scaling": None, "partial_rotary_factor": 0.75}),
        (
            "phi3",
            {"rope_parameters": ..., "partial_rotary_factor": 0.5, "original_max_position_embeddings": 44}
            | {"rope_scaling": {"type": "su", "short_factor": [1, 2.5], "long_factor": [3, 4]}},
        ),
        ("smollm3", dict.fromkeys(["rope_parameters", "no_rope_layers", "layer_types"], ...)),
        (
            "gemma3_text",
            dict.fromkeys(["rope_parameters", "query_pre_attn_scalar", "hidden_activation"], ...),
        ),
        (
            "gemma3_text",
            {"rope_parameters": ..., "layer_types": ..., "sliding_window_pattern": 2, "rope_theta": 500}
            | {"rope_local_base_freq": 30, "rope_scaling": {"rope_type": "linear", "factor": 8}},
        ),
        ("hrm_text", {"num_layers_per_stack": ..., "num_hidden_layers": 1, "embedding_scale": ...}),
        ("gpt2", {"num_attention_heads": 4}),
        ("gpt2", {"n_embd": ..., "hidden_size": 16, "n_layer": ..., "num_hidden_layers": 2}),
        ("gpt2", {"n_positions": ..., "max_position_embeddings": 48, "is_causal": True}),
        ("t5", {"d_model": ..., "hidden_size": 16, "d_kv": ..., "head_dim": 6}),
        ("t5", {"num_heads": 7, "num_attention_heads": 2, "num_layers": 3, "num_hidden_layers": 1}),
        ("t5", {"feed_forward_proj": "gated-gelu", "is_gated_act": False, "dense_act_fn": "silu"}),
    ],
)
def test_keys_under_their_other_names(family, keys, checkpoint, edit_json):
    folder = checkpoint(family)
    edit_json(folder / "config.json", **keys)
    assert error(read_model(folder), loaded(folder, family)) < 1e-5


def test_the_weights_are_those_that_the_configuration_names(checkpoint, edit_json):
    folder = checkpoint("llama")
    shutil.copy(folder / "model.safetensors", folder / "other.safetensors")
    edit_tensors(folder, lambda tensors: {name: tensor.flip(0) for name, tensor in tensors.items()})
    edit_json(folder / "config.json", transformers_weights="other.safetensors")
    assert error(read_model(folder), loaded(folder)) < 1e-5


@pytest.mark.parametrize("prefix", ["_orig_mod.", "module.", "module._orig_mod."])
def test_wrappers_names_and_a_buffer_of_positions(prefix, transformers_model, tmp_path):
    (theirs := transformers_model("llama")).save_pretrained(tmp_path)
    buffer = {"model.position_ids": torch.arange(48)[None]}
    edit_tensors(
        tmp_path, lambda tensors: {prefix + name: value for name, value in (tensors | buffer).items()}
    )
    assert error(read_model(tmp_path), theirs) < 1e-5
    edit_tensors(tmp_path, lambda tensors: tensors | {"lm_head.weight": theirs.lm_head.weight})
    with pytest.raises(InputError, match=r"two tensors lm_head\.weight"):
        read_model(tmp_path)


def test_an_adapter_is_refused_with_or_without_its_base(checkpoint):
    folder = checkpoint("llama")
    (folder / "adapter_config.json").write_text('{"peft_type": "LORA"}')
    with pytest.raises(InputError, match=r"adapter_config\.json.* merge"):
        read_model(folder)
    (folder / "config.json").unlink()
    with pytest.raises(InputError, match=r"adapter_config\.json.* merge"):
        read_model(folder)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_narrow_shards_load_and_survive_saving(dtype, transformers_model, tmp_path):
    theirs = transformers_model("gpt2")
    theirs.to(dtype).save_pretrained(tmp_path / "theirs", max_shard_size="4KB")
    assert len(list(tmp_path.glob("theirs/*.safetensors"))) > 2
    write_model(read_model(tmp_path / "theirs"), tmp_path / "ours")
    ours = read_model(tmp_path / "ours")
    assert error(ours, theirs.float()) < 1e-5
    assert ours.output.weight.itemsize == 2


def test_every_family_survives_saving(family, checkpoint, tmp_path):
    model = read_model(checkpoint(family), context=9)
    write_model(model, tmp_path)
    back = read_model(tmp_path)
    assert (back.options, back.parameters, back.published) == (model.options, model.parameters, True)
    assert back.decode([3, 4]).tokens == model.decode([3, 4]).tokens


def test_gpt2_without_a_prefix_and_with_masks(transformers_model, tmp_path):
    (theirs := transformers_model("gpt2")).save_pretrained(tmp_path)
    masks = {"h.0.attn.bias": torch.ones(1, 1, 48, 48).bool(), "h.0.attn.masked_bias": torch.tensor(-1e4)}
    edit_tensors(
        tmp_path, lambda tensors: {k.removeprefix("transformer."): v for k, v in tensors.items()} | masks
    )
    assert error(read_model(tmp_path), theirs) < 1e-5


@pytest.mark.parametrize("stored", [["lm_head"], ["lm_head", "model.embed_tokens"]])
def test_a_tied_head_is_one_tensor_under_either_name(stored, transformers_model, tmp_path):
    (theirs := transformers_model("llama", tie_word_embeddings=True)).save_pretrained(tmp_path)
    heads = {f"{name}.weight": theirs.lm_head.weight for name in stored}
    edit_tensors(tmp_path, lambda tensors: without(tensors, "model.embed_tokens.weight") | heads)
    ours = read_model(tmp_path)
    assert ours.output.weight is ours.decoder.embedding
    assert error(ours, theirs) < 1e-5


@pytest.mark.parametrize("keys", [{}, {"tie_word_embeddings": False, "scale_decoder_outputs": ...}])
def test_a_stored_head_of_its_own_is_t5s_head(keys, transformers_model, edit_json, tmp_path):
    (theirs := transformers_model("t5", tie_word_embeddings=False)).save_pretrained(tmp_path)
    theirs.lm_head.weight = torch.nn.Parameter(theirs.shared.weight.flip(0), requires_grad=False)
    edit_tensors(tmp_path, lambda tensors: tensors | {"lm_head.weight": theirs.lm_head.weight})
    edit_json(tmp_path / "config.json", **keys)
    assert error(read_model(tmp_path), theirs) < 1e-5


def test_t5s_buckets_at_every_distance(checkpoint):
    model = read_model(checkpoint("t5"), context=300)
    bucket = transformers.models.t5.modeling_t5.T5Attention._relative_position_bucket
    for stack in (model.encoder, model.decoder):
        buckets = bucket(torch.arange(-299, 300), bidirectional=not stack.causal).numpy()
        table = model.tensors[f"{stack.name}.relative_bias.weight"]
        np.testing.assert_array_equal(stack.relative_bias, table[buckets].T)


def test_decoding_adds_no_start_and_stops_at_any_end(transformers_model, edit_json, tmp_path):
    (theirs := transformers_model("qwen3", eos_token_id=None)).save_pretrained(tmp_path)
    wanted = theirs.generate(torch.tensor([IDS[:5]]), max_new_tokens=12, do_sample=False)[0, 5:].tolist()
    streamed = []
    assert read_model(tmp_path).decode(IDS[:5], 12, streamed.append).tokens == streamed == wanted
    edit_json(tmp_path / "generation_config.json", eos_token_id=[50256, wanted[7], wanted[3]])
    model = read_model(tmp_path)
    assert set(model.options.decoder.ends) == {wanted[3], wanted[7]}
    assert model.decode(IDS[:5]).tokens == wanted[: wanted.index(wanted[3]) + 1]
    with pytest.raises(InputError, match="the prompt is empty"):
        model.decode([])


def test_a_long_text_goes_through_in_pieces_to_the_same_logits(checkpoint):
    model, ids = read_model(checkpoint("llama"), context=600), IDS * 13
    whole = model.forward([], ids, observe=lambda *_: None).logits
    np.testing.assert_allclose(model.forward([], ids).logits, whole, atol=1e-4)


def test_the_context_is_the_models_own_up_to_512(checkpoint):
    assert read_model(checkpoint("llama", max_position_embeddings=9000)).decoder.max_length == 512
    model = read_model(checkpoint("gpt2"), context=8)
    assert model.with_context(48).options == read_model(checkpoint("gpt2")).options
    with pytest.raises(InputError, match=r"--context 49.* has 48 rows"):
        model.with_context(49)


def test_a_window_that_no_layer_is_known_to_have_bounds_the_context(checkpoint):
    folder = checkpoint("llama", sliding_window=16)
    with pytest.raises(InputError, match="sliding_window = 16 needs --context 16"):
        read_model(folder)
    with pytest.raises(InputError, match="sliding_window = 16"):
        read_model(folder, context=16).with_context(17)


@pytest.mark.parametrize(
    ("family", "keys", "message"),
    [
        ("llama", {"model_type": "mamba"}, "model_type = 'mamba', but utgen reads .*gpt2, "),
        ("llama", {"model_type": "mixtral", "num_local_experts": 8}, "num_local_experts.*experts"),
        ("llama", {"quantization_config": {"quant_method": "gptq"}}, "quantization_config"),
        ("llama", {"hidden_act": "mish"}, "no activation 'mish'"),
        ("llama", {"rope_parameters": {"rope_type": "yarn"}}, "rope_type = 'yarn'"),
        ("llama", {"rope_parameters": {"full_attention": {"rope_theta": 9.0}}}, "full_attention"),
        ("llama", {"is_causal": False}, "is_causal = False"),
        ("t5", {"is_causal": True}, "is_causal = True"),
        ("gpt2", {"is_causal": None}, "is_causal = None"),
        ("qwen3", {"is_encoder_decoder": True}, "is_encoder_decoder = True"),
        ("llama", {"attention_chunk_size": 8}, "attention_chunk_size"),
        ("llama", {"per_layer_config": {"1": {"rms_norm_eps": 0.1}}}, "per_layer_config"),
        ("llama", {"configuration_files": ["config.4.0.0.json"]}, "configuration_files"),
        ("llama", {"transformers_weights": "../model.safetensors"}, "transformers_weights.* in the model's"),
        ("llama", {"transformers_weights": "adapter_model.bin"}, "transformers_weights"),
        ("llama", {"transformers_weights": "other.safetensors"}, "transformers_weights.* no such file"),
        ("llama", {"partial_rotary_factor": 0.5}, "partial_rotary_factor = 0.5"),
        ("llama", {"hidden_size": "24"}, "hidden_size = '24'"),
        ("llama", {"num_hidden_layers": 10**9}, "num_hidden_layers = 1000000000"),
        ("llama", {"num_hidden_layers": 1}, r"tensor layers\.1\..* is no part"),
        ("llama", {"num_hidden_layers": 3}, r"tensor layers\.2\..* is missing"),
        ("llama", {"intermediate_size": 21}, r"has shape \[20, 24\], where config.json needs \[21, 24\]"),
        ("mistral", {"layer_types": ["sliding_attention"]}, "1 layer_types for 2 layers"),
        ("mistral", {"layer_types": ["chunked_attention"] * 2}, "layer_types.0 = 'chunked_attention'"),
        ("phi3", {"rope_parameters": {"rope_type": "linear"}}, "rope_type = 'linear'"),
        ("phi3", {"rope_parameters": {"rope_type": "longrope"}}, "no short_factor"),
        ("phi3", {"rope_parameters": LONGROPE | {"partial_rotary_factor": 1}}, "2 numbers for 4 pairs"),
        ("phi3", {"rope_parameters": {"partial_rotary_factor": 0.4}}, "factor = 0.4, which turns 3"),
        ("smollm3", {"no_rope_layers": [1]}, "1 no_rope_layers for 2 layers"),
        ("gemma3_text", {"final_logit_softcapping": 30.0}, "final_logit_softcapping = 30"),
        ("gemma3_text", {"attn_logit_softcapping": 50.0}, "attn_logit_softcapping = 50"),
        ("gemma3_text", {"use_bidirectional_attention": True}, "use_bidirectional_attention = True"),
        ("gemma3_text", {"rope_parameters": {"sliding_attention": {"rope_type": "yarn"}}}, "= 'yarn'"),
        ("hrm_text", {"hidden_act": "gelu"}, "hidden_act = 'gelu'"),
        ("gpt2", {"tie_word_embeddings": False}, r"not tied, but tensor lm_head\.weight is missing"),
        ("gpt2", {"scale_attn_by_inverse_layer_idx": True}, "scale_attn_by_inverse_layer_idx = True"),
        ("t5", {"feed_forward_proj": "gated-mish", "dense_act_fn": ...}, "no activation 'mish'"),
    ],
)
def test_what_cannot_be_computed_is_refused_by_name(family, keys, message, checkpoint, edit_json):
    folder = checkpoint(family)
    edit_json(folder / "config.json", **keys)
    with pytest.raises(InputError, match=message):
        read_model(folder)


def test_a_repositorys_code_is_never_run(checkpoint, edit_json):
    folder = checkpoint("llama")
    (folder / "custom.py").write_text("raise SystemExit('it ran')\n")
    edit_json(folder / "config.json", auto_map={"AutoConfig": "custom.Config", "AutoModel": "custom.Model"})
    assert read_model(folder).decode([1], 1).tokens


def test_damaged_and_foreign_files_are_named(checkpoint):
    folder = checkpoint("llama")
    weights, index = folder / "model.safetensors", folder / "model.safetensors.index.json"

    def refused(message):
        with pytest.raises(InputError, match=message):
            read_model(folder)

    edit_tensors(folder, lambda tensors: tensors | {"model.norm.weight": torch.ones(24, dtype=torch.int8)})
    refused(r"tensor model\.norm\.weight is I8; utgen reads no quantized")
    weights.write_bytes(weights.read_bytes()[:-9])
    refused(r"model\.safetensors is cut short")
    weights.rename(folder / "pytorch_model.bin")
    refused(r"has pytorch_model\.bin.* never pickled")
    index.write_text(json.dumps({"weight_map": {"lm_head.weight": "two.safetensors"}}))
    refused(r"two\.safetensors: No such file")
    index.write_text(json.dumps({"weight_map": {"lm_head.weight": "../model.safetensors"}}))
    refused("files beside it")
    (folder / "config.json").write_text('{"model_type": "lla')
    refused(r"config\.json is cut short")
