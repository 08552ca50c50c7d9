"""Reading a saved tokenizer without `transformers`, when that is sure to give the same tokens.

`transformers` does not always run tokenizer.json as it is. Version 4 changes it to agree with
tokenizer_config.json, and version 5 builds a tokenizer of a named class anew around its vocabulary.
So we use the file only if it already is what both would make of it.
"""

import importlib.metadata
import itertools
import json
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tokenizers import AddedToken, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from plugat.encoder.checkpoint import UnusualFilesError
from plugat.pretrained.files import ModelFiles

Json = dict[str, Any]

# The class that `transformers` takes when the files name none, by `model_type`.
DEFAULT_CLASSES = {
    "bert": "BertTokenizer",
    "distilbert": "DistilBertTokenizer",
    "electra": "BertTokenizer",
    "roberta": "RobertaTokenizer",
    "xlm-roberta": "XLMRobertaTokenizer",
}
# Settings that make `transformers` read other files, or cut a text differently.
UNUSUAL_SETTINGS = {
    "add_bos_token",
    "add_eos_token",
    "auto_map",
    "fast_tokenizer_files",
    "fix_mistral_regex",
    "from_slow",
    "init_inputs",
    "max_len",
    "split_special_tokens",
}
BERT_TOKENS = {f"{role}_token": f"[{role.upper()}]" for role in ("pad", "unk", "cls", "sep", "mask")}
ROBERTA_TOKENS = {f"{role}_token": f"<{role}>" for role in ("pad", "unk", "mask")} | {
    "bos_token": "<s>",
    "cls_token": "<s>",
    "eos_token": "</s>",
    "sep_token": "</s>",
}
BERT_PAIR = "[CLS]:0 $0:0 [SEP]:0 $1:1 [SEP]:1"
ROBERTA_PAIR = "<s>:0 $0:0 </s>:0 </s>:0 $1:0 </s>:0"


@dataclass(frozen=True)
class SavedTokenizer:
    backend: Tokenizer
    token_types: bool  # whether the model is told which text of a pair each token belongs to
    max_tokens: float


@dataclass(frozen=True)
class _Expected:
    """What a tokenizer class of `transformers` builds from some settings."""

    token_types: bool
    pipeline: Json = field(default_factory=dict)  # the parts of tokenizer.json that the class decides
    special_tokens: dict[str, str] = field(default_factory=dict)
    pair: str | None = None  # each token of a pair, with its type. $0 and $1 are the texts.


def read_tokenizer(files: ModelFiles, config: Json) -> SavedTokenizer:
    settings = files.read_json("tokenizer_config.json")
    if "added_tokens_decoder" not in settings:  # it replaces two older files
        settings |= files.read_json("special_tokens_map.json")
        settings["added_tokens"] = list(files.read_json("added_tokens.json"))
    named = settings.get("tokenizer_class") or config.get("tokenizer_class")
    expected = _expected((named or DEFAULT_CLASSES.get(config["model_type"], "")), settings)
    if expected is None or any(settings.get(name) for name in UNUSUAL_SETTINGS):
        raise UnusualFilesError("the tokenizer has an unusual class or setting")

    if path := files.find("tokenizer.json"):
        backend = Tokenizer.from_file(str(path))
    elif expected.special_tokens is BERT_TOKENS:
        backend = _from_word_list(files.require("vocab.txt"), expected)
    else:
        raise UnusualFilesError("there is no tokenizer.json")
    backend.no_padding()
    backend.no_truncation()
    if not (_is_as_expected(backend, expected, settings) and _has_added_tokens(backend, expected, settings)):
        raise UnusualFilesError("`transformers` would change the tokenizer")

    inputs = settings.get("model_input_names")
    return SavedTokenizer(
        backend,
        token_types=expected.token_types if inputs is None else "token_type_ids" in inputs,
        max_tokens=settings.get("model_max_length") or math.inf,
    )


