// Showing a name's rollout, and the two dialogs that change it.

import { post, put } from "./api.js";
import { $, h, offer, render } from "./dom.js";
import { onSubmit, openDialog } from "./feedback.js";
import { count, sentence } from "./format.js";
import { isForAnotherModel } from "./info.js";

const rollout = $("#rollout");
const rollback = $("#rollback");
const fields = $("form", rollout).elements;
let opened; // {plugin, onDone}, for whichever dialog is open

const nameOf = (target) => (target === "base" ? "the base model" : `version ${target}`);
const targetOf = (select) => (select.value === "base" ? "base" : Number(select.value) || null);

export const describe = ({ live, canary, shadow }) =>
  [
    `${nameOf(live)} is live`,
    canary && `${nameOf(canary.version)} answers ${count(canary.percent)}%`,
    shadow && `${nameOf(shadow)} shadows`,
  ]
    .filter(Boolean)
    .join(", ");

export function shares({ live, canary, shadow }) {
  const share = canary?.percent ?? 0;
  const entry = (role, target, what) => h(`li.${role}`, h("b", what), ` ${nameOf(target)}`);
  return h(
    "div.shares",
    { vars: { share: share / 100 } },
    h(
      "ul",
      entry("live", live, `Live ${count(100 - share)}%`),
      canary && entry("canary", canary.version, `Canary ${count(share)}%`),
      shadow && entry("shadow", shadow, "Shadow"),
    ),
  );
}

export function openRollout(plugin, onDone) {
  opened = { plugin, onDone };
  const { live = "base", canary, shadow } = plugin.rollout ?? {};
  const versions = plugin.versions
    .filter((version) => !isForAnotherModel(version))
    .toReversed()
    .map(({ version, failed }) => [version, `Version ${version}${failed ? " (failed its gate)" : ""}`]);
  const choices = [...versions, ["base", "Base model"]];
  $("form", rollout).reset();
  offer(fields.live, choices);
  for (const select of [fields.canary, fields.shadow]) offer(select, [["", "None"], ...choices]);
  fields.live.value = live;
  fields.canary.value = canary?.version ?? "";
  fields.percent.value = canary?.percent ?? 5;
  fields.shadow.value = shadow ?? "";
  fitFields();
  openDialog(rollout, `Roll out ${plugin.name}`);
}

function fitFields() {
  // The live version has no other role, so promoting the canary or the shadow ends it.
  for (const select of [fields.canary, fields.shadow]) {
    if (select.value === fields.live.value) select.value = "";
    for (const option of select.options) option.disabled = option.value === fields.live.value;
  }
  const gated = failedAmong([fields.live, fields.canary].map(targetOf)).length > 0;
  fields.force.closest("label").hidden = !gated;
  fields.force.checked &&= gated;
  fields.percent.disabled = !fields.canary.value;
}

const failedAmong = (targets) =>
  opened.plugin.versions.filter(({ version, failed }) => failed && targets.includes(version));

export function openRollback(plugin, onDone) {
  opened = { plugin, onDone };
  const choice = ({ without }, at) =>
    h(
      "label.check",
      h("input", { type: "radio", name: "way", value: at, checked: at === 0 }),
      without ? `Take version ${without} out of every role` : "Undo the last rollout",
    );
  render($("#rollback-ways"), plugin.rollbacks.map(choice));
  $("form", rollback).reset();
  showOutcome();
  openDialog(rollback, `Roll back ${plugin.name}`);
}

const chosenRollback = () => opened.plugin.rollbacks[$(":checked", rollback).value];

function showOutcome() {
  const { rollout: after } = chosenRollback();
  const facts = { Now: opened.plugin.rollout, After: after };
  render(
    $("dl", rollback),
    Object.entries(facts).map(([when, each]) => [h("dt", when), h("dd", sentence(describe(each)))]),
  );
  render(
    $("#rollback-warning"),
    failedAmong([after.live, after.canary?.version])
      .map(({ version }) => `Version ${version} failed its gate, and would answer callers after this.`)
      .join(" ") || null,
  );
}

function changes(dialog, failure, send) {
  const form = $("form", dialog);
  onSubmit(form, failure, async () => {
    const plugin = await send(`plugins/${opened.plugin.name}`, form.elements.note.value || null);
    dialog.close();
    await opened.onDone(plugin);
  });
}

changes(rollback, "The rollback failed.", (path, note) =>
  post(`${path}/rollback`, { without: chosenRollback().without, note, revision: opened.plugin.revision }),
);

changes(rollout, "The rollout failed.", (path, note) =>
  put(`${path}/rollout`, {
    live: targetOf(fields.live),
    canary: fields.canary.value
      ? { version: targetOf(fields.canary), percent: fields.percent.valueAsNumber }
      : null,
    shadow: targetOf(fields.shadow),
    force: fields.force.checked,
    note,
    revision: opened.plugin.revision,
  }),
);

rollout.addEventListener("change", fitFields);
rollback.addEventListener("change", showOutcome);
