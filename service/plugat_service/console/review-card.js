// One captured text, with all that a moderator needs to judge it.

import { h } from "./dom.js";
import { explanationOf, labelsOf, legendOf, marksOf, reviewOf, typed, worstReading } from "./doubts.js";
import { moment, plural } from "./format.js";
import { changes, quote, spelled } from "./text.js";

const part = (title, aside, ...content) =>
  h("section.part", { "data-key": title }, h("div.bar", h("h3", title), aside), content);

/** Each other text of its group once, however many callers sent it. */
export function nearCopiesOf(item) {
  const whole = ({ text, text_pair: pair }) => JSON.stringify([text, pair]);
  const distinct = new Map(item.copies.map((copy) => [whole(copy), copy]));
  distinct.delete(whole(item));
  return [...distinct.values()];
}

export function reviewCard(item, { alone, onAlone }) {
  const { text, text_pair: pair, review, repaired, repaired_pair: repairedPair, served, shadow } = item;
  const copies = nearCopiesOf(item);
  const sent = item.copies.filter((copy) => copy.text === text && copy.text_pair === pair).length + 1;
  const repairs = [repaired, repairedPair].filter(Boolean).map((edit) => changes(edit.changes));
  const marks = ["text", "text_pair"].map((field) => marksOf(item, field));
  const worst = worstReading(review, served.plugin_id.endsWith("@base") && shadow ? shadow : served);
  return h(
    "article.card.captured",
    { "data-key": item.id, "aria-label": "The text to review" },
    h(
      "div.texts",
      h(
        "section.part.typed",
        h(
          "div.bar",
          h("h2", "As typed"),
          h("span.hint", moment(item.at), sent > 1 && `, sent ${plural(sent, "time")}`),
        ),
        explanationOf(item),
        typed(text, marks[0]),
        pair !== null && typed(pair, marks[1]),
        legendOf(marks),
      ),
      repairs.length > 0 && part("As the guard read it", null, repairs),
      copies.length > 0 && nearCopies(item, copies, { alone, onAlone }),
      worst && part("Least favourable reading", null, worst),
    ),
    h("div.answers", side("The caller was told", served), shadow && side("The shadow said", shadow)),
  );
}

const side = (title, answer) =>
  part(
    title,
    h("code", answer.plugin_id),
    h("p.label", spelled(labelsOf(answer))),
    (answer.review || answer.tamper > 0) && reviewOf(answer),
  );

function nearCopies(item, copies, { alone, onAlone }) {
  const toggle = h(
    "button.small",
    { "aria-keyshortcuts": "C", onclick: onAlone },
    h("kbd", { "aria-hidden": true }, "C"),
    alone ? "Judge them together" : "Judge this text alone",
  );
  const shown = ({ id, changes: runs, text_pair: pair }) =>
    h(
      "li",
      { "data-key": id },
      runs.length > 0 && changes(runs),
      pair !== item.text_pair && quote(pair ?? "(no second text)"),
    );
  return part(
    plural(copies.length, "near-copy", "near-copies"),
    toggle,
    h("p.hint", alone ? "These stay in the queue." : "These get the same verdict."),
    !alone && h("ul.copies", copies.map(shown)),
  );
}
