"""Fine-tune a small encoder into a classifier, to have a model to defend.

python benchmarks/finetune.py DATA/sms_spam/train.jsonl spam-model
"""

import argparse
import json
import random
from pathlib import Path

import torch
import transformers

BATCH = 32


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="JSON Lines with text, label and perhaps text_pair")
    parser.add_argument("out", type=Path)
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--learning-rate", type=float, default=1e-4)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    transformers.set_seed(arguments.seed)

    rows = [json.loads(line) for line in arguments.data.read_text(encoding="utf-8").splitlines()]
    labels = sorted({row["label"] for row in rows})
    tokenizer = transformers.AutoTokenizer.from_pretrained(arguments.model)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        arguments.model,
        id2label=dict(enumerate(labels)),
        label2id={label: i for i, label in enumerate(labels)},
    ).train()

    batches = []
    for _ in range(arguments.epochs):
        # Roughly by length, to save padding, but not so exactly that a batch is all of one class.
        rows.sort(key=lambda row: len(row["text"]) * random.uniform(0.6, 1.4))
        epoch = [rows[start : start + BATCH] for start in range(0, len(rows), BATCH)]
        batches += random.sample(epoch, len(epoch))
    optimiser = torch.optim.AdamW(model.parameters(), lr=arguments.learning_rate, fused=True)
    schedule = transformers.get_linear_schedule_with_warmup(optimiser, len(batches) // 10, len(batches))
    for batch in batches:
        pairs = [row["text_pair"] for row in batch] if "text_pair" in batch[0] else None
        inputs = tokenizer(
            [row["text"] for row in batch], pairs, padding=True, truncation=True, return_tensors="pt"
        )
        model(**inputs, labels=torch.tensor([labels.index(row["label"]) for row in batch])).loss.backward()
        optimiser.step()
        schedule.step()
        optimiser.zero_grad()
    model.save_pretrained(arguments.out)
    tokenizer.save_pretrained(arguments.out)


if __name__ == "__main__":
    main()
