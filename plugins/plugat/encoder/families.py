"""Each supported architecture: where its weights are in a checkpoint, and how they make an `Encoder`.

A family must take every weight that its `transformers` classifier has, and no other. The model's
fingerprint is a hash of those that it takes.
"""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from plugat.encoder.attention import Attention, Disentangled, Rotary
from plugat.encoder.checkpoint import Checkpoint, activation
from plugat.encoder.linear import Linear
from plugat.encoder.model import Convolution, Encoder, Layer
from plugat.errors import ModelError

_QKV = ("query", "key", "value")


def bert(saved: Checkpoint) -> Encoder:
    """MiniLM too."""
    hidden = saved["hidden_size"]
    pooler = saved.dense("bert.pooler.dense", hidden, hidden)
    return _like_bert(saved, "bert", nn.Sequential(pooler, nn.Tanh(), saved.classifier("classifier", hidden)))


def roberta(saved: Checkpoint) -> Encoder:
    """XLM-R and CamemBERT too."""
    encoder = _like_bert(saved, "roberta", _two_layer_head(saved, nn.Tanh()))
    encoder.pad_position = saved["pad_token_id"]
    return encoder


def electra(saved: Checkpoint) -> Encoder:
    size, hidden = saved["embedding_size"], saved["hidden_size"]
    encoder = _like_bert(saved, "electra", _two_layer_head(saved, nn.GELU()), embedding_size=size)
    if size != hidden:
        encoder.before_layers = nn.Sequential(
            encoder.before_layers, saved.dense("electra.embeddings_project", size, hidden)
        )
    return encoder


def distilbert(saved: Checkpoint) -> Encoder:
    hidden, inner, positions = saved["dim"], saved["hidden_dim"], saved["max_position_embeddings"]
    norm = partial(saved.norm, size=hidden, eps=1e-12)
    square = partial(saved.dense, inputs=hidden, outputs=hidden)
    layers = [
        Layer(
            qkv=Linear(*(square(f"{layer}.attention.{part}_lin") for part in "qkv")),
            attention=Attention(saved["n_heads"]),
            attention_output=Linear(square(f"{layer}.attention.out_lin")),
            attention_norm=norm(f"{layer}.sa_layer_norm"),
            up=Linear(saved.dense(f"{layer}.ffn.lin1", hidden, inner)),
            activation=activation(saved["activation"]),
            down=Linear(saved.dense(f"{layer}.ffn.lin2", inner, hidden)),
            feed_forward_norm=norm(f"{layer}.output_layer_norm"),
            norm_first=False,
        )
        for layer in _numbered("distilbert.transformer.layer", saved["n_layers"])
    ]
    return Encoder(
        words=saved.embedding("distilbert.embeddings.word_embeddings", saved["vocab_size"], hidden),
        positions=saved.embedding("distilbert.embeddings.position_embeddings", positions, hidden),
        max_positions=positions,
        before_layers=norm("distilbert.embeddings.LayerNorm"),
        layers=nn.ModuleList(layers),
        head=nn.Sequential(square("pre_classifier"), nn.ReLU(), saved.classifier("classifier", hidden)),
    )


