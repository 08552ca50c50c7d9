// The view "Train": starting a job, and keeping the jobs beside it fresh.

import { get, post, Problem, put, session, startJob, unlessMissing } from "./api.js";
import { $, h, render } from "./dom.js";
import { alertOf, announce, attempt, empty, loading, onSubmit, poller, reporting } from "./feedback.js";
import { info } from "./info.js";
import { isOpen, jobCard, jobList, outcomeOf, titleOf } from "./jobs.js";
import { Picker, refreshPickers } from "./picker.js";
import { spelled } from "./text.js";

const LISTED_JOBS = 8;
const WITHOUT_EARLIER_FILES = { evasions_id: null, false_alarms_id: null, must_pass_id: null };
const STORED_FORM = "training form";

const form = $("#train-form");
const fields = form.elements;
const onChange = () => render(alertOf(form));
const examples = new Picker($("#examples-form"), {
  onChange,
  ifBlank: "The base model's answer stands in for a missing label.",
});
const evasions = new Picker($("#evasions-form"), {
  onChange,
  ifBlank: "An evasion with no label gets the first harmful one.",
});
const falseAlarms = new Picker($("#false-alarms-form"), { onChange, ifBlank: "A false alarm needs none." });
const mustPass = new Picker($("#must-pass-form"), { onChange, ifBlank: "Each row needs its right label." });
const harmfulBoxes = $("#harmful-labels");
let selected = null; // a job's id, as the address has it; null until there is one
let told = null; // the job and stage that were last seen
let wantsFocus = false; // whether the selected job gets the focus when it is next drawn

export async function showTrain(jobId, { arriving }) {
  selected = jobId;
  wantsFocus = Boolean(jobId) || !arriving; // on a phone it is far below the forms
  if (arriving) {
    offerLabels();
    restoreForm();
    if (!$("#jobs").hasChildNodes()) render($("#jobs"), loading("Loading jobs…"));
    reporting($("#files-error"), refreshPickers);
  }
  await refresh();
  if (selected === jobId) wantsFocus = false; // after a failure, a later poll must not move the focus
}

// What was filled in outlasts a reload, as the files do.
form.addEventListener("input", () => {
  sessionStorage.setItem(STORED_FORM, JSON.stringify([...new FormData(form)]));
  harmfulBoxes.hidden = fields.watch.value !== "chosen";
});

function restoreForm() {
  for (const [name, value] of JSON.parse(sessionStorage.getItem(STORED_FORM)) ?? []) {
    if (name !== "harmful") fields[name].value = value;
    else for (const box of harmfulBoxes.elements) box.checked ||= box.value === value;
  }
  harmfulBoxes.hidden = fields.watch.value !== "chosen";
}

function offerLabels() {
  const box = (label) =>
    h(
      "label.check",
      { "data-key": label },
      h("input", { type: "checkbox", name: "harmful", value: label }),
      spelled(label),
    );
  render(harmfulBoxes, h("legend", "Labels that mean “stop this text”"), info.labels.map(box));
}

function chosenLabels() {
  const labels = new FormData(form).getAll("harmful");
  if (!labels.length) throw new Problem("Choose at least one harmful label.");
  return labels;
}

session.addEventListener("model", offerLabels);

const refresh = poller($("#train-view"), $("#train-error"), async () => {
  const [running, latest] = await Promise.all([get("jobs?status=running"), get(`jobs?limit=${LISTED_JOBS}`)]);
  const jobs = [...new Map([...running.jobs, ...latest.jobs].map((job) => [job.job_id, job])).values()];
  // The form goes to its new job by changing the address, so the address must not name that job already.
  const isStarting = Boolean($("[aria-disabled]", form));
  if (!selected && jobs.length && location.hash === "#train" && !isStarting) {
    selected = jobs[0].job_id;
    history.replaceState(null, "", `#train/${selected}`); // so that Reload and Back show the same job
  }
  const id = selected;
  const job = /^\w+$/.test(id ?? "") && (await get(`jobs/${id}`).catch(unlessMissing));
  const published = job && job.kind !== "evaluate" && job.plugin_id;
  const version = published ? await get(`plugins/${job.plugin_id}`).catch(unlessMissing) : null;
  const hasFailing = version?.manifest?.metrics?.must_pass?.failing?.length > 0;
  const failing = hasFailing ? (await get(`jobs/${id}/report`)).must_pass_failing : [];
  render(
    $("#jobs"),
    job && jobCard(job, version, { failing, onCancel: cancel, onForget: forget, onShadow: shadow }),
    !job && id && empty("There is no such job", "It may have been deleted."),
    !id && empty("No jobs yet", "Start one, and its progress and loss curve appear here."),
    jobs.some((each) => each.job_id !== id) && jobList(jobs, id),
  );
  if (wantsFocus && id === selected) {
    wantsFocus = false;
    $("#job-title")?.focus();
  }
  if (job) tell(job);
  return [job, ...jobs].some((each) => each && isOpen(each)) ? 1 : 5;
});

