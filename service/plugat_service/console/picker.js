// Choosing the file for one role in a job: uploading it, saying which column is which, and deleting it.

import { get, LONG_PATIENCE_S, patch, Problem, remove, upload } from "./api.js";
import { contents, datasetChoices, firstRows, listDatasets, nameOf } from "./datasets.js";
import { $, offer, render } from "./dom.js";
import { alertOf, announce, attempt } from "./feedback.js";
import { plural, size } from "./format.js";
import { info } from "./info.js";
import { spelled, spelledPlainly } from "./text.js";

// Each part of an example, with the headings that the service takes for it unless it is told another.
const USUAL = { text: ["text"], label: ["label", "labels", "label.responses"], text_pair: ["text_pair"] };
const WORDS = { text: "text", label: "label", text_pair: "second text" };
const PARTS = Object.keys(USUAL);
const byPart = (valueOf) => Object.fromEntries(PARTS.map((part) => [part, valueOf(part)]));
const DEFAULTS = byPart((part) => USUAL[part][0]);

const pickers = [];
let datasets = [];
let listing = Promise.resolve(); // the latest call for `datasets`

export async function refreshPickers() {
  // One after another, or a slow answer could take away a file that has been uploaded since.
  const list = async () => (datasets = await listDatasets());
  await (listing = listing.then(list, list));
  await Promise.all(pickers.map((picker) => picker.draw()));
}

const normal = (name) => name.toLowerCase().replace(/[\s_-]+/g, "_");

/** The heading that the service reads for a part, when it is given this name. */
function headingFor(part, name, headings) {
  const names = name === DEFAULTS[part] ? USUAL[part] : [name];
  const alike = (each) => headings.find((heading) => normal(heading) === normal(each));
  return headings.find((heading) => heading === name) ?? names.map(alike).find(Boolean) ?? "";
}

const asFields = (names) => Object.fromEntries(PARTS.map((part) => [`${part}_column`, names[part]]));

export class Picker {
  #form;
  #options;
  #names = DEFAULTS; // as the user last chose them. The next file is read with them, if it has them.
  #latestNames; // of several quick choices, only the last is sent
  #previews = new Map();
  #uploading = new AbortController();
  #work = Promise.resolve();
  #isBusy = false;