def deberta_v2(saved: Checkpoint) -> Encoder:
    """DeBERTa-v3 too."""
    hidden, positions, types = (
        saved["hidden_size"],
        saved["max_position_embeddings"],
        saved["type_vocab_size"],
    )
    size = saved.config.get("embedding_size", hidden)
    norm = partial(saved.norm, size=hidden, eps=saved["layer_norm_eps"])
    relative, buckets = _relative_positions(saved)
    layers = []
    for layer in _numbered("deberta.encoder.layer", saved["num_hidden_layers"]):
        own = f"{layer}.attention.self"
        qkv = Linear(*(saved.dense(f"{own}.{part}_proj", hidden, hidden) for part in _QKV))
        layers.append(_bert_layer(saved, layer, qkv, _disentangled(saved, own, relative, buckets)))
    encoder = Encoder(
        words=saved.embedding("deberta.embeddings.word_embeddings", saved["vocab_size"], size),
        max_positions=positions,
        before_layers=norm("deberta.embeddings.LayerNorm"),
        layers=nn.ModuleList(layers),
        head=nn.Sequential(
            saved.dense("pooler.dense", hidden, hidden),
            activation(saved["pooler_hidden_act"]),
            saved.classifier("classifier", hidden),
        ),
    )
    if saved["position_biased_input"]:
        encoder.positions = saved.embedding("deberta.embeddings.position_embeddings", positions, size)
    if types > 0:
        encoder.types = saved.embedding("deberta.embeddings.token_type_embeddings", types, size)
    if size != hidden:
        projection = saved.dense("deberta.embeddings.embed_proj", size, hidden, bias=False)
        encoder.before_layers = nn.Sequential(projection, encoder.before_layers)
    if (width := saved.config.get("conv_kernel_size", 0)) > 0:
        groups, name = saved.config.get("conv_groups", 1), "deberta.encoder.conv"
        conv = nn.Conv1d(hidden, hidden, width, padding=(width - 1) // 2, groups=groups)
        for kind, weight in conv.named_parameters():
            weight.data = saved.tensor(f"{name}.conv.{kind}", *weight.shape)
        after = activation(saved.config.get("conv_act", "tanh"))
        encoder.convolution = Convolution(conv=conv, activation=after, norm=norm(f"{name}.LayerNorm"))
    return encoder


def modernbert(saved: Checkpoint) -> Encoder:
    """mmBERT too."""
    hidden, inner = saved["hidden_size"], int(saved["intermediate_size"])
    norm = partial(saved.norm, size=hidden, eps=saved["norm_eps"], bias=saved["norm_bias"])
    layers = []
    for depth, layer in enumerate(_numbered("model.layers", saved["num_hidden_layers"])):
        qkv = saved.dense(f"{layer}.attn.Wqkv", hidden, 3 * hidden, bias=saved["attention_bias"])
        layers.append(
            Layer(
                qkv=Linear(qkv),
                attention=Attention(saved["num_attention_heads"], _rotary(saved, depth)),
                attention_output=Linear(
                    saved.dense(f"{layer}.attn.Wo", hidden, hidden, bias=saved["attention_bias"])
                ),
                attention_norm=norm(f"{layer}.attn_norm") if depth else nn.Identity(),
                up=Linear(saved.dense(f"{layer}.mlp.Wi", hidden, 2 * inner, bias=saved["mlp_bias"])),
                activation=_Gated(activation(saved["hidden_activation"])),
                down=Linear(saved.dense(f"{layer}.mlp.Wo", inner, hidden, bias=saved["mlp_bias"])),
                feed_forward_norm=norm(f"{layer}.mlp_norm"),
                norm_first=True,
            )
        )
    return Encoder(
        words=saved.embedding("model.embeddings.tok_embeddings", saved["vocab_size"], hidden),
        max_positions=saved["max_position_embeddings"],
        before_layers=norm("model.embeddings.norm"),
        layers=nn.ModuleList(layers),
        after_layers=norm("model.final_norm"),
        head=nn.Sequential(
            saved.dense("head.dense", hidden, hidden, bias=saved["classifier_bias"]),
            activation(saved["classifier_activation"]),
            norm("head.norm"),
            saved.classifier("classifier", hidden),
        ),
        mean_pooling=saved["classifier_pooling"] == "mean",
    )


# By the `model_type` in config.json.
FAMILIES: dict[str, Callable[[Checkpoint], Encoder]] = {
    "bert": bert,
    "camembert": roberta,
    "deberta-v2": deberta_v2,
    "distilbert": distilbert,
    "electra": electra,
    "modernbert": modernbert,
    "roberta": roberta,
    "xlm-roberta": roberta,
}
LIKE_BERT = (bert, electra, roberta)


def _like_bert(saved: Checkpoint, body: str, head: nn.Module, *, embedding_size: int = 0) -> Encoder:
    hidden, positions = saved["hidden_size"], saved["max_position_embeddings"]
    size = embedding_size or hidden
    layers = []
    for layer in _numbered(f"{body}.encoder.layer", saved["num_hidden_layers"]):
        own = f"{layer}.attention.self"
        qkv = Linear(*(saved.dense(f"{own}.{part}", hidden, hidden) for part in _QKV))
        layers.append(_bert_layer(saved, layer, qkv))
    return Encoder(
        words=saved.embedding(f"{body}.embeddings.word_embeddings", saved["vocab_size"], size),
        positions=saved.embedding(f"{body}.embeddings.position_embeddings", positions, size),
        max_positions=positions,
        types=saved.embedding(f"{body}.embeddings.token_type_embeddings", saved["type_vocab_size"], size),
        before_layers=saved.norm(f"{body}.embeddings.LayerNorm", size, eps=saved["layer_norm_eps"]),
        layers=nn.ModuleList(layers),
        head=head,
    )


def _bert_layer(saved: Checkpoint, layer: str, qkv: Linear, scorer: Disentangled | None = None) -> Layer:
    hidden, inner = saved["hidden_size"], saved["intermediate_size"]
    norm = partial(saved.norm, size=hidden, eps=saved["layer_norm_eps"])
    return Layer(
        qkv=qkv,
        attention=Attention(saved["num_attention_heads"], scorer),
        attention_output=Linear(saved.dense(f"{layer}.attention.output.dense", hidden, hidden)),
        attention_norm=norm(f"{layer}.attention.output.LayerNorm"),
        up=Linear(saved.dense(f"{layer}.intermediate.dense", hidden, inner)),
        activation=activation(saved["hidden_act"]),
        down=Linear(saved.dense(f"{layer}.output.dense", inner, hidden)),
        feed_forward_norm=norm(f"{layer}.output.LayerNorm"),
        norm_first=False,
    )


def _two_layer_head(saved: Checkpoint, between: nn.Module) -> nn.Module:
    hidden = saved["hidden_size"]
    first, last = (
        saved.dense("classifier.dense", hidden, hidden),
        saved.classifier("classifier.out_proj", hidden),
    )
    return nn.Sequential(first, between, last)


def _numbered(name: str, count: int) -> list[str]:
    return [f"{name}.{number}" for number in range(count)]


def _relative_positions(saved: Checkpoint) -> tuple[Tensor | None, Tensor]:
    """DeBERTa's embeddings of distances, if it has any, and the row of them that each distance takes."""
    hidden, positions = saved["hidden_size"], saved["max_position_embeddings"]
    norm: nn.Module = nn.Identity()
    if "layer_norm" in _choices(saved.config.get("norm_rel_ebd")):
        norm = saved.norm("deberta.encoder.LayerNorm", hidden, eps=saved["layer_norm_eps"])
    distance = torch.arange(-positions, positions + 1)
    if not saved["relative_attention"]:
        return None, distance
    farthest = saved["max_relative_positions"] if saved["max_relative_positions"] > 0 else positions
    buckets = saved.config.get("position_buckets", -1)
    if (exact := buckets // 2) > 0:
        # Near distances have a bucket each; far ones share buckets on a logarithmic scale.
        ratio = torch.log(distance.abs() / exact) / math.log((farthest - 1) / exact)
        far = distance.sign() * (torch.ceil(ratio * (exact - 1)) + exact)
        distance = torch.where(distance.abs() <= exact, distance, far).long()
    each_way = buckets if buckets > 0 else farthest
    table = saved.tensor("deberta.encoder.rel_embeddings.weight", 2 * each_way, hidden)
    return norm(table), (distance + each_way).clamp(0, 2 * each_way - 1)


def _disentangled(saved: Checkpoint, own: str, relative: Tensor | None, buckets: Tensor) -> Disentangled:
    """The embeddings of distances are frozen, so their keys and queries are projected once, here."""
    hidden, terms = saved["hidden_size"], _choices(saved["pos_att_type"])
    prefix = f"{own}." if saved.config.get("share_att_key") else f"{own}.pos_"

    def project(term: str, name: str) -> Tensor | None:
        if relative is None or term not in terms:
            return None
        projected: Tensor = saved.dense(prefix + name, hidden, hidden)(relative)
        return torch.unflatten(projected, 1, (saved["num_attention_heads"], -1)).transpose(0, 1).contiguous()

    return Disentangled(
        buckets=buckets,
        keys=project("c2p", "key_proj"),
        queries=project("p2c", "query_proj"),
        terms=1 + sum(term in terms for term in ("c2p", "p2c")),
    )


def _choices(setting: str | list[str] | None) -> list[str]:
    """DeBERTa's configs write a list either as one, or as "p2c|c2p"."""
    return (
        [each.strip() for each in setting.lower().split("|")] if isinstance(setting, str) else setting or []
    )


def _rotary(saved: Checkpoint, depth: int) -> Rotary:
    config = saved.config
    if kinds := config.get("layer_types"):
        local = kinds[depth] == "sliding_attention"
    else:
        local = depth % saved["global_attn_every_n_layers"] != 0
    if config.get("rope_parameters"):
        rope = config["rope_parameters"]["sliding_attention" if local else "full_attention"]
        theta = rope["rope_theta"]
    else:  # saved by transformers 4
        rope = config.get("rope_scaling") or {}
        theta = (local and saved["local_rope_theta"]) or saved["global_rope_theta"]
    if (kind := rope.get("rope_type", rope.get("type", "default"))) != "default":
        raise ModelError(f"This ModernBERT scales its rotary positions ({kind}), which plugat does not run.")
    head_size = saved["hidden_size"] // saved["num_attention_heads"]
    return Rotary(head_size=head_size, theta=theta, reach=saved["local_attention"] // 2 if local else None)


class _Gated(nn.Module):
    def __init__(self, activation: nn.Module) -> None:
        super().__init__()
        self.activation = activation

    def forward(self, x: Tensor) -> Tensor:
        value, gate = x.chunk(2, dim=-1)
        gated: Tensor = self.activation(value) * gate
        return gated
