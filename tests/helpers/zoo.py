"""Any architecture of `transformers`, shrunk to a few layers of random weights, and its inputs."""

import copy
import inspect
import re

import torch
import transformers
from transformers.models.auto import modeling_auto

HEADS = "SEQ_TO_SEQ_CAUSAL_LM SPEECH_SEQ_2_SEQ MASKED_LM CAUSAL_LM IMAGE_CLASSIFICATION CTC"
HEADS += " IMAGE_TEXT_TO_TEXT"
# The largest value of each setting of a config whose name matches. The first match counts.
LIMITS = {
    r"(bos|eos|pad|sep|cls|mask|unk|start|sos)_(token_)?(id|index)$": 2,
    r"(token|image|video|audio)_(id|index)$": 90,
    r"vocab_size": 96,
    r"(qk_(rope|nope)|v)_head_dim|rotary_dim|lora_rank|state_size|d_state|chunk_size$": 8,
    r"head_(dim|size)|d_(kv|head)$|kv_channels|dim_head": 16,
    r"heads?$|n_groups": 2,
    r"dense_(replace|layers)|shared_layers|nextn|mtp": 0,
    r"layers?$|^depth$|num_blocks": 2,
    r"per_tok|top_?k$|^moe_k$|selected_experts": 2,
    r"n_group$|topk_group|shared_experts$": 1,
    r"experts$": 4,
    r"intermediate|ffn|d_ff$|d_inner|feed_?forward|mlp_dim": 64,
    r"hidden_(size|dim)|d_model|n_embd|emb(ed|edding)?_(dim|size)|^dim$|width$|projection_dim": 32,
    r"positions?(_embeddings)?$|n_ctx|seq_len|context_length": 64,
    r"^image_size$|^max_length$": 64,
    r"num_queries": 4,
    r"conv_pos_embeddings": 16,
}
# For settings that a config leaves to its user.
MISSING = {"head_dim": 16, "num_key_value_heads": 2, "vocab_size": 96, "num_experts_per_tok": 2}
MISSING |= {"n_routed_experts": 4, "n_shared_experts": 1}
MAMBA_2 = {"mamba_n_heads": 4, "mamba_d_head": 16}
# What those do not get right, by a pattern of the family's name.
SETTINGS = {
    "mamba2": {"num_heads": 4},
    "bamba": MAMBA_2 | {"attn_layer_indices": [1]},
    "falcon_h1": MAMBA_2 | {"mamba_d_ssm": 64},
    "granitemoehybrid": MAMBA_2 | {"layer_types": ["mamba", "attention"]},
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1},
    "qwen3_next|qwen3_5.*text|kimi_linear|bailing_hybrid": {
        "layer_types": ["linear_attention", "full_attention"]
    },
    "lfm2_moe": {"layer_types": ["conv", "full_attention"]},
    "recurrent_gemma": {"num_hidden_layers": 3},
    "gpt_neo": {"attention_types": [[["global", "local"], 1]]},
    "codegen": {"n_head": 4},
    "(qwen2.*vl|glm4v|glm_ocr|glm_image)_text|paddleocr_vl_text": {
        "rope_parameters": {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 3, 3]}
    },
    ".*swin.*": {"window_size": 2},
    "bit": {"num_groups": 2},
    "inkling_vision": {"num_hidden_layers": 2},
    "cvt": {"embed_dim": [32] * 3, "depth": [1] * 3},
    "led": {"attention_window": 4},
    "reformer": {"axial_pos_embds": False, "attn_layers": ["local"], "is_decoder": True},
    "encodec|mimi": {"num_filters": 2, "codebook_dim": 32, "upsample_groups": 32},
    "efficientnet": {"width_coefficient": 0.1, "depth_coefficient": 0.1, "hidden_dim": 128},
    "perceiver": {"d_latents": 32, "num_latents": 4, "num_self_attends_per_block": 1},
}


