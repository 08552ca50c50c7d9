"""plugat beside `transformers` in half precision, on a randomly initialised BERT-base: nothing is downloaded.

python -m benchmarks.speed.gpu
"""

import argparse
import functools
import random
import tempfile
from typing import Any

import tokenizers
import torch
import transformers

from benchmarks.speed.race import Race, timed
from benchmarks.speed.results import HEADER, line
from plugat import Classifier

WORDS = [f"w{number}" for number in range(30_000)]
LENGTHS = {"short": (5, 45), "long": (100, 510)}  # words, each of one token
BATCHES = (16, 64, 256)  # that `transformers` tries


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", default="cuda", help="cpu runs it in bfloat16, to see that it runs")
    parser.add_argument("--layers", type=int, default=12)
    parser.add_argument("--texts", type=int, default=4096, help="at full load")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    device = arguments.device
    precision = "bfloat16" if device == "cpu" else "float16"

    torch.manual_seed(0)
    config = transformers.BertConfig(num_hidden_layers=arguments.layers)
    network, tokenizer = transformers.BertForSequenceClassification(config).eval(), _tokenizer()
    with tempfile.TemporaryDirectory() as folder:
        network.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        model = Classifier.load(folder, device=device, precision=precision)
    network.to(device, getattr(torch, precision))

    @torch.inference_mode()
    def theirs(texts: list[str], batch: int) -> torch.Tensor:
        parts = (texts[start : start + batch] for start in range(0, len(texts), batch))
        inputs = (tokenizer(part, padding=True, return_tensors="pt").to(device) for part in parts)
        return torch.cat([network(**each).logits for each in inputs]).float().cpu()

    name = "a CPU" if device == "cpu" else torch.cuda.get_device_name(device)
    print(f"BERT with {arguments.layers} layers, in {precision} on {name}, torch {torch.__version__}.\n")
    print(HEADER)
    rng = random.Random(0)
    for kind, span in LENGTHS.items():
        lengths = sorted(rng.randint(*span) for _ in range(arguments.texts))
        texts = [" ".join(rng.choices(WORDS, k=length)) for length in lengths]
        few = texts[:: max(len(texts) // 128, 1)]
        torch.testing.assert_close(torch.from_numpy(model.logits(few)), theirs(few, 16), atol=0.05, rtol=0)
        singly = {
            "plugat": lambda part: [model.logits([text]) for text in part],
            "transformers": lambda part: [theirs([text], 1) for text in part],
        }
        loaded = {"plugat": model.logits} | {
            f"transformers, batches of {batch}": functools.partial(theirs, batch=batch) for batch in BATCHES
        }
        for title, sample, functions in (("Batch 1", few, singly), ("Full load", texts, loaded)):
            contenders, race = {name: timed(function) for name, function in functions.items()}, Race()
            Race().run(contenders, [sample])  # to warm up
            race.run(contenders, [sample] * arguments.rounds)
            print(line(race.versus(f"{title}: {kind}", ["plugat"], list(contenders)[1:])), flush=True)


def _tokenizer() -> Any:
    vocabulary = {word: index for index, word in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", *WORDS])}
    backend = tokenizers.Tokenizer(tokenizers.models.WordPiece(vocabulary, unk_token="[UNK]"))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
    backend.post_processor = tokenizers.processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, pad_token="[PAD]", unk_token="[UNK]"
    )


if __name__ == "__main__":
    main()
