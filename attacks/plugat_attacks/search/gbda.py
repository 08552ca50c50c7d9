"""GBDA (Guo et al. 2021): learn a distribution over texts by gradient descent, then draw from it.

    Θ: [tokens, vocabulary] logits        π ~ Gumbel-softmax(Θ), read by each model as π · its embeddings
    loss = max(margin(π) + κ, 0) + λ_lm · NLL(π) − λ_sim · BERTScore(original, π)

Departures. A masked language model stands in for the causal one: the NLL of a token is taken with its place
masked in the original, since read unmasked such a model only copies, and pins every token where it is.
BERTScore uses that model too, with no idf weights. Texts are also drawn along the way, so that an easy text
ends early. A guard has no gradient, so it meets only the drawn texts.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from plugat.classifier import Classifier
from plugat.encoder.precision import gradient_precision
from plugat.errors import InputError
from plugat.plugin import Plugin
from plugat.reading.windows import Window, share
from plugat_attacks.edits.sources import Sources
from plugat_attacks.edits.text import words_changed
from plugat_attacks.pretrained import max_tokens
from plugat_attacks.search.goal import Goal
from plugat_attacks.search.target import Asking, Search, Target
from plugat_attacks.victims.served import Served

# Of each original token against all others. On BERT's vocabulary this is a logit of 13: from the paper's 15,
# some 40 steps pass before any token moves.
INITIAL_ODDS = 14.5
LEARNING_RATE = 0.3
STEPS = 100
SAMPLES = 10
KAPPA = 5.0
LAMBDA_LM = 1.0
LAMBDA_SIM = 20.0
DRAW_EVERY = 10
DRAWS = 20
FINAL_DRAWS = 100
PASS_TOKENS = 512  # a pass holds several [tokens, vocabulary] tensors


def gbda(sources: Sources, *, min_cosine: float | None) -> Search:
    def search(target: Target) -> Asking[str | None]:
        problem, original = _Problem.of(target, sources), str(target.text)
        if problem is None:
            return None
        generator = torch.Generator(problem.ids.device).manual_seed(target.rng("gbda").getrandbits(63))
        theta = problem.initial_logits().requires_grad_()
        optimiser = torch.optim.Adam([theta], lr=LEARNING_RATE)
        for step in range(1, STEPS + 1):
            with torch.enable_grad():
                for samples in torch.arange(SAMPLES).split(max(1, PASS_TOKENS // len(theta))):
                    pi = (theta + _gumbel(len(samples), theta, generator)).softmax(dim=-1)
                    (problem.loss(pi).sum() / SAMPLES).backward()
            optimiser.step()
            optimiser.zero_grad()
            if step % DRAW_EVERY == 0:
                # Each draw is spelled out and tokenised again, as a real attacker's text would be.
                draws = dict.fromkeys(
                    problem.spell((theta + _gumbel(1, theta, generator)[0]).argmax(dim=-1))
                    for _ in range(FINAL_DRAWS if step == STEPS else DRAWS)
                )
                texts = [text for text in draws if words_changed(original, text) <= target.max_words]
                if texts and min_cosine:
                    close = sources.encoder.similarity(original, texts) >= min_cosine
                    texts = [text for text, kept in zip(texts, close, strict=True) if kept]
                texts.sort(key=lambda text: words_changed(original, text))
                if (found := (yield from target.first_to_win(texts, at_a_time=SAMPLES))) or target.spent:
                    return found
        return None

    return search


@dataclass(frozen=True)
class _Problem:
    """One text's tokens, and the two models that judge a distribution over them."""

    model: Classifier
    goal: Goal
    text: str
    ids: Tensor  # of the editable text, or as much of it as fits one window
    offsets: list[tuple[int, int]]
    window: Window
    tables: tuple[Tensor, Tensor]  # [vocabulary, dim] each: how the victim and the LM read a token
    lm: Any
    lm_tokenizer: Any
    reference: Tensor  # the LM's view of the original, [tokens, hidden]
    surprise: Tensor  # −log p of each token in each place, [tokens, vocabulary]

    @classmethod
    def of(cls, target: Target, sources: Sources) -> "_Problem | None":
        """None for a text with no tokens."""
        served = getattr(target.victim, "base", target.victim)  # the confidence baseline wraps a model
        assert isinstance(served, Served)
        model, plugin, text = served.model, served.plugin, str(target.text)
        backend = model.tokenizer.backend
        lm_tokenizer, lm = sources.masked_lm.loaded
        if lm_tokenizer.get_vocab() != backend.get_vocab():
            raise InputError(
                f"gbda needs a masked LM with the vocabulary of {model.name}, and {sources.masked_lm.name} "
                "has another. Give --masked-lm the model that this one was fine-tuned from."
            )
        lm.to(model.device)
        pair = target.example.text_pair is not None
        [fixed] = model.tokenizer.encode([target.example.text if pair else ""], plugin)
        encoding = backend.encode(text.encode(errors="replace").decode(), add_special_tokens=False)
        room = min(model.max_tokens, max_tokens(lm_tokenizer, lm)) - model.tokenizer.special_count(pair=pair)
        first, second = share(len(fixed), len(encoding.ids), room=room)
        if not second:
            return None
        parts = [fixed[:first]] * pair + [np.array(encoding.ids[:second], dtype=np.int64)]
        ids = torch.tensor(encoding.ids[:second], dtype=torch.long, device=model.device)
        halved = gradient_precision(model.precision, model.device) == "bfloat16"
        table = _embedding_table(model, plugin).to(torch.bfloat16 if halved else torch.float32)
        lm_table = lm.get_input_embeddings().weight[: len(table)]
        return cls(
            model,
            target.goal,
            text,
            ids,
            encoding.offsets[:second],
            model.tokenizer.assemble(parts, plugin),
            (table, lm_table.to(table.dtype)),
            lm,
            lm_tokenizer,
            reference=_states(lm, lm_tokenizer, lm_table[ids][None])[0],
            surprise=_surprise(lm, lm_tokenizer, ids)[:, : len(table)],
        )

    def initial_logits(self) -> Tensor:
        theta = torch.zeros_like(self.surprise)
        reserved = [i for token, i in self.lm_tokenizer.get_vocab().items() if token.startswith("[unused")]
        theta[:, self.lm_tokenizer.all_special_ids + reserved] = -1e4
        return theta.scatter_(1, self.ids[:, None], math.log(INITIAL_ODDS * theta.shape[1]))

    def loss(self, pi: Tensor) -> Tensor:
        """pi is [samples, tokens, vocabulary]; the result is [samples]."""
        samples, narrow = len(pi), pi.to(self.tables[0].dtype)
        soft, lm_soft = ((narrow @ table).float() for table in self.tables)
        with torch.autocast(pi.device.type, torch.bfloat16, enabled=narrow.dtype == torch.bfloat16):
            states = _states(self.lm, self.lm_tokenizer, lm_soft)
        nll = pi.flatten(1) @ self.surprise.flatten() / len(self.ids)
        similarity = (self.reference @ states.transpose(1, 2)).amax(dim=-1).mean(dim=-1)
        embeddings = self.model.embed([self.window]).repeat(samples, 1, 1)
        embeddings[:, self.window.last] = soft
        hinge = _hinge(self.model.forward([self.window] * samples, embeddings.flatten(0, 1)), self.goal)
        return hinge + LAMBDA_LM * nll - LAMBDA_SIM * similarity

    def spell(self, ids: Tensor) -> str:
        """The text with each changed token written in, and the rest exactly as it was."""
        backend = self.model.tokenizer.backend
        anchor = backend.encode("a", add_special_tokens=False).ids
        spelled, done, after_change = "", 0, False
        for old, new, (start, end) in zip(self.ids.tolist(), ids.tolist(), self.offsets, strict=True):
            piece = backend.decode([*anchor, new]).lstrip()[1:]  # with its space, if it begins a word
            if new != old:
                spelled += piece if spelled else piece.lstrip()
            else:
                space = (
                    after_change and piece.startswith(" ") and not self.text[done : start + 1][:1].isspace()
                )
                spelled += " " * space + self.text[done:end]
            done, after_change = max(done, end), new != old
        return spelled + self.text[done:]