def _expected(class_name: str, settings: Json) -> _Expected | None:
    """None for a class that we leave to `transformers`."""
    metaspace = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True}
    match class_name.removesuffix("Fast"):
        case "PreTrainedTokenizer" | "TokenizersBackend":  # these run the file as it is
            return _Expected(token_types=importlib.metadata.version("transformers").startswith("4."))
        case "BertTokenizer" | "DistilBertTokenizer" | "ElectraTokenizer" as name:
            pipeline: Json = {
                "normalizer": {
                    "type": "BertNormalizer",
                    "clean_text": True,
                    "handle_chinese_chars": settings.get("tokenize_chinese_chars", True),
                    "strip_accents": settings.get("strip_accents"),
                    "lowercase": settings.get("do_lower_case", True),
                },
                "pre_tokenizer": {"type": "BertPreTokenizer"},
                "model": {
                    "type": "WordPiece",
                    "unk_token": "[UNK]",
                    "continuing_subword_prefix": "##",
                    "max_input_chars_per_word": 100,
                },
            }
            return _Expected(name != "DistilBertTokenizer", pipeline, BERT_TOKENS, BERT_PAIR)
        # Unless the settings name the mask token, version 4 makes it take in the space before it.
        case "RobertaTokenizer" if "mask_token" in settings:
            spacing = {"add_prefix_space": settings.get("add_prefix_space", False)}
            trimming = {"trim_offsets": settings.get("trim_offsets", True)}
            pipeline = {
                "normalizer": None,
                "pre_tokenizer": {"type": "ByteLevel", "use_regex": True, **spacing},
                "model": {"type": "BPE", "dropout": None, "unk_token": None, "ignore_merges": False},
                "post_processor": {"type": "RobertaProcessing", **spacing, **trimming},
            }
            return _Expected(False, pipeline, ROBERTA_TOKENS, ROBERTA_PAIR)
        case "XLMRobertaTokenizer" if "mask_token" in settings and settings.get("add_prefix_space", True):
            pipeline = {
                "normalizer": {"type": "Precompiled"},
                "pre_tokenizer": {"pretokenizers": [{"type": "WhitespaceSplit"}, metaspace]},
                "model": {"type": "Unigram", "unk_id": 3, "byte_fallback": False},
            }
            return _Expected(False, pipeline, ROBERTA_TOKENS, ROBERTA_PAIR)
    return None


def _from_word_list(path: Path, expected: _Expected) -> Tokenizer:
    """BERT's tokenizer from vocab.txt, which has a token on each line."""
    words = path.read_text(encoding="utf-8").removesuffix("\n").split("\n")
    ids = {word: number for number, word in enumerate(words)}
    # The two versions of `transformers` treat white space around a token differently.
    if any(word != word.strip() for word in words) or not ids.keys() >= set(BERT_TOKENS.values()):
        raise UnusualFilesError("vocab.txt has unusual tokens")
    options = {name: value for name, value in expected.pipeline["normalizer"].items() if name != "type"}
    backend = Tokenizer(models.WordPiece(ids, unk_token="[UNK]"))
    backend.normalizer = normalizers.BertNormalizer(**options)
    backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    backend.post_processor = processors.BertProcessing(("[SEP]", ids["[SEP]"]), ("[CLS]", ids["[CLS]"]))
    backend.decoder = decoders.WordPiece()
    backend.add_special_tokens([AddedToken(token, special=True) for token in BERT_TOKENS.values()])
    return backend


def _is_as_expected(backend: Tokenizer, expected: _Expected, settings: Json) -> bool:
    saved = json.loads(backend.to_str())
    spacing = settings.get("add_prefix_space", False)  # version 4 forces it on a tokenizer of any class
    return (
        _contains(saved, expected.pipeline)
        and (saved["pre_tokenizer"] or {}).get("add_prefix_space", spacing) == spacing
        and saved["post_processor"] is not None
        and expected.pair in (None, _pair_template(backend))
    )


def _pair_template(backend: Tokenizer) -> str:
    pair = backend.encode("a", "b")
    slots = zip(pair.ids, pair.type_ids, pair.sequence_ids, strict=True)
    # A text may be several tokens, and is named once.
    runs = itertools.groupby(
        (backend.id_to_token(token), kind, at) if text is None else (f"${text}", kind, None)
        for at, (token, kind, text) in enumerate(slots)
    )
    return " ".join(f"{name}:{kind}" for (name, kind, _), _ in runs)


def _has_added_tokens(backend: Tokenizer, expected: _Expected, settings: Json) -> bool:
    """Whether the backend matches whole the same tokens that the settings name, and in the same way."""
    added = {
        str(number): token.__getstate__() for number, token in backend.get_added_tokens_decoder().items()
    }
    listed = settings.get("added_tokens_decoder", added)
    roles = {
        name: value for name, value in settings.items() if name.endswith("_token") and value is not False
    }
    named = [*expected.special_tokens.values(), *filter(None, roles.values())]
    for name in ("additional_special_tokens", "extra_special_tokens", "added_tokens"):
        tokens = settings.get(name) or []
        named += tokens.values() if isinstance(tokens, dict) else tokens
    return (
        listed == added
        and all(_content(roles.get(role, token)) == token for role, token in expected.special_tokens.items())
        and {_content(token) for token in named} <= {token["content"] for token in added.values()}
    )


def _content(token: Any) -> Any:
    return token.get("content") if isinstance(token, dict) else token


def _contains(found: Any, expected: Any) -> bool:
    """Whether `found` equals `expected`, leaving out the keys that `expected` does not have."""
    if isinstance(expected, dict):
        return isinstance(found, dict) and all(_contains(found.get(k), v) for k, v in expected.items())
    if isinstance(expected, list):
        return (
            isinstance(found, list) and len(found) == len(expected) and all(map(_contains, found, expected))
        )
    return bool(found == expected)
