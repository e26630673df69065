"""The kinds of model whose layers we know, and the fields of a config that we can account for.

A config does not say all that its layers do: the code behind its `model_type` does. So a type
that is not here is refused, and so is a field that is not here and could size a layer.
"""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from microbench.core.errors import UsageError, first_few

Config = Mapping[str, Any]
LAYER_KINDS = ("full_attention", "sliding_attention", "chunked_attention")
MOST_NAMED = 4


class Family(NamedTuple):
    gated: bool = True
    defaults: Config = {}  # What the family's code takes for a field that a file leaves out.


_PLAIN = Family()
_NORMED = Family(defaults={"use_qk_norm": True})
_TIED = {"tie_word_embeddings": True}
_GEMMA = _TIED | {"head_dim": 256}
_GEMMA_3 = _GEMMA | {
    "num_attention_heads": 8,
    "num_key_value_heads": 4,
    "vocab_size": 262208,
    "sliding_window": 4096,
    "sliding_window_pattern": 6,
    "use_qk_norm": True,
}
_NAMES = {
    "llama mistral ministral ministral3 mixtral phi3 phimoe granite granitemoe olmo": _PLAIN,
    "qwen2 qwen2_moe qwen2_vl qwen2_5_vl mimo seed_oss internlm2 internlm3": _PLAIN,
    "deepseek deepseek_v2 deepseek_v3 kimi_k2 glm glm4 glm4_moe glm4_moe_lite": _PLAIN,
    "glm4v glm4v_moe stablelm": _PLAIN,
    "qwen3 qwen3_moe qwen3_vl qwen3_vl_moe olmo2 olmo3 olmoe minimax_m2 dots1": _NORMED,
    "smollm3 cohere ernie4_5": Family(defaults=_TIED),
    "cohere2": Family(defaults=_TIED | {"sliding_window_pattern": 4}),
    "gemma": Family(defaults=_GEMMA),
    "gemma2": Family(defaults=_GEMMA | {"sliding_window": 4096, "sliding_window_pattern": 2}),
    "gemma3": Family(defaults=_GEMMA_3),
    "gpt_oss": Family(defaults={"head_dim": 64, "sliding_window_pattern": 2}),
    "llama4": Family(
        defaults={"n_shared_experts": 1, "no_rope_layer_interval": 4, "attention_chunk_size": 8192}
    ),
    "phi nemotron gpt_neox apertus arcee": Family(gated=False),
    "starcoder2": Family(gated=False, defaults=_TIED),
}
FAMILIES = {name: family for names, family in _NAMES.items() for name in names.split()}

