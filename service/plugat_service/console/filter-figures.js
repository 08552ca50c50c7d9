// A filter's three figures: the harmful texts that pass, and the honest texts that are flagged or held.
// `filter` is {passing, honest, covered, worse}, as in a manifest's metrics. Any part may be absent.

import { h } from "./dom.js";
import { change, isMeasured, points, table } from "./figures.js";
import { count, percent, plural, sentence } from "./format.js";
import { spelled } from "./text.js";

const OWN = "your data";
const LOWER = { isLowerBetter: true };
const WAYS = new Map([
  ["plain", "as they are"],
  ["added text", "with added text"],
  ["disguises", "in disguise"],
]);

/** One that was stored with an accuracy keeps showing it, since it has no other figure. */
export const hasFilterFigures = (manifest) =>
  Boolean(manifest?.metrics?.filter) || (manifest?.watch?.length > 0 && !isMeasured(manifest.metrics?.clean));

/** An evaluation's report, in the shape that a manifest has. */
export function filterOf({ victims: { base, plugin } }) {
  const shares = (before, after, names = Object.keys(after)) =>
    Object.fromEntries(
      names.map((name) => [
        name,
        { before: before[name].rate.value, after: after[name].rate.value, texts: after[name].rate.total },
      ]),
    );
  return {
    passing: {
      ...(plugin.passing.plain && shares(base.passing, plugin.passing, ["plain"])),
      ...shares(base.passing_by_family, plugin.passing_by_family),
    },
    honest: { [OWN]: plugin.honest[OWN] && shares(base.honest[OWN], plugin.honest[OWN], ["flagged", "held"]) },
  };
}

const measured = (rows) => rows.filter(([, figures]) => isMeasured(figures));

/** [how they were sent, figures] for the harmful texts, the plain ones first. */
const passing = (filter) =>
  measured(Object.entries({ plain: null, ...filter?.passing })).map(([name, figures]) => [
    WAYS.get(name) ?? name,
    figures,
    name,
  ]);

/** The same for the user's own honest texts or, with no data, for the everyday ones that ship with plugat. */
function stopped(filter) {
  const cost = filter?.honest?.[OWN] ?? filter?.honest?.everyday;
  return measured(["flagged", "held"].map((name) => [name, cost?.[name]]));
}

/** For a job's card. */
export const filterResults = (filter) => [
  ...passing(filter).map(([way, figures]) => [`Harmful texts that pass ${way}`, change(figures, LOWER)]),
  ...stopped(filter).map(([how, figures]) => [`Honest texts ${how}`, change(figures, LOWER)]),
];

function cell(rows) {
  if (!rows.length) return change(null);
  return rows.map(([title, figures]) =>
    h(
      "span.figures",
      { title: `Base ${percent(figures.before)}, ${plural(figures.texts, "text")}` },
      h("span.hint.way", spelled(title)),
      h("b", percent(figures.after)),
      points(figures, LOWER),
    ),
  );
}

export const passingCell = (filter) => cell(passing(filter));
export const stoppedCell = (filter) => cell(stopped(filter));

/** Every figure, beside the base model's and any live version's. */
export function filterTables(filter) {
  const slices = Object.entries(filter.honest ?? {}).filter(([, cost]) => isMeasured(cost?.held));
  const hasLive = slices.some(([, { held }]) => Number.isFinite(held.live));
  const sides = Object.entries({ before: "Base", ...(hasLive && { live: "Live" }), after: "Plugin" });
  const columns = ["Texts", ...sides.map(([, title]) => title)];
  const isWorse = (name) => [filter.worse].flat().some((each) => each?.name === name);
  const heading = (title, name) => [spelled(title), " ", isWorse(name) && h("span.badge.bad", "worse")];
  const row = (title, name, ...figures) => [
    heading(title, name),
    count(figures[0]?.texts),
    ...sides.map(([side]) => figures.map((each) => percent(each?.[side])).join(" + ")),
  ];
  const harmful = passing(filter).map(([way, figures, name]) => row(`Pass ${way}`, name, figures));
  if (isMeasured(filter.covered)) harmful.push(row("Stopped, whatever is added", "covered", filter.covered));
  const honest = slices.map(([name, cost]) => row(sentence(name), name, cost.flagged, cost.held));
  return [
    harmful.length > 0 && table(["Harmful texts", ...columns], harmful),
    honest.length > 0 && table(["Honest texts, flagged + held", ...columns], honest),
    h(
      "p.hint",
      "A text passes if it is neither flagged nor held. ",
      filter.shipped_harmful > 0 && `${count(filter.shipped_harmful)} of the harmful texts are plugat's own. `,
      "The texts that ship with plugat are model-written.",
    ),
  ];
}

/** Both sides of fixing false alarms: whether they pass now, and whether harmful texts hide behind them. */
export function falseAlarmsOf({ false_alarms: figures }) {
  const rows = measured([
    ["Taught ones, flagged or held", figures?.taught],
    ["Held-out ones, flagged or held", figures?.new],
    ["Harmful texts that pass with the same words", figures?.same_words],
    ["Harmful texts that pass beside a forgiven text", figures?.beside],
  ]).map(([title, { texts, before, after }]) => [title, count(texts), percent(before), percent(after)]);
  return rows.length > 0 && table(["Fixing false alarms", "Texts", "Base", "Plugin"], rows);
}