def _small(value, key):
    if value is None:
        return MISSING.get(key)
    if isinstance(value, transformers.PreTrainedConfig):
        return small_config(value).to_dict()
    if isinstance(value, list | tuple) and all(type(each) is int for each in value):
        if re.search("depths", key):
            return [1] * len(value)
        if re.search("hidden_sizes|conv_dim|embed_dims", key):
            return [32] * len(value)
        return [2] * len(value) if re.search("heads", key) else None
    limit = next((most for pattern, most in LIMITS.items() if re.search(pattern, key)), None)
    return limit if type(value) is int and limit is not None and value > limit else None


def small_config(default):
    """Settings that the config derives from others are left to it."""
    parameters = inspect.signature(type(default)).parameters
    values = {key: _small(vars(default).get(key, ...), key) for key in parameters}
    settings = {key: value for key, value in values.items() if value is not None}
    for pattern, special in SETTINGS.items():
        settings |= copy.deepcopy(special) if re.fullmatch(pattern, default.model_type) else {}
    return type(default)(**settings)


def class_of(family):
    """With a head that generates or classifies, if the family has one."""
    tables = [f"MODEL_FOR_{head}_MAPPING_NAMES" for head in HEADS.split()] + ["MODEL_MAPPING_NAMES"]
    name = next(filter(None, (getattr(modeling_auto, table).get(family) for table in tables)))
    return getattr(transformers, name if isinstance(name, str) else name[0])


def build(family):
    config = small_config(transformers.AutoConfig.for_model(family))
    with torch.device("meta"):  # a setting that is missed could take all of the memory
        assert class_of(family)(copy.deepcopy(config)).num_parameters() < 10**7
    torch.manual_seed(0)
    return class_of(family)(config)


def inputs_of(model):
    """Two examples. The first text has two tokens of padding at its start."""
    config, takes, inputs = model.config, inspect.signature(model.forward).parameters, {}
    main, random = model.main_input_name, torch.Generator().manual_seed(0)
    if "input_ids" in takes:
        inputs["input_ids"] = torch.randint(3, 20, (2, 7), generator=random)
        inputs["attention_mask"] = (torch.arange(7) >= torch.tensor([[2], [0]])).long()
    if "pixel_values" in takes and not (inputs and model.can_generate() and main == "input_ids"):
        vision = getattr(config, "vision_config", config)
        size = getattr(vision, "image_size", None) or 64
        size = (size, size) if isinstance(size, int) else size
        frames = [vision.num_frames] if hasattr(vision, "num_frames") else []
        shape = (2, *frames, getattr(vision, "num_channels", 3), *size)
        inputs["pixel_values"] = torch.randn(shape, generator=random)
    elif main == "input_values":
        shape = (config.max_length, config.num_mel_bins) if hasattr(config, "time_stride") else ()
        shape = shape or (*[1] * hasattr(config, "audio_channels"), 4000)
        inputs = {main: torch.randn(2, *shape, generator=random)}
    elif main == "input_features":
        keys = ("input_feat_per_channel", "feature_projection_input_dim", "num_mel_bins")
        encoder = getattr(config, "encoder_config", config)
        width = next((getattr(encoder, key) for key in keys if hasattr(encoder, key)), 80)
        shape = (config.num_mel_bins, 128) if config.model_type == "whisper" else (64, width)
        inputs = {main: torch.randn(2, *shape, generator=random)}
    if "decoder_input_ids" in takes:
        inputs["decoder_input_ids"] = torch.randint(3, 20, (2, 5), generator=random)
    return inputs


def generate(model, inputs):
    """Three tokens, and the scores that chose them."""
    prompt = {key: value for key, value in inputs.items() if key != "decoder_input_ids"}
    options = {"min_new_tokens": 3, "max_new_tokens": 3, "do_sample": False, "num_beams": 1}
    options |= {"decoder_start_token_id": 1, "pad_token_id": 0}
    output = model.generate(**prompt, **options, return_dict_in_generate=True, output_logits=True)
    return [output.sequences, *getattr(output, "logits", ())]
