// The base model's answer and a plugin's, side by side.

import { h } from "./dom.js";
import { explanationOf, labelsOf, legendOf, marksOf, reviewOf, typed, worstReading } from "./doubts.js";
import { empty, loading } from "./feedback.js";
import { firstPluginOffer } from "./first-plugin.js";
import { percent, plural, signed } from "./format.js";
import { boxed, changes, spelled } from "./text.js";

const MAX_SCORES = 5;
const MAX_RANKED = 4;
const FAINT = 0.1; // of the heaviest word's weight
const LEAST_SCALE = 1; // in log-odds, so that a text in which no word matters is not painted as if some did

const OUTCOMES = {
  fooled: ["bad", "Fooled", (queries) => `after ${queries}`],
  held: ["good", "Held", (queries) => `for ${queries}. Another attack may get through.`],
  untried: ["plain", "Not tried", () => "This attack has no edit for this text."],
  out_of_queries: ["warn", "Undecided", (queries) => `It held for ${queries}, which is the limit.`],
  out_of_time: ["warn", "Undecided", (queries) => `It held for ${queries}, and then time ran out.`],
};

const nameOf = (side) => (side.id === "base" ? "The base model" : side.id);
const andReview = ({ review }) => (review ? ", and sends it to review" : "");

/** All of it in a sentence or two. */
export function verdict(sides) {
  return sides
    .map((side) =>
      side.attack
        ? `${nameOf(side)}: ${OUTCOMES[side.attack.outcome][1]}.`
        : `${nameOf(side)} says ${labelsOf(side.explanation.prediction)}${andReview(side.explanation.prediction)}.`,
    )
    .join(" ");
}

export function answers(sides, { onUse, hasPlugins, asked }) {
  const [base, plugin] = sides.map((side) => side.explanation && labelsOf(side.explanation.prediction));
  const isAnswered = Boolean(base && plugin);
  const differ = isAnswered && base !== plugin;
  const note = isAnswered && difference(differ, sides[1].explanation.prediction.review);
  const options = { onUse, differ, asked };
  const none = hasPlugins ? empty("No plugin to compare with", "Choose a version above.") : firstPluginOffer();
  return h("div.sides", card(sides[0], null, options), sides[1] ? card(sides[1], note, options) : none);
}

function difference(inLabels, isHeld) {
  if (inLabels) return h("span.badge.warn", "Differs from the base model");
  if (isHeld) return h("span.badge.warn", "Same label, but sent to review");
  return h("span.badge.plain", "Agrees with the base model");
}

function card(side, note, options) {
  const { id, explanation, attack, waiting } = side;
  const base = id === "base";
  const attacking = typeof waiting === "string" && part("Under attack", null, loading("Attacking…"));
  const parts = explanation && [
    scores(explanation.prediction),
    doubts(explanation, base, options.asked),
    attack ? attacked(attack, options) : attacking,
    words(explanation, waiting),
    repairs(explanation, base),
  ];
  return h(
    `article.card.side.${base ? "base" : "plugin"}`,
    { "aria-label": nameOf(side) },
    h("div.bar", h("h2", base ? "Base model" : ["Plugin ", h("code", id)]), note || null),
    parts ?? (waiting ? loading("Reading…") : h("p.hint", "No answer.")),
  );
}

const part = (title, aside, ...content) =>
  h("section.part", { "data-key": title }, h("div.bar", h("h3", title), aside), content);

function scores(prediction) {
  const ranked = Object.entries(prediction.scores).sort((a, b) => b[1] - a[1]);
  const hidden = ranked.length - MAX_SCORES;
  // A filter scores a repaired text as typed too, so there a second window does not mean a long text.
  const isLong = prediction.windows > 1 && !prediction.repairs.length;
  return h(
    "div.answer",
    h("p.label", spelled(labelsOf(prediction))),
    h(
      "dl.meters",
      ranked
        .slice(0, MAX_SCORES)
        .map(([label, score]) =>
          h(
            prediction.labels.includes(label) ? "div.given" : "div",
            { vars: { share: score } },
            h("dt", spelled(label)),
            h("dd", percent(score)),
          ),
        ),
    ),
    hidden > 0 && h("p.hint", `${plural(hidden, "lower score")} not shown.`),
    prediction.stopped_early && h("p.hint", "It stopped early, so these are a typical harmless text's scores."),
    isLong && h("p.hint", `Read in ${prediction.windows} windows.`),
  );
}

