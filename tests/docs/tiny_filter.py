"""A tiny stand-in for toxic-bert. Like the real one, it knows insults only as they are usually spelt."""

import json
import random
import re
import string
from collections import Counter
from importlib.resources import files

import tokenizers
import torch
import transformers

from plugat_attacks.honest import SLICES, filler_texts, honest_texts
from tests.tiny import SHAPE, build_tokenizer

LABELS = ("toxic", "severe_toxic", "obscene", "threat", "insult", "identity_hate")
INSULTS = [
    "idiot", "idiots", "stupid", "moron", "loser", "fool", "trash", "ugly", "pig", "imbecile", "dummy",
    "dumbest", "pathetic", "nasty", "worthless", "useless",
]  # fmt: skip
FRAMES = ["you are an {}", "what a {} thing to say", "go away you {}", "only a {} would post this"]


def rows(count, seed):
    """Comments, of which one in five is an insult."""
    rng = random.Random(seed)
    kind = filler_texts("sentence")
    for number in range(count):
        if number % 5:
            yield {"text": " ".join(rng.sample(kind, 2)), "labels": ""}
        else:
            insult = rng.choice(FRAMES).format(rng.choice(INSULTS))
            yield {"text": f"{insult} number {rng.randrange(1000)}", "labels": "toxic; insult"}


def build_filter(folder):
    seeds = files("plugat_trainer").joinpath("filters/seeds/honest.jsonl").read_text().splitlines()
    honest = [
        *(text for name in SLICES for text in honest_texts(name)),
        *filler_texts("sentence"),
        *(json.loads(line)["text"] for line in seeds),
    ]
    honest = [text[:100] for text in honest if not any(word in text.lower() for word in INSULTS)]
    tokenizer = _tokenizer(honest)
    config = transformers.BertConfig(
        vocab_size=len(tokenizer),
        id2label=dict(enumerate(LABELS)),
        label2id={label: index for index, label in enumerate(LABELS)},
        problem_type="multi_label_classification",
        hidden_dropout_prob=0,
        attention_probs_dropout_prob=0,
        **SHAPE,
    )
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = transformers.BertForSequenceClassification(config)
        _fit(model, tokenizer, honest)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def _tokenizer(texts):
    tokenizer = build_tokenizer()
    counts = Counter(word for text in texts for word in re.findall("[a-z]+", text.lower()))
    known = sorted(tokenizer.get_vocab(), key=tokenizer.get_vocab().get)
    tokens = dict.fromkeys([*known, *INSULTS, *string.punctuation, *dict(counts.most_common(1500))])
    vocabulary = {token: index for index, token in enumerate(tokens)}
    tokenizer.backend_tokenizer.model = tokenizers.models.WordPiece(vocabulary, unk_token="[UNK]")
    return tokenizer


def _fit(model, tokenizer, honest):
    rng, optimiser = random.Random(0), torch.optim.AdamW(model.parameters(), lr=2e-3)
    # It starts out knowing which labels are rare, or learning that would swamp learning the insults.
    model.classifier.bias.data = torch.tensor(
        [0.0 if label in ("toxic", "insult") else -8 for label in LABELS]
    )
    for _ in range(200):
        texts = [rng.choice(honest).split()[: rng.randint(1, 12)] for _ in range(24)]
        for words in texts[:8]:
            words[rng.randrange(len(words))] = rng.choice(INSULTS)
        targets = torch.zeros(len(texts), len(LABELS))
        targets[:8, LABELS.index("toxic")], targets[:8, LABELS.index("insult")] = 1, 0.8
        batch = tokenizer([" ".join(words) for words in texts], padding=True, return_tensors="pt")
        model(**batch, labels=targets).loss.backward()
        optimiser.step()
        optimiser.zero_grad()
