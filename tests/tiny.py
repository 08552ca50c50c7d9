"""Tiny real models and toy reviews, built on the spot."""

import dataclasses
import hashlib
import random

import numpy as np
import tokenizers
import torch
import transformers

from plugat import Classifier, Plugin
from plugat.encoder.backend import EncoderBackend
from plugat.guard import Guard
from plugat.manifest import Manifest, ReviewSettings
from plugat.parts.early_exit import EarlyExit, ExitHead
from plugat.parts.module import Module
from plugat.pretrained.files import ModelFiles
from plugat.pretrained.model import _read_encoder
from plugat.review.filter_rule import FilterReview
from plugat.review.rule import ReviewRule
from plugat.review.words import Clues
from plugat.spans.rule import SpanRule
from plugat.spans.scorer import SpanScorer

GOOD = ["great", "wonderful", "excellent", "lovely", "superb", "charming"]
BAD = ["terrible", "awful", "boring", "dreadful", "horrible", "dull"]
THINGS = ["film", "movie", "story", "acting", "music", "ending"]
FRAMES = ["the {} was {}", "this {} is really {} today", "we thought the {} was {} .", "what a {} , so {}"]
# In the vocabulary but in no review, so that an attack can use them and training can learn them.
SYNONYMS = {
    **{word: ["splendid", "marvelous"] for word in GOOD},
    **{word: ["lousy", "dismal"] for word in BAD},
}

SHAPE = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 64}
FAMILIES = {
    "bert": SHAPE,
    "distilbert": {"dim": 32, "n_layers": 2, "n_heads": 4, "hidden_dim": 64},
    "roberta": SHAPE,
    "xlm-roberta": SHAPE,
    "camembert": SHAPE,
    "electra": SHAPE | {"embedding_size": 16},
    "deberta-v2": SHAPE
    | {
        "pooler_hidden_size": 32,
        "relative_attention": True,
        "position_biased_input": False,
        "position_buckets": 16,
        "pos_att_type": ["p2c", "c2p"],
        "share_att_key": True,
        "norm_rel_ebd": "layer_norm",
    },
    "modernbert": SHAPE
    | {"num_hidden_layers": 3, "local_attention": 8, "global_attn_every_n_layers": 2}
    | {"cls_token_id": 2, "sep_token_id": 3, "bos_token_id": 2, "eos_token_id": 3},
}
# These run in transformers.
DECODERS = {name: SHAPE | {"num_key_value_heads": 2, "head_dim": 8} for name in ("llama", "gemma")}


def review_rows(n, seed=0):
    rng = random.Random(seed)
    return [
        {
            "text": rng.choice(FRAMES).format(rng.choice(THINGS), rng.choice(GOOD if row % 2 else BAD)),
            "label": "POSITIVE" if row % 2 else "NEGATIVE",
        }
        for row in range(n)
    ]


def build_tokenizer(*, types=True, lowercase=True):
    letters = "abcdefghijklmnopqrstuvwxyz0123456789"
    words = [*GOOD, *BAD, *THINGS, *" ".join(FRAMES).split(), *(w for ws in SYNONYMS.values() for w in ws)]
    tokens = [
        "[PAD]",
        "[UNK]",
        "[CLS]",
        "[SEP]",
        "[MASK]",
        *words,
        *letters,
        *(f"##{c}" for c in letters),
        "!",
    ]
    vocabulary = {token: index for index, token in enumerate(dict.fromkeys(tokens))}
    backend = tokenizers.Tokenizer(tokenizers.models.WordPiece(vocabulary, unk_token="[UNK]"))
    backend.normalizer = tokenizers.normalizers.BertNormalizer(lowercase=lowercase)
    backend.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
    backend.decoder = tokenizers.decoders.WordPiece()
    backend.post_processor = tokenizers.processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend,
        model_input_names=["input_ids", *(["token_type_ids"] if types else []), "attention_mask"],
        **{f"{name}_token": f"[{name.upper()}]" for name in ("pad", "unk", "cls", "sep", "mask")},
    )


def build_model(
    folder, *, family="bert", labels=("NEGATIVE", "POSITIVE"), problem_type=None, seed=0, fit=False, **config
):
    """Save a classifier with a 64-token window. With `fit`, it learns the toy reviews; else it is random.

    Fitted, output 0 means a bad review and the last output a good one.
    """
    tokenizer = build_tokenizer(types=family in ("bert", "electra", "deberta-v2"))
    counts_from_padding = family in ("roberta", "xlm-roberta", "camembert")
    settings = (
        (FAMILIES | DECODERS)[family]
        | {"max_position_embeddings": 65 if counts_from_padding else 64}
        | config
    )
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        model = transformers.AutoModelForSequenceClassification.from_config(
            transformers.AutoConfig.for_model(
                family,
                vocab_size=len(tokenizer),
                pad_token_id=0,
                id2label=dict(enumerate(labels)),
                label2id={label: index for index, label in enumerate(labels)},
                problem_type=problem_type,
                **settings,
            )
        )
        if fit:
            _fit(model, tokenizer)
        else:
            # As initialised, every text gets nearly the same logits, and a wrong encoder would match them.
            for weight in model.parameters():
                weight.data += 0.15 * torch.randn_like(weight)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def _fit(model, tokenizer):
    optimiser = torch.optim.AdamW(model.parameters(), lr=3e-3)
    for step in range(120):
        rows = review_rows(16, seed=1000 + step)
        logits = model(**tokenizer([row["text"] for row in rows], padding=True, return_tensors="pt")).logits
        good = torch.tensor([row["label"] == "POSITIVE" for row in rows], dtype=torch.float32)
        targets = torch.zeros_like(logits)
        targets[:, 0] = 1 - good
        targets[:, -1] = good
        torch.nn.functional.binary_cross_entropy_with_logits(logits, targets).backward()
        optimiser.step()
        optimiser.zero_grad()


