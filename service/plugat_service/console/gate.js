// What a training found, beyond its accuracies: the tricks, why it failed its gate, and how it compares.

import { h } from "./dom.js";
import { labelsOf } from "./doubts.js";
import { table } from "./figures.js";
import { count, percent } from "./format.js";
import { quote, spelled } from "./text.js";

const MAX_ROWS = 20; // of the must-pass rows that fail

/** A manifest comes from a file, so any of its fields may be of another type. */
const listed = (value) => (Array.isArray(value) ? value : []);

export function failedGate(metrics) {
  const reasons = listed(metrics?.failures).map((reason) => h("li", spelled(reason)));
  return h(
    "div.notice.bad",
    h("p", "It failed its gate: the checks at the end of its training. It answers callers only by force."),
    reasons.length > 0 && h("ul", reasons),
  );
}

/** `rows` are a training report's `must_pass_failing`. `onForget` takes a verdict back. */
export function failingRows(rows, metrics, onForget) {
  const total = listed(metrics.must_pass?.failing).length;
  if (!total) return null;
  const row = ({ row: number, verdict_id: id, text, text_pair: pair, expected, given, held }) =>
    h(
      "li",
      { "data-key": id ?? number },
      [text, pair].map((each) => each !== null && quote(each)),
      h(
        "div.bar",
        h(
          "span.hint",
          id ? (text === null ? "A verdict that is no longer kept" : "A verdict") : `Row ${number}`,
          [": it is ", h("b", spelled(labelsOf({ labels: expected })))],
          held ? ", but is held." : [", but gets ", h("b", spelled(labelsOf({ labels: given }))), "."],
        ),
        id && text !== null && h("button.small", { onclick: () => onForget(id) }, "Take the verdict back"),
      ),
    );
  const shown = rows.slice(0, MAX_ROWS);
  return h(
    "section.failing",
    h("h3", "Must-pass rows that it gets wrong"),
    h("ul.copies", shown.map(row)),
    total > shown.length && h("p.hint", `And ${count(total - shown.length)} more. See its full report.`),
  );
}

/** Each disguise that the guard has learned, and both sides of it: what is caught, and what is flagged. */
export const tricksOf = ({ tricks }) => listed(tricks).filter(Boolean).map(trick);

function trick({ changes, is_new: isNew, label, caught, flagged }, at) {
  const row = (title, rate) =>
    rate && [title, count(rate.texts), ...[rate.before, rate.after, rate.undisguised].map(percent)];
  const rows = [
    row([h("b", spelled(label)), " that is caught"], caught),
    row("Other texts that are flagged or held", flagged),
  ].filter(Boolean);
  return h(
    "section.trick",
    h("h3", `Trick ${at + 1}, ${isNew ? "learned from the evasions" : "kept from before"}`),
    h(
      "ul",
      listed(changes).map((change) => h("li", spelled(change))),
    ),
    rows.length > 0 && table(["Held-out rows that wear it", "Texts", "Base", "Plugin", "Undisguised"], rows),
  );
}

export function harmfulLabels(manifest) {
  const labels = listed(manifest?.watch).join(", ");
  return h("p.hint", labels ? ["Harmful labels: ", spelled(labels), "."] : "No label counts as harmful.");
}

export function earlyExitOf({ early_exit: exit }) {
  if (!exit) return null;
  if (exit.why_not) return h("p.notice.warn", "No early exit: ", spelled(exit.why_not), ".");
  return h(
    "p.early-exit",
    `Early exit: ${percent(exit.stopping_share)} of ${count(exit.honest_texts)} honest texts stop after layer `,
    `${count(exit.layers)}, which saves ${percent(exit.work_saved)} of the model's work. `,
    `On text unlike the training data, it loses ${count(exit.lost)} of ${count(exit.flagged)} flags.`,
  );
}

export function liveComparison({ live }) {
  if (!live) return null;
  const rows = Object.entries(live).map(([name, each]) => [
    spelled(name),
    percent(each?.before),
    percent(each?.after),
  ]);
  return h("section", h("h3", "Beside the version that was live"), table(["Accuracy", "Live", "New"], rows));
}

export function refitComparison({ refit }) {
  if (!refit?.figures) return null;
  const rows = Object.entries(refit.figures).map(([name, each]) => [
    spelled(name),
    percent(each?.old),
    percent(each?.new),
  ]);
  return h(
    "section",
    h("h3", "Each on its own base model"),
    table(["Held-out rows", "Old", "New"], rows),
    !refit.same_rows && h("p.hint", "The old figures are those that it recorded, perhaps on other rows."),
  );
}
