// The view "Train": starting a job, and keeping the jobs beside it fresh.

import { get, post, Problem } from "./api.js";
import { chosenDataset, showDatasets } from "./dataset.js";
import { $, offer, render } from "./dom.js";
import { alertOf, announce, empty, loading, onSubmit, poller, reporting } from "./feedback.js";
import { isOpen, jobCard, jobList, titleOf } from "./jobs.js";

const LISTED_JOBS = 8;

const form = $("#train-form");
const fields = form.elements;
let selected = null; // a job's id; null for the newest
let told = null; // the job and stage that were last seen

export function showTrain(info, jobId) {
  if (/^\w+$/.test(jobId ?? "")) selected = jobId;
  offer(fields.watch, [["", "None"], ...info.labels.map((label) => [label, label])]);
  if (!$("#jobs").hasChildNodes()) render($("#jobs"), loading("Loading jobs…"));
  reporting(alertOf($("#data-form")), () => showDatasets(info.limits));
  refresh();
}

const refresh = poller($("#train-view"), $("#train-error"), async () => {
  const { jobs } = await get(`jobs?limit=${LISTED_JOBS}`);
  const id = selected ?? jobs[0]?.job_id;
  if (!id) {
    render($("#jobs"), empty("No jobs yet", "Start one, and its progress and loss curve appear here."));
    return 5;
  }
  const job = await get(`jobs/${id}`).catch((error) => {
    if (error.status === 404) selected = null;
    throw error;
  });
  const version =
    job.kind === "train" &&
    job.plugin_id &&
    (await get(`plugins/${job.plugin_id}`).catch((error) => {
      if (error.status !== 404) throw error; // it may have been deleted since
    }));
  render(
    $("#jobs"),
    jobCard(job, version, { onCancel: cancel }),
    jobs.length > 1 && jobList(jobs, id, { onSelect: select }),
  );
  tell(job);
  return [job, ...jobs].some(isOpen) ? 1 : 5;
});

function tell(job) {
  const stage = job.status === "running" ? (job.progress?.stage ?? "starting") : job.status;
  if (told?.id === job.job_id && told.stage !== stage) announce(`${titleOf(job)}: ${stage}.`);
  told = { id: job.job_id, stage };
}

async function select(id) {
  selected = id;
  await refresh();
  $("#job-title")?.focus();
}

function cancel(id) {
  return reporting($("#cancel-error"), async () => {
    await post(`jobs/${id}/cancel`);
    await select(id);
  });
}

onSubmit(form, async () => {
  const dataset = chosenDataset();
  if (!dataset) throw new Problem("Choose a file of examples first.");
  const options = {
    name: fields.plugin.value.trim(),
    dataset_id: dataset.dataset_id,
    method: fields.method.value,
    minutes: fields.minutes.valueAsNumber,
    watch: fields.watch.value,
    evasions_id: fields.evasions.value,
    synonyms: fields.synonyms.value,
  };
  if (!/^[A-Za-z0-9][\w.-]*$/.test(options.name)) {
    throw new Problem("A name takes letters, digits, “.”, “_” and “-”, and starts with a letter or a digit.");
  }
  const job = await post(
    "train-plugin",
    Object.fromEntries(Object.entries(options).filter(([, value]) => value)),
  );
  history.replaceState(null, "", `#train/${job.job_id}`);
  await select(job.job_id);
});