def fingerprint_through_transformers(folder, model):
    """As the first release worked it out, which is what stored plugins hold."""
    network = transformers.AutoModelForSequenceClassification.from_pretrained(folder, dtype=torch.float32)
    digest = hashlib.sha256(model.base.tokenizer.encode())
    for name, weight in sorted(network.named_parameters()):
        digest.update(name.encode() + weight.detach().numpy().tobytes())
    return digest.hexdigest()


def random_plugin(model, *, seed=0, tokens=2, prefixes=3, rank=2, guard=True):
    """A plugin whose module is noise, so that each seed gives its own logits."""
    generator, base = torch.Generator().manual_seed(seed), model.base
    module = Module(
        torch.randn(tokens, base.embedding_size, generator=generator),
        torch.randn(base.layers, prefixes, 2, base.hidden_size, generator=generator),
        0.1 * torch.randn(base.layers, 2, rank, base.hidden_size, generator=generator) if rank else None,
    )
    return Plugin(Manifest(base, model.labels), guard=Guard.build() if guard else None, module=module)


def with_review_rule(plugin, model, **settings):
    """The plugin with a rule that is set by hand.

    The first label is that of a bad review, and the last of a good one.
    """
    words = (*GOOD, *BAD, *THINGS, "the", "was")
    leans = np.zeros((len(words), len(model.labels)), np.float32)
    leans[: len(GOOD), [0, -1]] = -1, 1
    leans[len(GOOD) : len(GOOD) + len(BAD), [0, -1]] = 1, -1
    weights = Clues(unknown=2.0, repaired=1.0, near_spelling=0.3)
    settings = {
        "bar": 0.5,
        "tamper_weight": 0.1,
        "odd_from": 0,
        "usual_tamper": 0,
        "reread_from": 0.5,
    } | settings
    rule = ReviewRule(
        ReviewSettings(rate=0.05, **settings),
        np.array([weights.row(-1)], np.float32),
        words,
        np.full(len(words), 0.03, np.float32),
        leans,
    )
    return dataclasses.replace(plugin, review=rule)


def reviewing_plugin(model, **settings):
    return with_review_rule(
        Plugin(Manifest(model.base, model.labels), guard=Guard.build()), model, **settings
    )


def first_windows(model, texts, plugins=None):
    """One window for each text, under its own plugin."""
    plugins = plugins or [None] * len(texts)
    return [model.first_windows([t], plugin=p)[0].windows[0] for t, p in zip(texts, plugins, strict=True)]


def window_logits(model, windows):
    return np.stack([each.logits for each in model.backend.score(windows)])


def in_float16(folder, device):
    """`Classifier.load` keeps float16 for CUDA."""
    files = ModelFiles(str(folder), None)
    _, encoder = _read_encoder(files, files.read_json("config.json"))
    facts = Classifier.load(folder, device="cpu").backend.facts
    return Classifier(EncoderBackend(encoder, facts, device=torch.device(device), precision="float16"))


def with_span_rule(plugin, model, words=BAD, *, evidence=8.0, bar=1.0):
    """With a span rule set by hand: each word is evidence, and a pair that ends in one adds some."""
    vectors, count = model.backend.reader(None).vectors.of(list(words)), len(words)
    directions = vectors / (vectors**2).sum(axis=1, keepdims=True)
    projection = np.vstack([40 * directions.T, np.full(count, -36)]).astype(
        np.float32
    )  # 1 for its word, else -1
    hidden, output = np.zeros((3 * count + 1, 3, count), np.float32), np.zeros((count + 1, 3), np.float32)
    hidden[:count, 0] = hidden[count : 2 * count, 1] = np.eye(count)
    output[:count, 0], output[:count, 1], output[-1] = evidence + 9, 11, -9
    rule = SpanRule(
        SpanScorer(projection, hidden, output), np.full(len(model.labels), 0.25, np.float32), 3.0, bar
    )
    return dataclasses.replace(plugin, spans=rule)


def filter_plugin(model, words=BAD):
    """A filter whose harmful label is the first, that of a bad review. It has a guard, spans and review."""
    review = FilterReview(ReviewSettings(rate=0.005, bar=0.0), tuple(words), real_word_bar=0.0)
    manifest = Manifest(model.base, model.labels, watch=model.labels[:1])
    return with_span_rule(Plugin(manifest, guard=Guard.build(), review=review), model, words)


def with_early_exit(plugin, model, *, layers=1, bar=0.0, texts=()):
    """With an exit whose head is noise. It stops about half of any `texts`, and gives them the last label."""
    generator = torch.Generator().manual_seed(0)
    shapes = (model.base.hidden_size + 1, 4), (5,)
    head = ExitHead(*(torch.randn(shape, generator=generator) for shape in shapes))
    if texts:
        windows = first_windows(model, texts, [plugin] * len(texts))
        states = model.encoder.begin(windows, model.embed(windows), layers=layers)
        alarms = head.alarms([own[: len(window)] for own, window in zip(states, windows, strict=True)])
        bar = alarms.median().item() + 1e-3
    early_exit = EarlyExit(layers, head, bar, 0.1, np.array([-3, 3], np.float32))
    return dataclasses.replace(plugin, early_exit=early_exit)
