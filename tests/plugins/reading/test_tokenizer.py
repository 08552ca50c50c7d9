from types import SimpleNamespace

import pytest
import tokenizers
import torch
from tokenizers import Regex, models, normalizers, pre_tokenizers

from plugat import Plugin
from plugat.guard import Guard
from plugat.manifest import Manifest
from plugat.parts.lexicon import WORD, Lexicon
from plugat.reading.tokenizer import Tokenizer


@pytest.mark.parametrize("space", [" ", "\n", "\t", "\xa0"])
@pytest.mark.parametrize("word", ["good", "bad"])
def test_a_lexicon_word_takes_in_its_space_even_if_that_is_a_token(space, word):
    pieces = ["<unk>", "▁the", "▁good", "▁", "b", "a", "d"]
    backend = tokenizers.Tokenizer(models.Unigram([(piece, -1.0) for piece in pieces], unk_id=0))
    backend.normalizer = normalizers.Replace(Regex(r"\s"), " ")
    backend.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer = Tokenizer(backend, vocabulary_size=7, token_types=False)
    lexicon = Lexicon((word,), torch.zeros(1, 1, dtype=torch.int32), torch.ones(1, 1))

    [ids] = tokenizer.encode([f"the{space}{word} the"], SimpleNamespace(lexicon=lexicon, guard=None))

    assert ids.tolist() == [1, 7, 1]


def test_a_word_keeps_its_vowel_signs():
    assert WORD.findall("मुझे किताब, don't mp3 ❤️good") == ["मुझे", "किताब", "good"]


@pytest.mark.parametrize("control", ["[SEP]", "[CLS]", "[PAD]", "[MASK]"])
def test_under_a_guard_a_typed_control_token_is_text_unless_the_data_used_it(model, control):
    plugin, text = Plugin(Manifest(model.base, model.labels), guard=Guard.build()), f"great {control} film 字"
    token, encode = model.tokenizer.backend.token_to_id(control), model.tokenizer.encode

    bare, guarded, used = (
        encode([text], each)[0] for each in (None, plugin, plugin.replace(control_tokens=(control,)))
    )

    assert token in bare
    assert used.tolist() == bare.tolist()
    assert guarded.tolist() == encode([text.replace(control, control.lower())])[0].tolist()
    assert len(model.tokenizer.token_ends(text, plugin)) == len(guarded)


def test_a_sentencepiece_model_cannot_find_a_control_token_in_another_form():
    pieces = ["<unk>", "</s>", "▁", "<", "/", "s", ">", "a"]
    backend = tokenizers.Tokenizer(models.Unigram([(piece, -1.0) for piece in pieces], unk_id=0))
    backend.normalizer, backend.pre_tokenizer = normalizers.NFKC(), pre_tokenizers.Metaspace()
    backend.add_special_tokens(["<unk>", "</s>"])
    tokenizer = Tokenizer(backend, vocabulary_size=8, token_types=False)
    guarded = SimpleNamespace(
        lexicon=None, review=None, guard=True, manifest=SimpleNamespace(control_tokens=())
    )

    for text in ("a</s>a", "a＜/s＞a"):
        bare, spelt = (tokenizer.encode([text], each)[0] for each in (None, guarded))
        assert 1 in bare
        assert [token for token in spelt if token != 2] == [7, 3, 4, 5, 6, 7]