  /** `ifBlank` says what becomes of a row with no label. `onChange` is called when the choice changes. */
  constructor(form, options) {
    [this.#form, this.#options] = [form, options];
    form.append($("#picker").content.cloneNode(true));
    const { file, dataset, discard, without } = form.elements;
    file.addEventListener("change", () => {
      const [chosen] = file.files;
      file.value = ""; // so that the same file can be chosen again, once it is corrected
      if (!chosen) return;
      this.#uploading.abort();
      const { signal } = (this.#uploading = new AbortController());
      this.#inTurn(() => this.#upload(chosen, signal));
    });
    dataset.addEventListener("change", () => {
      this.#choose(datasets.find((each) => each.dataset_id === dataset.value));
      this.#inTurn(() => this.draw());
    });
    without.addEventListener("click", () => {
      this.#choose(null);
      this.#inTurn(() => this.draw());
      file.focus(); // the button goes
    });
    for (const part of PARTS) form.elements[part].addEventListener("change", () => this.#chooseColumn(part));
    discard.addEventListener("click", () => this.#delete());
    pickers.push(this);
  }

  // The choice outlasts a reload. No file is ever chosen for the user, since a file has no role of its own.
  // It has a name but no id until the file's upload has succeeded.
  get #choice() {
    return JSON.parse(sessionStorage.getItem(`file of ${this.#form.id}`)) ?? {};
  }
  #choose(dataset) {
    const choice = dataset ? { id: dataset.dataset_id, name: nameOf(dataset) } : {};
    sessionStorage.setItem(`file of ${this.#form.id}`, JSON.stringify(choice));
  }
  get #id() {
    return this.#choice.id;
  }
  get #dataset() {
    return datasets.find((dataset) => dataset.dataset_id === this.#id);
  }

  /** The data set, or undefined, once the files are listed and any upload or change of columns has ended. */
  async chosen() {
    await Promise.allSettled([listing, this.#work]); // a failure has been reported
    if (this.#missing) throw new Problem(`${this.#missing} Choose a file again, or go without it.`);
    return this.#dataset;
  }

  /** A sentence, if the file that was chosen was refused, or has been deleted. */
  get #missing() {
    const { name } = this.#choice;
    return name && !this.#dataset ? `The service does not have “${name}”.` : null;
  }

  #drawMissing() {
    const notice = $(".missing", this.#form);
    notice.hidden = !this.#missing || this.#isBusy;
    render($("span", notice), this.#missing && spelled(this.#missing));
  }

  async draw() {
    const [form, dataset] = [this.#form, this.#dataset];
    offer(form.elements.dataset, [["", "None"], ...datasetChoices(datasets)]);
    form.elements.dataset.value = dataset?.dataset_id ?? "";
    $(".uploaded", form).hidden = datasets.length === 0;
    form.elements.discard.hidden = !dataset;
    this.#drawMissing();
    const summary = dataset && !dataset.problem;
    render(
      $(".contents", form),
      summary && contents(dataset, { ...this.#options, modelLabels: info.labels }),
    );
    if (!this.#previews.has(this.#previewKey(dataset))) this.#drawColumns(null);
    const preview = dataset && (await this.#preview(dataset));
    if (dataset === this.#dataset) this.#drawColumns(dataset, preview);
  }

  #drawColumns(dataset, preview) {
    const form = this.#form;
    $(".fields", form).hidden = !dataset;
    const roles = new Map();
    for (const part of dataset ? PARTS : []) {
      const heading = headingFor(part, dataset.column_roles[part], preview.columns);
      const canBeNone = !headingFor(part, DEFAULTS[part], preview.columns) || !heading;
      const choices = preview.columns.map((name) => [name, spelledPlainly(name)]);
      const none = part === "text" ? !heading && ["", "Choose…"] : canBeNone && ["", "None"];
      offer(form.elements[part], [none, ...choices].filter(Boolean));
      form.elements[part].value = heading;
      roles.set(heading, WORDS[part]);
    }
    render($(".first-rows", form), dataset && firstRows(preview, roles));
    const problem = form.elements.text.value
      ? dataset?.problem?.replace(/^upload/, () => nameOf(dataset))
      : dataset && "Choose the column that holds the texts.";
    render($(".problem", form), problem && spelled(problem));
  }

  #previewKey(dataset) {
    return JSON.stringify([dataset?.dataset_id, dataset?.column_roles]);
  }

  async #preview(dataset) {
    const key = this.#previewKey(dataset);
    if (!this.#previews.has(key)) {
      const path = `datasets/${dataset.dataset_id}/preview`;
      this.#previews.set(key, await get(path, { seconds: LONG_PATIENCE_S }));
    }
    return this.#previews.get(key);
  }

  /** Changes run one after another, so that the last one stands. */
  #inTurn(change) {
    const alert = alertOf(this.#form);
    const run = () => {
      render(alert);
      this.#options.onChange();
      this.#isBusy = true;
      return attempt("A file under Train was not changed.", change, alert).finally(() => {
        this.#isBusy = false;
        $("progress", this.#form).hidden = true;
        this.#drawMissing();
      });
    };
    this.#work = this.#work.then(run, run);
  }

  #showProgress(share = 1) {
    const progress = $("progress", this.#form);
    progress.hidden = false;
    if (share < 1) progress.value = share;
    else progress.removeAttribute("value"); // the service is reading it
  }

  async #upload(file, signal) {
    signal.throwIfAborted();
    const previous = this.#dataset;
    this.#choose({ filename: file.name }); // or a failed upload would leave the older file chosen
    await this.draw();
    const limit = info.limits.max_dataset_mb;
    if (file.size > limit * 2 ** 20) {
      throw new Problem(`The file has ${size(file.size)}; the limit is ${limit} MB (--max-dataset-mb).`);
    }
    if (file.size === 0) throw new Problem("The file is empty.");
    announce("Uploading…");
    this.#showProgress(0);
    const filename = [...file.name].slice(0, 255).join("");
    const query = new URLSearchParams({ filename, draft: true, ...asFields(this.#names) });
    const onProgress = (share) => this.#showProgress(share);
    const dataset = await upload(`datasets?${query}`, file, { onProgress, signal }).catch((error) => {
      if (error.status !== 422) throw error;
      throw new Problem(error.message.replace(/^upload/, () => file.name));
    });
    this.#choose(dataset);
    if (previous?.filename === filename && !isUsable(previous)) {
      await remove(`datasets/${previous.dataset_id}`).catch(() => {}); // if it stays, it only lengthens the list
    }
    const { columns } = await this.#preview(dataset);
    const names = byPart(
      (part) => (headingFor(part, this.#names[part], columns) ? this.#names : DEFAULTS)[part],
    );
    if (PARTS.some((part) => names[part] !== this.#names[part])) return this.#readWith(this.#id, names);
    await this.#showRead(dataset);
  }

  #chooseColumn(changed) {
    const [id, fields] = [this.#id, this.#form.elements];
    // A column has one part, so the part that had it gives it up.
    const isFree = (part) => part === changed || fields[part].value !== fields[changed].value;
    const names = byPart((part) => (isFree(part) && fields[part].value) || DEFAULTS[part]);
    this.#latestNames = names;
    this.#inTurn(async () => {
      if (names !== this.#latestNames) return;
      await this.#readWith(id, names).catch((error) => this.draw().then(() => Promise.reject(error)));
      this.#names = names;
    });
  }

  async #readWith(id, names) {
    this.#showProgress();
    const body = { draft: true, ...asFields(names) };
    await this.#showRead(await patch(`datasets/${id}`, body, { seconds: LONG_PATIENCE_S }));
  }

  async #showRead(dataset) {
    await this.#preview(dataset); // first, so that the fields stay in place and keep the focus
    await refreshPickers();
    announce(
      dataset.problem ? $(".problem", this.#form).textContent : `Read ${plural(dataset.rows, "row")}.`,
    );
  }

  #delete() {
    const dataset = this.#dataset;
    if (!confirm(`Delete ${spelledPlainly(nameOf(dataset))} from the service? Jobs keep their own copy.`))
      return;
    this.#inTurn(async () => {
      await remove(`datasets/${dataset.dataset_id}`);
      this.#choose(null);
      await refreshPickers();
      this.#form.elements.file.focus(); // the button has gone
      announce("Deleted.");
    });
  }
}

/** Whether a job would take it. */
export const isUsable = (dataset) => !dataset.problem && !Object.keys(dataset.labels?.unknown ?? {}).length;
