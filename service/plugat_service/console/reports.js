// The dialog with a version's reports, from which it can also be evaluated.

import { download, get, post } from "./api.js";
import { datasetChoices, listDatasets } from "./dataset.js";
import { $, h, offer, render } from "./dom.js";
import { alertOf, loading, onSubmit, openDialog, reporting } from "./feedback.js";
import { failedGate, figuresOf, figureTable, warningsOf } from "./figures.js";
import { moment } from "./format.js";

const MAX_EVALUATIONS = 10;
const FILES = { html: "Full report (HTML)", json: "Figures (JSON)", jsonl: "Evasions (JSON Lines)" };

const dialog = $("#reports");
const form = $("form", dialog);
const reports = new Map(); // by job: they never change
let shown; // the version

export const evaluationsOf = (version, jobs) =>
  jobs.filter((job) => job.kind === "evaluate" && job.plugin_id === version.plugin_id);

/** Null if the store no longer has it. */
export async function reportOf({ job_id: id }) {
  if (!reports.has(id)) {
    reports.set(
      id,
      await get(`jobs/${id}/report`).catch((error) => (error.status === 404 ? null : Promise.reject(error))),
    );
  }
  return reports.get(id);
}

export function openReports(version) {
  shown = version;
  render($("#report-list"), loading("Loading reports…"));
  openDialog(dialog, `Reports of ${version.plugin_id}`);
  reporting(alertOf(form), async () => {
    const [{ jobs }, datasets] = await Promise.all([
      get(`jobs?status=succeeded&plugin_id=${version.plugin_id}`),
      listDatasets(),
    ]);
    const evaluations = await Promise.all(
      evaluationsOf(version, jobs).slice(0, MAX_EVALUATIONS).map(evaluation),
    );
    if (shown !== version) return;
    offer(
      form.elements.dataset,
      datasets.length ? datasetChoices(datasets) : [["", "Upload a file under Train first"]],
    );
    render(
      $("#report-list"),
      training(
        version,
        jobs.find((job) => job.kind === "train"),
      ),
      evaluations,
    );
  });
}

function section(title, job, formats, ...content) {
  const save = (format) =>
    reporting(alertOf(form), () =>
      download(
        `jobs/${job.job_id}/report?format=${format}`,
        `${job.plugin_id}-${job.kind}-${job.job_id}.${format}`,
      ),
    );
  return h(
    "section.stack",
    h("h3", title),
    content,
    job &&
      h(
        "div.actions.start",
        formats.map((format) => h("button.small", { onclick: () => save(format) }, FILES[format])),
      ),
  );
}

function training({ manifest, failed }, job) {
  const { clean, balanced, attacks, evasions, warnings } = manifest?.metrics ?? {};
  return section(
    "From its training, on held-out rows",
    job,
    ["html", "json"],
    failed && failedGate(),
    warningsOf(warnings),
    figureTable({ clean, balanced, ...attacks, evasions }),
  );
}

async function evaluation(job) {
  const report = await reportOf(job);
  return (
    report &&
    section(
      `Evaluation of ${moment(job.finished_at)}`,
      job,
      Object.keys(FILES),
      warningsOf(report.warnings),
      figureTable(figuresOf(report)),
    )
  );
}

onSubmit(form, async () => {
  const job = await post("evaluate", {
    plugin_id: shown.plugin_id,
    dataset_id: form.elements.dataset.value,
    samples: form.elements.samples.valueAsNumber,
    attacks: new FormData(form).getAll("attacks"),
  });
  location.hash = `#train/${job.job_id}`;
});
