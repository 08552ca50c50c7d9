// What was measured: the base model's accuracy beside the plugin's.

import { h } from "./dom.js";
import { count, percent, plural, signed } from "./format.js";
import { spelled } from "./text.js";

export const isMeasured = (figures) => Number.isFinite(figures?.before) && Number.isFinite(figures?.after);

export function points({ before, after }, { isLowerBetter = false } = {}) {
  const gain = Math.round(1000 * (after - before)) / 10;
  return h(
    `span.gain.${gain === 0 ? "level" : gain < 0 === isLowerBetter ? "better" : "worse"}`,
    signed(gain),
    h("span.unseen", " points"),
  );
}

/** `figures` are {before, after, texts}, as in a plugin's manifest. */
export function change(figures, options) {
  if (!isMeasured(figures)) return h("span.hint", "Not measured");
  return [
    h("span.figures", h("b", percent(figures.after)), " ", points(figures, options)),
    h("span.hint", `base ${percent(figures.before)}, ${plural(figures.texts, "text")}`),
  ];
}

/** A report of accuracies as a manifest has it: {test: {before, after, texts}}. */
export function figuresOf(report) {
  const { base, plugin } = report.victims;
  return Object.fromEntries(
    Object.entries(plugin.tests).map(([test, { accuracy }]) => [
      test,
      { before: base.tests[test].accuracy.value, after: accuracy.value, texts: accuracy.total },
    ]),
  );
}

const TESTS = new Map([
  ["clean", "Clean"],
  ["balanced", "Clean, each label counting equally"],
  ["unattacked", "Attacked texts, as they came"],
  ["worst", "Held under every attack"],
  ["evasions", "Held-out evasions"],
  ["must_pass", "Must-pass rows"],
]);

export function figureTable(tests) {
  const rows = Object.entries(tests).filter(([, figures]) => isMeasured(figures));
  if (!rows.length) return null;
  return table(
    ["Accuracy", "Texts", "Base", "Plugin", "Points"],
    rows.map(([test, figures]) => [
      spelled(TESTS.get(test) ?? test),
      count(figures.texts),
      percent(figures.before),
      percent(figures.after),
      points(figures),
    ]),
  );
}

/** Each row begins with its heading. */
export function table(columns, rows) {
  return h(
    "table.report",
    h(
      "thead",
      h(
        "tr",
        columns.map((column) => h("th", { scope: "col" }, column)),
      ),
    ),
    h(
      "tbody",
      rows.map(([title, ...cells]) =>
        h(
          "tr",
          h("th", { scope: "row" }, title),
          cells.map((cell) => h("td", cell)),
        ),
      ),
    ),
  );
}

export const warningsOf = (warnings) =>
  Array.isArray(warnings) && warnings.map((warning) => h("p.notice.warn", spelled(warning)));
