// Uploading a file of examples, and showing what is in it.

import { get, Problem, remove, upload } from "./api.js";
import { $, h, offer, render } from "./dom.js";
import { alertOf, announce, onSubmit } from "./feedback.js";
import { count, moment, plural, size } from "./format.js";
import { spelled, spelledPlainly } from "./text.js";

const MAX_LABELS = 8;
const MAX_COLUMNS = 24;
const COLUMN_FIELDS = ["text_column", "label_column", "text_pair_column"];

const form = $("#data-form");
const fields = form.elements;
const progress = $("#upload-progress");
let datasets = [];
let limits;
let file = null; // the one last chosen, kept so that it can be read with other columns
let readAs = null; // the data set that it became

export const chosenDataset = () => datasets.find((dataset) => dataset.dataset_id === fields.dataset.value);

/** The uploaded files of examples, newest first. */
export const listDatasets = async () =>
  (await get("datasets")).datasets.filter(({ kind }) => kind === "examples");

export const datasetChoices = (list) =>
  list.map((dataset) => [
    dataset.dataset_id,
    `${spelledPlainly(dataset.filename ?? dataset.dataset_id)} (${moment(dataset.created_at)})`,
  ]);

export async function showDatasets(serviceLimits, select) {
  limits = serviceLimits;
  datasets = await listDatasets();
  offer(fields.dataset, [...datasetChoices(datasets), ["", "None"]]);
  offer($("#train-form").elements.evasions, [["", "None"], ...datasetChoices(datasets)]);
  if (select) fields.dataset.value = select;
  draw();
}

function draw() {
  const dataset = chosenDataset();
  $("#uploaded").hidden = datasets.length === 0;
  $("#column-names").hidden = !file || (dataset && dataset.dataset_id !== readAs);
  render(
    $("#columns"),
    dataset?.columns.map((value) => h("option", { value })),
  );
  render($("#dataset"), dataset && summary(dataset));
}

function summary({ rows, format, bytes, columns, label_counts: labelCounts }) {
  const labels = Object.entries(labelCounts).sort((a, b) => b[1] - a[1]);
  const rest = (list, shown, name) =>
    list.length > shown && h("p.hint", `And ${plural(list.length - shown, name)}.`);
  return [
    h("p.figures", h("b", plural(rows, "row")), h("span.hint", `${format.toUpperCase()}, ${size(bytes)}`)),
    h("h3", "Columns"),
    h(
      "ul.badges",
      { "aria-label": "Columns" },
      columns.slice(0, MAX_COLUMNS).map((name) => h("li.badge.plain", spelled(name))),
    ),
    rest(columns, MAX_COLUMNS, "more column"),
    h("h3", "Labels"),
    labels.length
      ? h(
          "dl.meters",
          labels
            .slice(0, MAX_LABELS)
            .map(([label, amount]) =>
              h(
                "div.given",
                { vars: { share: amount / rows } },
                h("dt", spelled(label)),
                h("dd", count(amount)),
              ),
            ),
        )
      : h(
          "p.notice.warn",
          "No labels were found in a label column. Rows with no label get the base model's answer.",
        ),
    rest(labels, MAX_LABELS, "more label"),
  ];
}

async function read() {
  const sent = file;
  const named = COLUMN_FIELDS.map((name) => [name, fields[name].value.trim()]).filter(([, value]) => value);
  const query = new URLSearchParams([["filename", [...sent.name].slice(0, 255).join("")], ...named]);
  fields.dataset.value = ""; // or a failed upload would leave an older file chosen for training
  draw();
  if (sent.size > limits.max_dataset_mb * 2 ** 20) {
    throw new Problem(
      `The file has ${size(sent.size)}; the limit is ${limits.max_dataset_mb} MB (--max-dataset-mb).`,
    );
  }
  if (sent.size === 0) throw new Problem("The file is empty.");
  announce("Uploading…");
  progress.hidden = false;
  try {
    const dataset = await upload(`datasets?${query}`, sent, (share) =>
      share < 1 ? (progress.value = share) : progress.removeAttribute("value"),
    ); // then the service reads it
    const replaced = readAs;
    readAs = dataset.dataset_id;
    if (replaced) await remove(`datasets/${replaced}`).catch(() => {}); // if it stays, it only lengthens the list
    await showDatasets(limits, dataset.dataset_id);
    announce(`Read ${plural(dataset.rows, "row")}.`);
  } catch (error) {
    if (error.status !== 422) throw error;
    $("#column-names").open = true;
    throw new Problem(
      error.message.replace(/^upload/, () => sent.name).replace("with --text-column", "below"),
    );
  } finally {
    progress.hidden = true;
  }
}

onSubmit(form, read);

fields.file.addEventListener("change", () => {
  const [chosen] = fields.file.files;
  fields.file.value = ""; // so that the same file can be chosen again, once it is mended
  if (!chosen) return;
  if (!progress.hidden)
    return render(alertOf(form), "One file is being uploaded. Choose the next when it is done.");
  [file, readAs] = [chosen, null];
  for (const name of COLUMN_FIELDS) fields[name].value = "";
  form.requestSubmit();
});

fields.dataset.addEventListener("change", draw);
