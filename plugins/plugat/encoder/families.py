"""Each supported architecture, as the place of its weights in a `transformers` classifier."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from transformers.activations import ACT2FN

from plugat.encoder.attention import Attention, Disentangled, Rotary
from plugat.encoder.linear import Linear
from plugat.encoder.model import Convolution, Encoder, Layer
from plugat.errors import ModelError


def bert(model: Any) -> Encoder:
    """MiniLM too."""
    return _like_bert(model.bert, nn.Sequential(model.bert.pooler.dense, nn.Tanh(), model.classifier))


def roberta(model: Any) -> Encoder:
    """XLM-R too."""
    encoder = _like_bert(
        model.roberta, nn.Sequential(model.classifier.dense, nn.Tanh(), model.classifier.out_proj)
    )
    encoder.pad_position = model.config.pad_token_id
    return encoder


def electra(model: Any) -> Encoder:
    encoder = _like_bert(
        model.electra, nn.Sequential(model.classifier.dense, nn.GELU(), model.classifier.out_proj)
    )
    if hasattr(model.electra, "embeddings_project"):
        encoder.entry = nn.Sequential(encoder.entry, model.electra.embeddings_project)
    return encoder


def distilbert(model: Any) -> Encoder:
    embeddings = model.distilbert.embeddings
    layers = [
        Layer(
            q=Linear(layer.attention.q_lin),
            kv=Linear(layer.attention.k_lin, layer.attention.v_lin),
            attention=Attention(model.config.n_heads),
            merge=Linear(layer.attention.out_lin),
            attention_norm=layer.sa_layer_norm,
            up=Linear(layer.ffn.lin1),
            activation=layer.ffn.activation,
            down=Linear(layer.ffn.lin2),
            feed_norm=layer.output_layer_norm,
            norm_first=False,
        )
        for layer in model.distilbert.transformer.layer
    ]
    return Encoder(
        words=embeddings.word_embeddings,
        positions=embeddings.position_embeddings,
        types=None,
        entry=embeddings.LayerNorm,
        layers=nn.ModuleList(layers),
        convolution=None,
        exit=nn.Identity(),
        head=nn.Sequential(model.pre_classifier, nn.ReLU(), model.classifier),
    )


def deberta_v2(model: Any) -> Encoder:
    """DeBERTa-v3 too."""
    config, embeddings, stack = model.config, model.deberta.embeddings, model.deberta.encoder
    layers = []
    for layer in stack.layer:
        own = layer.attention.self
        scorer = _disentangled(own, stack.get_rel_embedding(), config)
        q, kv = Linear(own.query_proj), Linear(own.key_proj, own.value_proj)
        layers.append(_bert_layer(layer, q, kv, Attention(config.num_attention_heads, scorer)))
    conv = stack.conv
    return Encoder(
        words=embeddings.word_embeddings,
        positions=embeddings.position_embeddings,
        types=embeddings.token_type_embeddings,
        entry=nn.Sequential(embeddings.embed_proj or nn.Identity(), embeddings.LayerNorm),
        layers=nn.ModuleList(layers),
        convolution=conv
        and Convolution(conv=conv.conv, activation=ACT2FN[conv.conv_act], norm=conv.LayerNorm),
        exit=nn.Identity(),
        head=nn.Sequential(model.pooler.dense, ACT2FN[config.pooler_hidden_act], model.classifier),
    )


def modernbert(model: Any) -> Encoder:
    config, heads = model.config, model.config.num_attention_heads
    layers = [
        Layer(
            q=Linear(layer.attn.Wqkv, outputs=slice(config.hidden_size)),
            kv=Linear(layer.attn.Wqkv, outputs=slice(config.hidden_size, None)),
            attention=Attention(heads, _rotary(config, depth)),
            merge=Linear(layer.attn.Wo),
            attention_norm=layer.attn_norm,
            up=Linear(layer.mlp.Wi),
            activation=_Gated(layer.mlp.act),
            down=Linear(layer.mlp.Wo),
            feed_norm=layer.mlp_norm,
            norm_first=True,
        )
        for depth, layer in enumerate(model.model.layers)
    ]
    return Encoder(
        words=model.model.embeddings.tok_embeddings,
        positions=None,
        types=None,
        entry=model.model.embeddings.norm,
        layers=nn.ModuleList(layers),
        convolution=None,
        exit=model.model.final_norm,
        head=nn.Sequential(model.head, model.classifier),
        mean_pooling=config.classifier_pooling == "mean",
    )


# By the `model_type` in config.json.
FAMILIES: dict[str, Callable[[Any], Encoder]] = {
    "bert": bert,
    "deberta-v2": deberta_v2,
    "distilbert": distilbert,
    "electra": electra,
    "modernbert": modernbert,
    "roberta": roberta,
    "xlm-roberta": roberta,
}


def _like_bert(body: Any, head: nn.Module) -> Encoder:
    layers = []
    for layer in body.encoder.layer:
        own = layer.attention.self
        q, kv = Linear(own.query), Linear(own.key, own.value)
        layers.append(_bert_layer(layer, q, kv, Attention(own.num_attention_heads)))
    return Encoder(
        words=body.embeddings.word_embeddings,
        positions=body.embeddings.position_embeddings,
        types=body.embeddings.token_type_embeddings,
        entry=body.embeddings.LayerNorm,
        layers=nn.ModuleList(layers),
        convolution=None,
        exit=nn.Identity(),
        head=head,
    )


def _bert_layer(layer: Any, q: Linear, kv: Linear, attention: Attention) -> Layer:
    return Layer(
        q=q,
        kv=kv,
        attention=attention,
        merge=Linear(layer.attention.output.dense),
        attention_norm=layer.attention.output.LayerNorm,
        up=Linear(layer.intermediate.dense),
        activation=layer.intermediate.intermediate_act_fn,
        down=Linear(layer.output.dense),
        feed_norm=layer.output.LayerNorm,
        norm_first=False,
    )


def _disentangled(own: Any, relative: Tensor | None, config: Any) -> Disentangled:
    """The position embeddings are frozen, so their keys and queries are projected once, here."""

    def project(term: str, shared: str) -> Tensor | None:
        if relative is None or term not in own.pos_att_type:
            return None
        projected: Tensor = getattr(own, shared if own.share_att_key else f"pos_{shared}")(relative)
        return torch.unflatten(projected, 1, (config.num_attention_heads, -1)).transpose(0, 1).contiguous()

    distance = torch.arange(-config.max_position_embeddings, config.max_position_embeddings + 1)
    if relative is not None:
        if (exact := own.position_buckets // 2) > 0:
            # Near distances have a bucket each; far ones share buckets on a logarithmic scale.
            ratio = torch.log(distance.abs() / exact) / math.log((own.max_relative_positions - 1) / exact)
            far = distance.sign() * (torch.ceil(ratio * (exact - 1)) + exact)
            distance = torch.where(distance.abs() <= exact, distance, far).long()
        distance = (distance + own.pos_ebd_size).clamp(0, 2 * own.pos_ebd_size - 1)
    return Disentangled(
        buckets=distance,
        keys=project("c2p", "key_proj"),
        queries=project("p2c", "query_proj"),
        terms=1 + sum(term in own.pos_att_type for term in ("c2p", "p2c")),
    )


def _rotary(config: Any, depth: int) -> Rotary:
    if getattr(config, "layer_types", None) and isinstance(getattr(config, "rope_parameters", None), dict):
        rope = config.rope_parameters[config.layer_types[depth]]
        local, theta, kind = (
            config.layer_types[depth] == "sliding_attention",
            rope["rope_theta"],
            rope["rope_type"],
        )
    else:  # transformers 4
        local = depth % config.global_attn_every_n_layers != 0
        theta = (local and config.local_rope_theta) or config.global_rope_theta
        kind = (getattr(config, "rope_scaling", None) or {}).get("rope_type", "default")
    if kind != "default":
        raise ModelError(f"This ModernBERT scales its rotary positions ({kind}), which plugat does not run.")
    head_size = config.hidden_size // config.num_attention_heads
    return Rotary(head_size=head_size, theta=theta, reach=config.local_attention // 2 if local else None)


class _Gated(nn.Module):
    def __init__(self, activation: nn.Module) -> None:
        super().__init__()
        self.activation = activation

    def forward(self, x: Tensor) -> Tensor:
        value, gate = x.chunk(2, dim=-1)
        gated: Tensor = self.activation(value) * gate
        return gated
