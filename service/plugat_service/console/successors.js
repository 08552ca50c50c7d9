// The dialog that trains a name's next version from verdicts, or refits it to this replica's base model.

import { startJob } from "./api.js";
import { datasetChoices, listDatasets } from "./datasets.js";
import { $, offer } from "./dom.js";
import { alertOf, onSubmit, openDialog, reporting } from "./feedback.js";
import { isUsable } from "./picker.js";

const AS_BEFORE = ["", "The same as before"];
const NONE = "none"; // no data set has this id

const dialog = $("#successor");
const form = $("form", dialog);
const fields = form.elements;
let opened; // {route, name}

export const openNextVersion = (plugin) =>
  open("train-from-verdicts", plugin, `Train the next version of ${plugin.name}`, plugin.rollout);

export const openRefit = (plugin) =>
  open("refit", plugin, `Refit ${plugin.name} to this model`, Object.values(plugin.other_bases).at(-1));

/** The job goes on from the live version of `rollout`. */
function open(route, { name, versions }, title, rollout) {
  opened = { route, name };
  form.reset();
  // The service has the files of a version only if one of its jobs made it.
  const live = versions.find(({ version }) => version === rollout?.live);
  const wasUploaded = Boolean(live) && !live.job_id;
  fields.dataset.required = wasUploaded;
  for (const hint of form.querySelectorAll("[data-route]")) hint.hidden = hint.dataset.route !== route;
  fields.method.options[0].text = route === "refit" ? AS_BEFORE[1] : "As before, or the default in place of none";
  const offerFiles = (datasets) => {
    const ask = ["", datasets.length ? "Choose a file" : "Upload a file under Train first"];
    const files = datasetChoices(datasets);
    offer(fields.dataset, [wasUploaded ? ask : AS_BEFORE, ...files]);
    offer(fields.must_pass, [...(wasUploaded ? [] : [AS_BEFORE]), [NONE, "No file"], ...files]);
  };
  offerFiles([]);
  openDialog(dialog, title);
  reporting(alertOf(form), async () => offerFiles((await listDatasets()).filter(isUsable)));
}

onSubmit(form, "Starting the training failed.", async () => {
  const body = {
    name: opened.name,
    dataset_id: fields.dataset.value || undefined,
    must_pass_id: fields.must_pass.value === NONE ? null : fields.must_pass.value || undefined,
    method: fields.method.value || undefined,
    minutes: fields.minutes.valueAsNumber || undefined,
  };
  const job = await startJob(opened.route, body);
  location.hash = `#train/${job.job_id}`;
});
