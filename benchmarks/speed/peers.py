"""The peers. This file runs in their environment, and imports nothing of plugat.

peers.py export MODEL FOLDER      writes the ONNX models, in float32 and int8
peers.py openvino MODEL FOLDER    then writes the OpenVINO model, calibrated on FOLDER/calibration.json
peers.py answer PEER MODEL FOLDER answers each line {"texts", "batch"} with a line {"seconds", "labels"}

Threads are OMP_NUM_THREADS. Every peer gets its texts already sorted by tokens, and is not timed for it.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

Classify = Callable[[list[str], int], list[int]]  # (texts, batch size) → labels

TENANTS = 64
MAX_TOKENS = 512
MULTI_LABEL = "multi_label_classification"

os.environ |= {"OPENVINO_TELEMETRY_OPTOUT": "1", "NNCF_CI": "1"}  # or both report their use to Intel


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
    config.save_pretrained(folder)
    quantize_dynamic(
        f"{folder}/float32.onnx",
        f"{folder}/int8.onnx",
        weight_type=QuantType.QInt8,
        per_channel=True,
        reduce_range=not torch.cpu._is_vnni_supported(),
        extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
    )


def export_openvino(model: str, folder: str) -> None:
    """Static int8 through NNCF's settings for transformers, which include SmoothQuant."""
    import nncf
    import openvino
    import torch
    import transformers

    network = transformers.AutoModelForSequenceClassification.from_pretrained(
        model, attn_implementation="sdpa"
    ).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    options = {"return_token_type_ids": False, "truncation": True, "padding": True}
    sample = dict(tokenizer(["a text", "and a longer one"], return_tensors="pt", **options))
    with torch.no_grad():
        converted = openvino.convert_model(network, example_input=sample)
    texts = json.loads(Path(folder, "calibration.json").read_bytes())
    dataset = nncf.Dataset([dict(tokenizer([text], return_tensors="np", **options)) for text in texts])
    quantised = nncf.quantize(
        converted, dataset, model_type=nncf.ModelType.TRANSFORMER, subset_size=len(texts)
    )
    openvino.save_model(quantised, f"{folder}/openvino.xml", compress_to_fp16=False)


def onnx_runtime(folder: str, precision: str) -> Classify:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(os.environ["OMP_NUM_THREADS"])
    session = onnxruntime.InferenceSession(f"{folder}/{precision}.onnx", options, ["CPUExecutionProvider"])
    types = {each.name: each.type.removeprefix("tensor(").removesuffix(")") for each in session.get_inputs()}
    return batched(
        lambda inputs: session.run(None, {name: inputs[name].astype(kind) for name, kind in types.items()})[
            0
        ],
        folder,
    )


def openvino_runtime(folder: str) -> Classify:
    import openvino

    settings = {"INFERENCE_NUM_THREADS": int(os.environ["OMP_NUM_THREADS"]), "ENABLE_CPU_PINNING": False}
    compiled = openvino.Core().compile_model(f"{folder}/openvino.xml", "CPU", settings)
    return batched(lambda inputs: compiled(inputs)[0], folder)


def batched(run: Callable[[dict[str, np.ndarray]], np.ndarray], folder: str) -> Classify:
    """`run` gives a padded batch's logits. A multi-label head's label is 1 if it gives any, and else 0."""
    import tokenizers

    is_multi_label = json.loads(Path(folder, "config.json").read_bytes()).get("problem_type") == MULTI_LABEL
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
            logits = run({"input_ids": ids, "attention_mask": mask.astype(int)})
            labels[rows] = logits.max(axis=1) > 0 if is_multi_label else logits.argmax(axis=1)
        return labels.tolist()

    return classify


RUNTIMES: dict[str, Callable[[str], Classify]] = {
    "ONNX Runtime, float32": partial(onnx_runtime, precision="float32"),
    "ONNX Runtime, int8": partial(onnx_runtime, precision="int8"),
    "OpenVINO, int8": openvino_runtime,
}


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
        **{name: partial(start, folder) for name, start in RUNTIMES.items()},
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
    {"export": export, "openvino": export_openvino, "answer": answer}[sys.argv[1]](*sys.argv[2:])