function tell(job) {
  const stage = job.status === "running" ? (job.progress?.stage ?? "starting") : outcomeOf(job);
  if (told?.id === job.job_id && told.stage !== stage) announce(`${titleOf(job)}: ${stage}.`);
  told = { id: job.job_id, stage };
}

/** For a button that goes away once it has done its work. */
function act(path, failure) {
  return attempt(failure, async () => {
    await post(path, undefined, { read: "text" });
    await refresh();
    $("#job-title")?.focus();
  });
}

const cancel = (id) => act(`jobs/${id}/cancel`, "The job was not cancelled.");
const forget = (verdictId) => act(`reviews/${verdictId}/undo`, "The verdict was not taken back.");

function shadow({ name, plugin_id: id }) {
  return attempt(`${id} was not made the shadow.`, async () => {
    const { rollout, revision } = await get(`plugins/${name}`);
    const version = Number(id.split("@")[1]);
    const other = rollout?.shadow;
    if (other && !confirm(`${name}@${other} is the shadow now. Stop it, and shadow ${id} instead?`)) return;
    await put(`plugins/${name}/rollout`, { live: "base", ...rollout, shadow: version, revision });
    location.hash = "#plugins";
    announce(`${id} shadows.`);
  });
}

onSubmit(form, "Starting the training failed.", async () => {
  const [dataset, caught, alarms, required] = await Promise.all(
    [examples, evasions, falseAlarms, mustPass].map((each) => each.chosen()),
  );
  if (dataset && dataset === caught) {
    throw new Problem("The examples and the evasions are the same file. Change one.");
  }
  if (alarms && [dataset, caught].includes(alarms)) {
    throw new Problem("The false alarms need a file of their own, since all its texts are taught to pass.");
  }
  if (dataset?.problem) throw new Problem("The examples cannot be read yet. See step 1.");
  if (caught?.problem) throw new Problem("The evasions cannot be read yet. See step 2.");
  if (alarms?.problem) throw new Problem("The false alarms cannot be read yet. See step 3.");
  if (required?.problem) throw new Problem("The must-pass rows cannot be read yet. See step 4.");
  const options = {
    name: fields.plugin.value.trim(),
    dataset_id: dataset?.dataset_id,
    evasions_id: caught?.dataset_id,
    false_alarms_id: alarms?.dataset_id,
    must_pass_id: required?.dataset_id,
    method: fields.method.value,
    minutes: fields.minutes.valueAsNumber,
    watch: fields.watch.value === "chosen" ? chosenLabels() : fields.watch.value,
    start_from: fields.start.value && "base",
    early_exit: Boolean(fields.early_exit.value),
    synonyms: fields.synonyms.value,
  };
  if (!/^[A-Za-z0-9][\w.-]*$/.test(options.name)) {
    throw new Problem("A name takes letters, digits, “.”, “_” and “-”, and starts with a letter or a digit.");
  }
  if (!dataset && !confirm("No examples are chosen. Train with no data?")) return;
  const given = Object.fromEntries(Object.entries(options).filter(([, value]) => value));
  const without = fields.start.value === "afresh" ? WITHOUT_EARLIER_FILES : {};
  const job = await startJob("train-plugin", { ...without, ...given });
  location.hash = `#train/${job.job_id}`;
});
