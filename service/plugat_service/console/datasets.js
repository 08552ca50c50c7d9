// The uploaded files of examples, and what is shown of one.

import { fileNames, get } from "./api.js";
import { h } from "./dom.js";
import { count, moment, plural, size } from "./format.js";
import { directionOf, spelled, spelledPlainly } from "./text.js";

const MAX_LABELS = 8;
const MAX_UNKNOWN = 5;

/** Newest first. */
export async function listDatasets() {
  const { datasets } = await get("datasets");
  for (const dataset of datasets) fileNames.set(dataset.dataset_id, nameOf(dataset));
  return datasets.filter(({ kind }) => kind === "examples");
}

export const nameOf = (dataset) => dataset.filename ?? dataset.dataset_id;

export const datasetChoices = (list) =>
  list.map((dataset) => [
    dataset.dataset_id,
    `${spelledPlainly(nameOf(dataset))} (${moment(dataset.created_at)})`,
  ]);

/** `roles` gives a word for each heading that is in use. */
export function firstRows({ columns, rows }, roles) {
  const shown = columns.slice(0, Object.values(rows)[0]?.length ?? 0);
  if (!shown.length) return null;
  const heading = (name) =>
    h("th", { scope: "col" }, spelled(name), roles.has(name) && h("span.badge.good", roles.get(name)));
  return h(
    "div.preview",
    { role: "group", "aria-label": "First rows", tabindex: 0 },
    h(
      "table",
      h("thead", h("tr", h("th", { scope: "col" }, "Row"), shown.map(heading))),
      h(
        "tbody",
        Object.entries(rows).map(([number, cells]) =>
          h(
            "tr",
            h("th", { scope: "row" }, number),
            cells.map((cell) => h("td", h("div", { dir: directionOf(cell) }, spelled(cell)))),
          ),
        ),
      ),
    ),
  );
}

/** `ifBlank` says what becomes of a row that has no label. */
export function contents({ rows, format, bytes, labels, label_counts: written }, { ifBlank, modelLabels }) {
  const counts = Object.entries(labels?.known ?? written).sort((a, b) => b[1] - a[1]);
  const unknown = Object.entries(labels?.unknown ?? {});
  const blank = labels?.blank.count ?? 0;
  const meter = ([label, amount]) =>
    h("div.given", { vars: { share: amount / rows } }, h("dt", spelled(label)), h("dd", count(amount)));
  return [
    h("p.figures", h("b", plural(rows, "row")), h("span.hint", `${format.toUpperCase()}, ${size(bytes)}`)),
    counts.some(([, amount]) => amount) && h("dl.meters", counts.slice(0, MAX_LABELS).map(meter)),
    counts.length > MAX_LABELS && h("p.hint", `And ${plural(counts.length - MAX_LABELS, "more label")}.`),
    unknown.length > 0 && unknownLabels(unknown, modelLabels),
    blank > 0 &&
      h(
        "p.notice.warn",
        blank === rows ? "No row has a label." : `No label in ${whichRows(labels.blank)}.`,
        ` ${ifBlank}`,
      ),
  ];
}

function unknownLabels(unknown, modelLabels) {
  const rest = unknown.slice(MAX_UNKNOWN).reduce((sum, [, rows]) => sum + rows.count, 0);
  const known = modelLabels.slice(0, MAX_LABELS).join(", ") + (modelLabels.length > MAX_LABELS ? ", …" : "");
  return h(
    "div.notice.bad",
    h("p", "Some labels are not the model's (", spelled(known), "). Correct the file and choose it again."),
    h(
      "ul",
      { "aria-label": "Unknown labels" },
      unknown
        .slice(0, MAX_UNKNOWN)
        .map(([label, rows]) => h("li", h("b", spelled(label)), ` in ${whichRows(rows)}`)),
      rest > 0 && h("li", `Others in ${plural(rest, "more row")}`),
    ),
  );
}

function whichRows({ count: amount, first }) {
  const more = amount > first.length ? ` and ${count(amount - first.length)} more` : "";
  return `${amount === 1 ? "row" : "rows"} ${first.join(", ")}${more}`;
}
