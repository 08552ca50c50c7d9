// Why a text is sent to review: its reasons, its doubtful words, and the reading that would flip its label.

import { h } from "./dom.js";
import { figure } from "./format.js";
import { spelled, spelledPlainly } from "./text.js";

const REASONS = new Map([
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
      h("span.hint", `Tamper score ${figure(tamper)}`),
    ),
    heldFor.length > 0 && h("p", "Suspected of ", h("b", spelled(heldFor.join(", ")))),
    reasons.length > 0 &&
      h(
        "ul.reasons",
        reasons.map((reason) => h("li", h("b", spelled(reason)), " ", REASONS.get(reason))),
      ),
  );
}

/** The text as it was typed. `field` says which of a pair it is, and `details` are as /explain gives them. */
export function typed(text, details, field = "text") {
  const chars = [...text]; // the service counts code points
  const parts = [];
  let done = 0;
  for (const { start, end, readings } of doubtfulIn(details, field)) {
    if (start < done) continue; // two words that were read out of one
    const title = readings.length > 0 && spelledPlainly(`Could be: ${readings.join(", ")}`);
    const word = h("mark.doubtful", { title }, spelled(chars.slice(start, end).join("")));
    parts.push(spelled(chars.slice(done, start).join("")), word);
    done = end;
  }
  return h("p.quote", { dir: "auto" }, parts, spelled(chars.slice(done).join("")));
}

export const doubtfulIn = (details, field) =>
  (details?.doubtful ?? []).filter((word) => word.field === field).sort((a, b) => a.start - b.start);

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
      "A test, not a guess: doubtful words are swapped for words that count against the label. ",
      flips ? ["Read this way, it would be ", labels] : ["Even so, it is still ", labels],
      ":",
    ),
    [worst.text, worst.text_pair].map(
      (text) => text !== null && h("p.quote", { dir: "auto" }, spelled(text)),
    ),
  );
}
