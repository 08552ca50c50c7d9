// Why a text is sent to review: its reasons, its marked places, and the reading that would flip its label.

import { $, h } from "./dom.js";
import { figure } from "./format.js";
import { boxed, quote, spelled, spelledPlainly } from "./text.js";

const REASONS = new Map([
  ["span", "A part of it looks harmful when it is read alone."],
  ["tampered", "It looks disguised."],
  ["ambiguous", "Its doubtful words could be read another way."],
  ["uncertain", "The model is unsure of it."],
  ["unread", "The guard or the model could not read all of it."],
  ["probing", "It ends a chain of near-copies that were stopped."],
]);

export const labelsOf = ({ labels }) => labels.join(", ") || "No label";

/** For a prediction, or for one side of a captured text. */
export function reviewOf({ review, reasons = [], held_for: heldFor = [], tamper }) {
  return h(
    "div.doubts",
    h(
      "p.badges",
      h(`span.badge.${review ? "warn" : "plain"}`, review ? "Sent to review" : "The label stands"),
      " ",
      tamper > 0 && h("span.hint", `Tamper score ${figure(tamper)}`),
    ),
    heldFor.length > 0 && h("p", "Suspected of ", h("b", spelled(heldFor.join(", ")))),
    reasons.length > 0 &&
      h(
        "ul.reasons",
        reasons.map((reason) => h("li", h("b", spelled(reason)), " ", REASONS.get(reason))),
      ),
  );
}

export const explanationOf = ({ explanation }) => explanation && h("p.explanation", spelled(explanation));

/** The harmful spans and the doubtful words of one text. `field` says which of a pair it is. */
export function marksOf({ spans, review }, field) {
  const own = (marks) =>
    (marks ?? []).filter((mark) => (mark.field ?? "text") === field).sort((a, b) => a.start - b.start);
  // The place that the explanation speaks of.
  const strongest = spans?.toSorted((a, b) => b.score - a.score)[0];
  const named = (!Number.isFinite(review?.worst_reading?.score) && strongest) || review?.doubtful[0];
  return { spans: own(spans), words: own(review?.doubtful), named };
}

export const legendOf = (marks) =>
  h(
    "span.legend",
    { "aria-hidden": true },
    marks.some(({ spans }) => spans.length) && h("mark.harmful", "suspect part"),
    marks.some(({ words }) => words.length) && h("mark.doubtful", "doubtful word"),
  );

/** The text as it was typed, with its marks. A doubtful word can lie inside a span. */
export function typed(text, { spans, words, named }) {
  const chars = [...text]; // the service counts code points
  const plain = (from, to) => spelled(chars.slice(from, to).join(""));

  /** Gives a function that draws a stretch of the text with these marks. `inner` draws what lies in them. */
  const marking = (marks, name, titleOf, inner) => (from, to) => {
    const parts = [];
    let done = from;
    for (const mark of marks) {
      const [start, end] = [Math.max(mark.start, done), Math.min(mark.end, to)];
      if (start >= end) continue; // it lies elsewhere, or two words were read out of one
      const attributes = { title: spelledPlainly(titleOf(mark)) || null, "data-named": mark === named };
      parts.push(inner(done, start), h(name, attributes, inner(start, end)));
      done = end;
    }
    return [parts, inner(done, to)];
  };

  const couldBe = ({ readings }) => (readings.length ? `Could be: ${readings.join(", ")}` : "");
  const alone = ({ label, score }) => `Read alone: ${label} ${score.toFixed(2)}`;
  const withWords = marking(words, "mark.doubtful", couldBe, plain);
  return boxed(text, marking(spans, "mark.harmful", alone, withWords)(0, chars.length));
}

const scrolled = new WeakSet(); // each text is scrolled once, and after that only by its reader

/** Scroll each long text under `root` to the place that it is held for. */
export function scrollToMarks(root) {
  for (const block of root.querySelectorAll(".quote.long")) {
    const mark = $("[data-named]", block) ?? $("mark", block);
    if (!mark || scrolled.has(block)) continue;
    scrolled.add(block);
    block.scrollTop = mark.offsetTop - block.clientHeight / 3;
  }
}

/** Null unless another reading of the doubtful words was tried, and is less favourable. */
export function worstReading(details, given) {
  const worst = details?.worst_reading;
  if (!worst) return null;
  const labels = h("b", spelled(labelsOf(worst)));
  const flips = labelsOf(worst) !== labelsOf(given);
  return h(
    "div.reading",
    h(
      "p.hint",
      Number.isFinite(worst.score) // a filter's
        ? "Each doubtful word is read as the harmful word that it resembles. "
        : "A test, not a guess: doubtful words are swapped for words that count against the label. ",
      flips ? ["Read this way, it would be ", labels] : ["Even so, it is still ", labels],
      ":",
    ),
    [worst.text, worst.text_pair].map((text) => text !== null && quote(text)),
  );
}
