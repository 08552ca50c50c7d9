import pytest
import tokenizers
import torch
from tokenizers import Regex, models, normalizers, pre_tokenizers

from plugat.plugin.lexicon import Lexicon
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

    [ids] = tokenizer.encode([f"the{space}{word} the"], [lexicon])

    assert ids.tolist() == [1, 7, 1]