_READ = """
    model_type architectures num_hidden_layers hidden_size num_attention_heads num_key_value_heads
    head_dim intermediate_size intermediate_size_mlp vocab_size tie_word_embeddings use_qk_norm
    max_position_embeddings layer_types sliding_window use_sliding_window max_window_layers
    _?sliding_window_pattern attention_chunk_size no_rope_layers no_rope_layer_interval
    q_lora_rank kv_lora_rank qk_nope_head_dim qk_rope_head_dim qk_head_dim v_head_dim
    num_experts num_local_experts n_routed_experts num_experts_per_tok experts_per_token
    moe_intermediate_size n_shared_experts shared_expert_intermediate_size shared_intermediate_size
    first_k_dense_replace moe_layer_freq decoder_sparse_step mlp_only_layers moe_layers
    interleave_moe_layer_step mlp_layer_types attn_type_list (quantization|compression)_config
"""
# These change what a layer computes, but not the size of its matrices or of its cache.
_SAME_WORK = """
    .*(rope|rotary).* .*_eps(ilon)? .*(dropout|pdrop).* .*bias .*_multiplier .*_softcapping
    .*(scale|scaling|scaling_factor|_scalar) hidden_act(ivation)? swiglu_limit clip_qkv
    attn_temperature_tuning qk_norm_type qk_layernorm norm_type mlp_type use_parallel_.*
    n_group topk_group topk_method scoring_func norm_topk_prob seq_aux .*router_.* .*_noise
    .*aux_loss.* (original_max_position_embeddings|initial_context_length|position_embedding_type)
    order_of_interleaved_layers layer_switch
"""
# Layers that draft further tokens, and towers for pictures or sound, do not run for plain text.
_NOT_RUN = "num_nextn_predict_layers .*mtp.* (vision|audio)_config"
_NOT_OF_LAYERS = """
    .*token_(id|ids|index) _.* .*_version auto_map (torch_)?dtype use_cache use_bfloat16
    initializer_range pretraining_tp ep_size cache_implementation attn_implementation
    transformers.js_config task_specific_params id2label label2id tokenizer_class unsloth.*
    (max|min)_length max_sequence_length model_max_length seq_length top_[kp] typical_p
    temperature do_sample num_beam.* num_return_sequences .*_penalty .*suppress_tokens
    return_dict.* output_.* is_decoder is_llama_config for_llm_compressor num_logits_to_keep
"""
_KNOWN = re.compile("|".join(f"{_READ} {_SAME_WORK} {_NOT_RUN} {_NOT_OF_LAYERS}".split()))
# This only words a refusal. It does not decide one.
_MEANINGS = {
    "mamba|ssm|hybrid_override": "Mamba layers",
    "^linear_": "linear attention",
    "^index_|sparse_att": "sparse attention",
    "cross_attention|encoder": "cross-attention or an encoder",
    "block_configs": "layers that differ in size",
}


def family_of(config: Config, name: str) -> Family:
    """Raises, naming what we do not model, unless every layer is of a kind that we do."""
    kind = str(config.get("model_type") or _type_of_class(config)).lower()
    family = FAMILIES.get(kind.removesuffix("_text"))
    # Code that comes with a model may act on any field. The library's own ignores strange ones.
    any_field_counts = family is None or "auto_map" in config
    strange = [
        field
        for field, value in config.items()
        if value and not _KNOWN.fullmatch(field) and (any_field_counts or _could_size(value))
    ]
    layers = _strange_layers(config)
    if family and not strange and not layers:
        return family
    meant = [m for words, m in _MEANINGS.items() if any(re.search(words, f) for f in strange)]
    strange.sort(key=lambda field: not re.search("|".join(_MEANINGS), field))
    reasons = []
    if layers or meant:
        reasons.append(f"it has {' and '.join(layers or meant)}")
    if not kind:
        reasons.append("it has no model_type")
    elif not family:
        reasons.append(f"its model_type, '{kind}', is not one whose layers we know")
    if strange:
        reasons.append(f"we do not model {first_few(strange, MOST_NAMED)}")
    remedy = "We model attention (GQA, MLA or windowed) followed by a dense or an expert MLP."
    if family and not layers and not meant:
        remedy = "If that changes no layer, take it out of a copy of the file."
    raise UsageError(f"{name} cannot be modelled: {'; '.join(reasons)}. {remedy}")


def _type_of_class(config: Config) -> str:
    """The type that a class such as Qwen3MoeForCausalLM has."""
    classes = str(config.get("architectures")).lower()
    return next((k for k in FAMILIES if f"'{k.replace('_', '')}forcausallm'" in classes), "")


def _could_size(value: object) -> bool:
    return isinstance(value, int | list | dict) and not isinstance(value, bool)


def _strange_layers(config: Config) -> list[str]:
    known = {
        "layer_types": LAYER_KINDS,
        "mlp_layer_types": ("dense", "sparse"),
        "attn_type_list": (1,),
    }
    found = (
        f"layers of the kind '{kind}' in {field}"
        for field, kinds in known.items()
        if isinstance(config.get(field), list)
        for kind in config[field]
        if kind not in kinds
    )
    return list(dict.fromkeys(found))[:MOST_NAMED]