/** `review` is null if the plugin can hold no text, and absent if the text only went to /predict. */
function doubts(explained, base, asked) {
  const { prediction, review } = explained;
  const { spans = [] } = prediction;
  if (!review && !prediction.review && !prediction.tamper && !spans.length) {
    const why = base ? "The base model sends nothing to review." : "This plugin has no review rule.";
    return part("Review", null, h("p.hint", review === null || base ? why : "The label stands."));
  }
  const marked = ["text", "text_pair"]
    .map((field) => [asked[field], marksOf({ spans, review }, field)])
    .filter(([, marks]) => marks.spans.length || marks.words.length);
  return part(
    "Review",
    legendOf(marked.map(([, marks]) => marks)),
    reviewOf(prediction),
    explanationOf(explained),
    marked.map(([text, marks]) => typed(text, marks)),
    worstReading(review, prediction),
  );
}

function words({ words: pieces, prediction, unweighed }, waiting) {
  const title = "Words that mattered";
  if (!pieces && waiting && !unweighed) return part(title, null, loading("Weighing…"));
  if (!pieces) return part(title, null, h("p.hint", `Not weighed. ${unweighed ?? ""}`));
  const scale = Math.max(LEAST_SCALE, ...pieces.map(({ weight }) => Math.abs(weight)));
  const matters = ({ weight }) => Math.abs(weight) >= FAINT * scale;
  const marked = ({ text, weight }) =>
    h(`mark.${weight > 0 ? "for" : "against"}`, { vars: { share: Math.abs(weight) / scale } }, spelled(text));
  const ranked = pieces.filter(matters).sort((a, b) => Math.abs(b.weight) - Math.abs(a.weight));
  // With no label given, the weights are for the nearest one, which has the prediction's score.
  const { scores: all, score } = prediction;
  const label = prediction.label ?? Object.keys(all).find((each) => all[each] === score);
  const legend = h(
    "span.legend",
    { "aria-hidden": true },
    h("mark.for", "for ", spelled(label)),
    h("mark.against", "against"),
  );
  const explained = `Log-odds of ${label} that each word adds`;
  return part(
    title,
    ranked.length > 0 && legend,
    boxed(
      pieces.map((piece) => piece.text).join(""),
      pieces.map((piece) => (matters(piece) ? marked(piece) : spelled(piece.text))),
    ),
    ranked.length
      ? h(
          "ol.ranked",
          { "aria-label": explained, title: explained },
          ranked
            .slice(0, MAX_RANKED)
            .map((piece) => h("li", h("bdi", spelled(piece.text)), " ", h("b", signed(piece.weight)))),
        )
      : h("p.hint", "No single word moves this answer much."),
  );
}

function repairs({ prediction, repaired }, base) {
  const title = "What the guard repaired";
  if (base) return part(title, null, h("p.hint", "The base model has no guard. It reads the text as it is."));
  const kinds = h(
    "span.badges",
    prediction.repairs.map((kind) => h("span.badge.good", kind)),
  );
  if (repaired) return part(title, kinds, changes(repaired.changes));
  return part(title, kinds, prediction.repairs.length === 0 && h("p.hint", "Nothing."));
}

function attacked({ name, outcome, queries, prediction, evasion }, { onUse, differ }) {
  const [tone, word, tell] = OUTCOMES[outcome];
  const now = evasion && [": it now says ", h("b", spelled(labelsOf(evasion.prediction))), "."];
  return part(
    "Under attack",
    h("span.hint", name),
    h(
      "p.outcome",
      h(`span.badge.${differ ? "plain" : tone}`, word),
      " ",
      tell(plural(queries, "query", "queries")),
      now,
    ),
    // One of the two was wrong to begin with, and to hold a wrong answer is no merit.
    differ &&
      h(
        "p.hint",
        "The attack was on its own answer, ",
        spelled(labelsOf(prediction)),
        ", which may be the wrong one.",
      ),
    evasion && [
      changes(evasion.changes),
      h("button.small", { onclick: () => onUse(evasion.text) }, "Compare on this text"),
    ],
  );
}