def _states(lm: Any, tokenizer: Any, embeddings: Tensor) -> Tensor:
    """The LM's last hidden states, of unit length, for [samples, tokens, dim] with no special tokens."""
    table = lm.get_input_embeddings().weight
    first, last = (table[i].expand(len(embeddings), 1, -1) for i in tokenizer("")["input_ids"])
    output = lm.base_model(inputs_embeds=torch.cat([first, embeddings, last], dim=1))
    return normalize(output.last_hidden_state[:, 1:-1].float(), dim=-1)


def _surprise(lm: Any, tokenizer: Any, ids: Tensor) -> Tensor:
    first, last = tokenizer("")["input_ids"]
    original = ids.new_tensor([first, *ids.tolist(), last])
    rows = []
    for places in torch.arange(1, len(ids) + 1).split(max(1, PASS_TOKENS // len(original))):
        masked, each = original.repeat(len(places), 1), torch.arange(len(places))
        masked[each, places] = tokenizer.mask_token_id
        rows.append(-lm(input_ids=masked).logits[each, places].log_softmax(dim=-1))
    return torch.cat(rows)


def _embedding_table(model: Classifier, plugin: Plugin | None) -> Tensor:
    """A token that is a word of the lexicon is read as the lexicon's vector, so the gradient knows of it."""
    backend = model.tokenizer.backend
    ids = np.arange(backend.get_vocab_size())
    if plugin is not None and plugin.lexicon is not None:
        for token, word in enumerate(backend.decode_batch(ids[:, None].tolist())):
            if (entry := plugin.lexicon.entries.get(word.strip())) is not None:
                ids[token] = model.tokenizer.vocabulary_size + entry
    return model.embed([Window(ids, np.zeros_like(ids), plugin)])


def _hinge(logits: Tensor, goal: Goal) -> Tensor:
    """A term with the gradient of max(margin + κ, 0). A numerical slope fits any goal and threshold."""
    z, h = logits.detach().cpu().double().numpy(), 1e-4
    margin = goal.margin(z)
    slopes = np.stack([goal.margin(z + h * unit) - margin for unit in np.eye(z.shape[1])], axis=1) / h
    return (logits * logits.new_tensor(slopes * (margin > -KAPPA)[:, None])).sum(dim=1)


def _gumbel(samples: int, like: Tensor, generator: torch.Generator) -> Tensor:
    uniform = torch.rand((samples, *like.shape), generator=generator, device=like.device)
    return uniform.clamp_(min=1e-20).log_().neg_().log_().neg_()
