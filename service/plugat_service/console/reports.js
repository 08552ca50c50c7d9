// The dialog with a version's reports, from which it can also be evaluated.

import { download, get, post, Problem, startJob, unlessMissing } from "./api.js";
import { listAttacks } from "./attacks.js";
import { datasetChoices, listDatasets } from "./datasets.js";
import { $, h, offer, render } from "./dom.js";
import { alertOf, announce, attempt, loading, onSubmit, openDialog, poller, reporting } from "./feedback.js";
import { figuresOf, figureTable, table, warningsOf } from "./figures.js";
import { falseAlarmsOf, filterTables } from "./filter-figures.js";
import { moment } from "./format.js";
import { earlyExitOf, failedGate, refitComparison, tricksOf } from "./gate.js";
import { errorOf, fileOf, isOpen, progressOf } from "./jobs.js";
import { isUsable } from "./picker.js";
import { spelled } from "./text.js";

const MAX_EVALUATIONS = 10;
const FILES = { html: "Full report (HTML)", json: "Figures (JSON)", jsonl: "Evasions (JSON Lines)" };

const dialog = $("#reports");
const form = $("form", dialog);
const reports = new Map(); // by job: they never change
let shown; // the version

/** The form starts from the command line's defaults. */
function offerAttacks({ attacks, default: usual, samples }) {
  const isUsual = ({ name }) => usual.includes(name);
  const checkbox = (attack) =>
    h(
      "label.check",
      { title: attack.about },
      h("input", { type: "checkbox", name: "attacks", value: attack.name, checked: isUsual(attack) }),
      attack.name,
    );
  $("#usual-attacks").replaceChildren(...attacks.filter(isUsual).map(checkbox));
  $("#other-attacks").replaceChildren(...attacks.filter((each) => !isUsual(each)).map(checkbox));
  form.elements.samples.value = samples;
}

export const evaluationsOf = (version, jobs) =>
  jobs.filter((job) => job.kind === "evaluate" && job.plugin_id === version.plugin_id);

/** Null if the store no longer has it. */
export async function reportOf({ job_id: id }) {
  if (!reports.has(id)) reports.set(id, await get(`jobs/${id}/report`).catch(unlessMissing));
  return reports.get(id);
}

export function openReports(version) {
  shown = version;
  render($("#report-list"), loading("Loading reports…"));
  openDialog(dialog, `Reports of ${version.plugin_id}`);
  refresh();
  form.hidden = true; // until it is this version's, or what is filled in meanwhile would be lost
  reporting(alertOf(form), async () => {
    const [attacks, all] = await Promise.all([listAttacks(version.plugin_id), listDatasets()]);
    if (shown !== version) return;
    const datasets = all.filter(isUsable);
    const first = datasets.length ? "Choose a file" : "Upload a file under Train first";
    offerAttacks(attacks);
    offer(form.elements.dataset, [["", first], ...datasetChoices(datasets)]);
  }).finally(() => shown === version && (form.hidden = false));
}

export const evaluate = (version, options) =>
  startJob("evaluate", { ...options, plugin_id: version.plugin_id });

const refresh = poller(dialog, $("#reports-error"), async () => {
  const version = shown;
  const { jobs } = await get(`jobs?plugin_id=${version.plugin_id}&limit=10000`);
  const all = evaluationsOf(version, jobs);
  const ended = all.filter((job) => !isOpen(job)).slice(0, MAX_EVALUATIONS);
  const sections = await Promise.all([...all.filter(isOpen), ...ended].map(evaluation));
  const trained = jobs.find((job) => job.kind !== "evaluate" && job.status === "succeeded");
  if (shown === version) render($("#report-list"), sections, training(version, trained));
  return all.some(isOpen) ? 1 : 5;
});

function section(job, title, about, ...content) {
  return h(
    "section.stack",
    { "data-key": job?.job_id ?? title },
    h("div", h("h3", { tabindex: -1 }, title), about && h("p.hint", spelled(about))),
    content,
  );
}

function downloads(job, formats) {
  const save = (format) =>
    attempt("The report was not downloaded.", () =>
      download(
        `jobs/${job.job_id}/report?format=${format}`,
        `${job.plugin_id}-${job.kind}-${job.job_id}.${format}`,
      ),
    );
  return h(
    "div.actions.start",
    formats.map((format) => h("button.small", { onclick: () => save(format) }, FILES[format])),
  );
}

function training({ manifest, failed }, job) {
  const metrics = manifest?.metrics ?? {};
  const { clean, balanced, attacks, evasions, must_pass, warnings } = metrics;
  return section(
    job,
    "From its training, on held-out rows",
    job && `Of ${fileOf(job)}, ${moment(job.finished_at)}`,
    failed && failedGate(metrics),
    warningsOf(warnings),
    metrics.filter && filterTables(metrics.filter),
    figureTable({ clean, balanced, ...attacks, evasions, must_pass }) ??
      (!metrics.filter && h("p.hint", "Its file holds no figures.")),
    falseAlarmsOf(metrics),
    earlyExitOf(metrics),
    tricksOf(metrics),
    refitComparison(metrics),
    job && downloads(job, ["html", "json"]),
  );
}

async function evaluation(job) {
  const about = `${job.options.attacks.join(", ") || "No attack"} on ${fileOf(job)}`;
  if (isOpen(job)) {
    const cancel = () =>
      attempt("The evaluation was not cancelled.", () => post(`jobs/${job.job_id}/cancel`).then(refresh));
    const button = h("div.actions.start", h("button.small.danger", { onclick: cancel }, "Cancel job"));
    return section(job, "Evaluation in progress", about, progressOf(job), errorOf(job), button);
  }
  const title = `Evaluation of ${moment(job.finished_at)}`;
  if (job.status !== "succeeded") return section(job, `${title}: ${job.status}`, about, errorOf(job));
  const report = await reportOf(job);
  const figures = report && [
    warningsOf(report.warnings),
    report.kind === "filter" ? filterFigures(report) : figureTable(figuresOf(report)),
  ];
  return report && section(job, title, about, figures, downloads(job, Object.keys(FILES)));
}

/** A filter's report comes already worded. */
function filterFigures({ advice, summary, tables }) {
  const row = ({ title, caveat, cells }) => [spelled(caveat ? `${title} (${caveat})` : title), ...cells];
  return [
    h("p", h("b", spelled(advice))),
    summary.map((line) => h("p", spelled(line))),
    tables.map(({ title, columns, rows, note }) => [
      table([title, ...columns], rows.map(row)),
      h("p.hint", note),
    ]),
  ];
}

onSubmit(form, "Starting the evaluation failed.", async () => {
  const attacks = new FormData(form).getAll("attacks");
  if (!attacks.length) throw new Problem("Choose at least one attack.");
  const { dataset, samples } = form.elements;
  const job = await evaluate(shown, { dataset_id: dataset.value, samples: samples.valueAsNumber, attacks });
  await refresh();
  $(`[data-key="${job.job_id}"] h3`, dialog)?.focus();
  announce("The evaluation has started.");
});
