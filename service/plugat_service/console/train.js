// The view "Train": starting a job, and keeping the jobs beside it fresh.

import { get, LONG_PATIENCE_S, post, Problem, put, session, unlessMissing } from "./api.js";
import { $, h, render } from "./dom.js";
import { alertOf, announce, empty, loading, onSubmit, poller, reporting } from "./feedback.js";
import { info } from "./info.js";
import { isOpen, jobCard, jobList, outcomeOf, titleOf } from "./jobs.js";
import { Picker, refreshPickers } from "./picker.js";
import { spelled } from "./text.js";

const LISTED_JOBS = 8;

const form = $("#train-form");
const fields = form.elements;
const onChange = () => render(alertOf(form));
const examples = new Picker($("#examples-form"), {
  onChange,
  ifBlank: "The base model's answer stands in for a missing label.",
});
const evasions = new Picker($("#evasions-form"), { onChange, ifBlank: "An evasion with no label gets the first harmful one." });
const mustPass = new Picker($("#must-pass-form"), { onChange, ifBlank: "Each row needs its right label." });
const harmfulBoxes = h("fieldset", { hidden: "" });
addControls();
let selected = null; // a job's id, as the address has it; null until there is one
let status = null; // of that job. An action's error goes when it changes.
let told = null; // the job and stage that were last seen

export async function showTrain(jobId, { arriving }) {
  selected = jobId;
  render($("#job-action-error"));
  if (arriving) {
    offerLabels();
    if (!$("#jobs").hasChildNodes()) render($("#jobs"), loading("Loading jobs…"));
    reporting(alertOf($("#examples-form")), refreshPickers);
  }
  await refresh();
  if (!arriving) $("#job-title")?.focus();
}

function addControls() {
  const select = (title, name, choices) =>
    h("label", title, h("select", { name }, choices.map(([value, text]) => h("option", { value }, text))));
  fields.watch.closest("label").replaceWith(
    select("Harmful labels", "watch", [
      ["", "As before, or found from their names"],
      ["chosen", "Choose them"],
      ["none", "None: this is not a filter"],
    ]),
    select("Start from", "start", [
      ["", "The live version, if there is one"],
      ["base", "Nothing, but keep its evasions and must-pass rows"],
      ["afresh", "Nothing, and only the files chosen here"],
    ]),
  );
  $(".fields", form).after(harmfulBoxes);
  fields.watch.onchange = () => (harmfulBoxes.hidden = fields.watch.value !== "chosen");
}

function offerLabels() {
  const box = (label) =>
    h("label.check", { "data-key": label }, h("input", { type: "checkbox", value: label }), spelled(label));
  render(harmfulBoxes, h("legend", "Labels that mean “stop this text”"), info.labels.map(box));
}

function chosenLabels() {
  const labels = [...harmfulBoxes.querySelectorAll(":checked")].map((box) => box.value);
  if (!labels.length) throw new Problem("Choose at least one harmful label.");
  return labels;
}

session.addEventListener("model", offerLabels);

const refresh = poller($("#train-view"), $("#train-error"), async () => {
  const [running, latest] = await Promise.all([get("jobs?status=running"), get(`jobs?limit=${LISTED_JOBS}`)]);
  const jobs = [...new Map([...running.jobs, ...latest.jobs].map((job) => [job.job_id, job])).values()];
  if (!selected && jobs.length && location.hash === "#train") {
    selected = jobs[0].job_id;
    history.replaceState(null, "", `#train/${selected}`); // so that Reload and Back show the same job
  }
  const id = selected;
  const job = /^\w+$/.test(id ?? "") && (await get(`jobs/${id}`).catch(unlessMissing));
  const published = job && job.kind !== "evaluate" && job.plugin_id;
  const version = published && (await get(`plugins/${job.plugin_id}`).catch(unlessMissing));
  const hasFailing = version?.manifest?.metrics?.must_pass?.failing?.length > 0;
  const failing = hasFailing ? (await get(`jobs/${id}/report`)).must_pass_failing : [];
  render(
    $("#jobs"),
    job && jobCard(job, version, { failing, onCancel: cancel, onForget: forget, onShadow: shadow }),
    !job && id && empty("There is no such job", "It may have been deleted."),
    !id && empty("No jobs yet", "Start one, and its progress and loss curve appear here."),
    jobs.some((each) => each.job_id !== id) && jobList(jobs, id),
  );
  if (job?.status !== status) render($("#job-action-error"));
  status = job?.status;
  if (job) tell(job);
  return [job, ...jobs].some((each) => each && isOpen(each)) ? 1 : 5;
});

function tell(job) {
  const stage = job.status === "running" ? (job.progress?.stage ?? "starting") : outcomeOf(job);
  if (told?.id === job.job_id && told.stage !== stage) announce(`${titleOf(job)}: ${stage}.`);
  told = { id: job.job_id, stage };
}

/** For a button that goes away once it has done its work. */
function act(path) {
  return reporting($("#job-action-error"), async () => {
    await post(path, undefined, { read: "text" });
    await refresh();
    $("#job-title")?.focus();
  });
}

const cancel = (id) => act(`jobs/${id}/cancel`);
const forget = (verdictId) => act(`reviews/${verdictId}/undo`);

function shadow({ name, plugin_id: id }) {
  return reporting($("#job-action-error"), async () => {
    const { rollout, revision } = await get(`plugins/${name}`);
    const version = Number(id.split("@")[1]);
    await put(`plugins/${name}/rollout`, { live: "base", ...rollout, shadow: version, revision });
    location.hash = "#plugins";
    announce(`${id} shadows.`);
  });
}

onSubmit(form, async () => {
  const [dataset, caught, required] = await Promise.all(
    [examples, evasions, mustPass].map((each) => each.chosen()),
  );
  if (!dataset) throw new Problem("Choose a file of examples first.");
  if (dataset === caught) throw new Problem("The examples and the evasions are the same file. Change one.");
  if (dataset.problem) throw new Problem("The examples cannot be read yet. See step 1.");
  if (caught?.problem) throw new Problem("The evasions cannot be read yet. See step 2.");
  if (required?.problem) throw new Problem("The must-pass rows cannot be read yet. See step 3.");
  const options = {
    name: fields.plugin.value.trim(),
    dataset_id: dataset.dataset_id,
    evasions_id: caught?.dataset_id,
    must_pass_id: required?.dataset_id,
    method: fields.method.value,
    minutes: fields.minutes.valueAsNumber,
    watch: fields.watch.value === "chosen" ? chosenLabels() : fields.watch.value,
    start_from: fields.start.value && "base",
    synonyms: fields.synonyms.value,
  };
  if (!/^[A-Za-z0-9][\w.-]*$/.test(options.name)) {
    throw new Problem("A name takes letters, digits, “.”, “_” and “-”, and starts with a letter or a digit.");
  }
  const given = Object.fromEntries(Object.entries(options).filter(([, value]) => value));
  const without = fields.start.value === "afresh" ? { evasions_id: null, must_pass_id: null } : {};
  const job = await post("train-plugin", { ...without, ...given }, { seconds: LONG_PATIENCE_S });
  location.hash = `#train/${job.job_id}`;
});
