"""The peers. This file runs in their environment, and imports nothing of plugat.

peers.py export MODEL FOLDER      writes the ONNX models, in float32 and int8
peers.py answer PEER MODEL FOLDER answers each line {"texts", "batch"} with a line {"seconds", "labels"}

Threads are OMP_NUM_THREADS. Every peer gets its texts already sorted by tokens, and is not timed for it.
"""

import json
import os
import sys
import time
from collections.abc import Callable

import numpy as np

Classify = Callable[[list[str], int], list[int]]  # (texts, batch size) → labels

TENANTS = 64
MAX_TOKENS = 512


def export(model: str, folder: str) -> None:
    import onnx
    import torch
    import transformers
    from onnxruntime.quantization import QuantType, quantize_dynamic
    from onnxruntime.transformers.optimizer import optimize_model

    network = transformers.AutoModelForSequenceClassification.from_pretrained(
        model, attn_implementation="eager"
    ).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    sample = tokenizer(["a text", "and a longer one"], padding=True, return_tensors="pt")
    names, plain = ["input_ids", "attention_mask"], f"{folder}/plain.onnx"
    torch.onnx.export(
        network,
        tuple(sample[name] for name in names),
        plain,
        input_names=names,
        output_names=["logits"],
        dynamic_axes={name: {0: "texts", 1: "tokens"} for name in names} | {"logits": {0: "texts"}},
        opset_version=17,
        dynamo=False,
    )
    config = network.config
    optimised = optimize_model(plain, "bert", config.num_attention_heads, config.hidden_size)
    fused = optimised.get_fused_operator_statistics()
    if fused["Attention"] != config.num_hidden_layers:
        sys.exit(f"The optimiser did not fuse attention, so ONNX Runtime would not be at its best: {fused}")
    optimised.save_model_to_file(f"{folder}/float32.onnx")
    tokenizer.backend_tokenizer.save(f"{folder}/tokenizer.json")
    quantize_dynamic(
        f"{folder}/float32.onnx",
        f"{folder}/int8.onnx",
        weight_type=QuantType.QInt8,
        per_channel=True,
        reduce_range=not torch.cpu._is_vnni_supported(),
        extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
    )


def onnx_runtime(folder: str, precision: str) -> Classify:
    import onnxruntime
    import tokenizers

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(os.environ["OMP_NUM_THREADS"])
    session = onnxruntime.InferenceSession(f"{folder}/{precision}.onnx", options, ["CPUExecutionProvider"])
    types = {each.name: each.type.removeprefix("tensor(").removesuffix(")") for each in session.get_inputs()}
    tokenizer = tokenizers.Tokenizer.from_file(f"{folder}/tokenizer.json")
    tokenizer.enable_truncation(MAX_TOKENS)
    tokenizer.no_padding()

    def classify(texts: list[str], batch: int) -> list[int]:
        tokens = [each.ids for each in tokenizer.encode_batch_fast(texts)]
        order = np.argsort([len(each) for each in tokens])  # for a server, whose batches come unsorted
        labels = np.empty(len(texts), int)
        for start in range(0, len(texts), batch):
            rows = order[start : start + batch]
            lengths = np.array([len(tokens[row]) for row in rows])
            mask = np.arange(lengths.max()) < lengths[:, None]
            ids = np.zeros(mask.shape, int)
            ids[mask] = np.concatenate([tokens[row] for row in rows])
            inputs = {"input_ids": ids, "attention_mask": mask}
            [logits] = session.run(None, {name: inputs[name].astype(kind) for name, kind in types.items()})
            labels[rows] = logits.argmax(axis=1)
        return labels.tolist()

    return classify


def pipeline(model: str, precision: str) -> Classify:
    import transformers

    pipe = transformers.pipeline("text-classification", model, dtype=precision, device="cpu")
    number = {label: index for index, label in pipe.model.config.id2label.items()}
    return lambda texts, batch: [
        number[answer["label"]] for answer in pipe(texts, batch_size=batch, truncation=True)
    ]


def lora(model: str, tenants: int) -> Classify:
    """A rank-8 adapter on Q and V for each tenant, mixed in each batch through `adapter_names`."""
    import peft
    import torch
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    network = transformers.AutoModelForSequenceClassification.from_pretrained(model)
    config = peft.LoraConfig(r=8, target_modules=["q_lin", "v_lin", "query", "value"])
    network = peft.get_peft_model(network, config, adapter_name="t0")
    for tenant in range(1, tenants):
        network.add_adapter(f"t{tenant}", config)
    network.eval()

    @torch.inference_mode()
    def classify(texts: list[str], batch: int) -> list[int]:
        labels = []
        for start in range(0, len(texts), batch):
            part = texts[start : start + batch]
            inputs = tokenizer(
                part, padding=True, truncation=True, return_token_type_ids=False, return_tensors="pt"
            )
            names = [f"t{(start + row) % tenants}" for row in range(len(part))]
            mixed = {"adapter_names": names} if tenants > 1 else {}
            labels += network(**inputs, **mixed).logits.argmax(dim=1).tolist()
        return labels

    return classify


def answer(peer: str, model: str, folder: str) -> None:
    replies, sys.stdout = sys.stdout, sys.stderr  # whatever the libraries print is not a reply
    classify = {
        "pipeline, float32": lambda: pipeline(model, "float32"),
        "pipeline, bfloat16": lambda: pipeline(model, "bfloat16"),
        "ONNX Runtime, float32": lambda: onnx_runtime(folder, "float32"),
        "ONNX Runtime, int8": lambda: onnx_runtime(folder, "int8"),
        "PEFT, 1 adapter": lambda: lora(model, 1),
        "PEFT, 64 adapters": lambda: lora(model, TENANTS),
    }[peer]()
    for line in sys.stdin:
        request = json.loads(line)
        started = time.perf_counter(), time.process_time()
        labels = classify(request["texts"], request["batch"])
        seconds = {"wall": time.perf_counter() - started[0], "cpu": time.process_time() - started[1]}
        print(json.dumps({"seconds": seconds, "labels": labels}), file=replies, flush=True)


if __name__ == "__main__":
    {"export": export, "answer": answer}[sys.argv[1]](*sys.argv[2:])
