"""`transformers` is the oracle: a tokenizer that we read ourselves must be the one that it would build."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import sentencepiece
import transformers

from plugat import Classifier, ModelError
from plugat.encoder.checkpoint import UnusualFilesError
from plugat.parts.lexicon import Lexicon
from plugat.pretrained.files import ModelFiles
from plugat.pretrained.tokenizer import read_tokenizer
from plugat.reading.tokenizer import Tokenizer
from tests.tiny import build_model, build_tokenizer, review_rows

TEXTS = [
    "The Café is  OPEN, isn't it?",
    " Оса села\tна сахар \n",
    "バスでパンを食べた 👍 ﬁ\u200b\xa0x",
    "a [MASK] [mask] <mask> b</s> [SEP]c <new> film",
]
UNKNOWN = {"content": "[UNK]", "lstrip": False, "rstrip": True, "single_word": False, "normalized": False}


def assert_same_as_transformers(name):
    files = ModelFiles(str(name), None)
    config = files.read_json("config.json")
    saved, theirs = read_tokenizer(files, config), reference(name)
    ours = Tokenizer(saved.backend, vocabulary_size=len(theirs), token_types=saved.token_types)

    assert ours.backend.get_vocab() == theirs.get_vocab()
    assert min(saved.max_tokens, 1e9) == min(theirs.model_max_length, 1e9)
    for texts in [*zip(TEXTS), TEXTS[:2]]:
        tokens, expected = ours.encode(texts), theirs(*texts)
        window = ours.assemble(tokens, None)
        assert window.ids.tolist() == expected["input_ids"]
        if config["model_type"] != "distilbert":  # it has no use for token types
            assert window.types.tolist() == expected.get("token_type_ids", [0] * len(window))
        np.testing.assert_array_equal(window.ids[window.last], tokens[-1])
        assert ours.backend.encode(*texts).offsets == expected.encodings[0].offsets
    return ours


def reference(name):
    return transformers.AutoTokenizer.from_pretrained(name)


@pytest.fixture
def folder(model_dir, tmp_path):
    """A BERT with no tokenizer_config.json."""
    folder = shutil.copytree(model_dir, tmp_path / "model")
    (folder / "tokenizer_config.json").unlink()
    (folder / "special_tokens_map.json").unlink(missing_ok=True)
    return folder


def write(folder, files):
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))


@pytest.mark.parametrize(
    "settings",
    [{}, {"do_lower_case": False}, {"strip_accents": False, "tokenize_chinese_chars": False}],
    ids=str,
)
def test_a_list_of_words_gives_the_tokenizer_of_transformers(folder, settings):
    vocabulary = build_tokenizer().get_vocab()
    (folder / "vocab.txt").write_text("".join(f"{word}\n" for word in sorted(vocabulary, key=vocabulary.get)))
    (folder / "tokenizer.json").unlink()
    write(folder, {"tokenizer_config.json": settings | {"model_max_length": 48}})

    assert_same_as_transformers(folder)
    reference(folder).save_pretrained(folder)
    assert_same_as_transformers(folder)


@pytest.mark.parametrize(
    "name", [None, "BertTokenizerFast", "DistilBertTokenizer", "PreTrainedTokenizerFast"]
)
def test_each_class_that_we_read_gives_the_tokens_and_types_of_transformers(folder, name):
    write(folder, {"tokenizer_config.json": {"tokenizer_class": name}})

    assert_same_as_transformers(folder)


@pytest.mark.parametrize(
    "files",
    [
        {"tokenizer_config.json": {"do_lower_case": False}},
        {"tokenizer_config.json": {"split_special_tokens": True}},
        {"tokenizer_config.json": {"cls_token": "[MASK]"}},
        {"tokenizer_config.json": {"additional_special_tokens": ["film"]}},
        {"tokenizer_config.json": {"added_tokens_decoder": {"1": UNKNOWN | {"special": True}}}},
        {"tokenizer_config.json": {"tokenizer_class": "MobileBertTokenizer"}},
        {"special_tokens_map.json": {"bos_token": {"content": "film"}}},
        {"added_tokens.json": {"film": build_tokenizer().get_vocab()["film"]}},
    ],
    ids=str,
)
def test_settings_that_would_change_tokenizer_json_are_left_to_transformers(folder, files):
    write(folder, files)

    with pytest.raises(UnusualFilesError):
        read_tokenizer(ModelFiles(str(folder), None), {"model_type": "bert"})
    windows = [reading.windows[0] for reading in Classifier.load(folder).first_windows(TEXTS)]
    assert [window.ids.tolist() for window in windows] == reference(folder)(TEXTS)["input_ids"]


@pytest.fixture(
    params=[
        ("xlm-roberta", "sentencepiece.bpe.model", {}),
        ("camembert", "sentencepiece.bpe.model", {}),
        ("deberta-v2", "spm.model", {"pad_id": 0, "bos_id": 1, "eos_id": 2, "unk_id": 3}),
    ],
    ids=lambda param: param[0],
)
def sentencepiece_file(request, tmp_path):
    """In a model's folder, with no other file of the tokenizer."""
    family, name, ids = request.param
    build_model(tmp_path, family=family)
    for path in [*tmp_path.glob("tokenizer*"), *tmp_path.glob("special_tokens*")]:
        path.unlink()
    pieces = {"pad_piece": "[PAD]", "bos_piece": "[CLS]", "eos_piece": "[SEP]", "unk_piece": "[UNK]"}
    with (tmp_path / name).open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=(row["text"] for row in review_rows(100)),
            model_writer=file,
            vocab_size=50,
            num_threads=1,
            minloglevel=2,
            **(ids and ids | pieces),
        )
    return tmp_path / name


def test_a_tokenizer_saved_only_for_sentencepiece_is_read(sentencepiece_file):
    text, model = "the film was great", Classifier.load(sentencepiece_file.parent)

    [ids] = model.tokenizer.encode([text])

    pieces = sentencepiece.SentencePieceProcessor(str(sentencepiece_file)).encode(text, out_type=str)
    assert [model.tokenizer.backend.id_to_token(each) for each in ids] == pieces


def test_an_unreadable_sentencepiece_file_gets_advice_that_helps(sentencepiece_file):
    sentencepiece_file.write_text("not a model")

    with pytest.raises(ModelError, match="is not a SentencePiece model"):
        Classifier.load(sentencepiece_file.parent)


@pytest.mark.real_model
@pytest.mark.parametrize(
    "name",
    [
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        "google-bert/bert-base-multilingual-cased",
        "FacebookAI/roberta-base",
        "FacebookAI/xlm-roberta-base",
    ],
)
def test_real_tokenizers_are_read_directly_and_give_the_ids_of_transformers(name, tmp_path):
    if "roberta" in name:  # as a fine-tuned model has it
        reference(name).save_pretrained(tmp_path)
        transformers.AutoConfig.from_pretrained(name).save_pretrained(tmp_path)
        name = tmp_path

    ours = assert_same_as_transformers(name)

    plugin = SimpleNamespace(lexicon=Lexicon(("splendiferous",), None, None), guard=None)
    [merged] = ours.encode(["so splendiferous."], plugin)
    assert [token == ours.vocabulary_size for token in merged] == [False, True, False]
