// The dialog that trains a name's next version from verdicts, or refits it to this replica's base model.

import { LONG_PATIENCE_S, post } from "./api.js";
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

export const openNextVersion = ({ name }) =>
  open("train-from-verdicts", name, `Train the next version of ${name}`, "Up to 2");

export const openRefit = ({ name }) => open("refit", name, `Refit ${name} to this model`, "As before");

function open(route, name, title, minutes) {
  opened = { route, name };
  form.reset();
  fields.minutes.placeholder = minutes;
  for (const hint of form.querySelectorAll("[data-route]")) hint.hidden = hint.dataset.route !== route;
  const offerFiles = (datasets) => {
    offer(fields.dataset, [AS_BEFORE, ...datasetChoices(datasets)]);
    offer(fields.must_pass, [AS_BEFORE, [NONE, "No file"], ...datasetChoices(datasets)]);
  };
  offerFiles([]);
  openDialog(dialog, title);
  reporting(alertOf(form), async () => offerFiles((await listDatasets()).filter(isUsable)));
}

onSubmit(form, async () => {
  const body = {
    name: opened.name,
    dataset_id: fields.dataset.value || undefined,
    must_pass_id: fields.must_pass.value === NONE ? null : fields.must_pass.value || undefined,
    method: fields.method.value || undefined,
    minutes: fields.minutes.valueAsNumber || undefined,
  };
  const job = await post(opened.route, body, { seconds: LONG_PATIENCE_S });
  location.hash = `#train/${job.job_id}`;
});
