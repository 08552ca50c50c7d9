// The view "Try it": one text, put to the base model and to a plugin.

import { answers, verdict } from "./answers.js";
import { get, post } from "./api.js";
import { $, offer, render } from "./dom.js";
import { alertOf, announce, empty, reporting } from "./feedback.js";

const form = $("#try-form");
const fields = form.elements;
let asked = null; // the `text` and `text_pair` that `sides` answer
let sides = []; // for the base model and the plugin: {id, explanation, attack, waiting}
let listing; // settles once the plugins are on offer
let running = new AbortController();

export function showTry(info, pluginId) {
  draw();
  listing = reporting(alertOf(form), async () => {
    const { plugins } = await get("plugins");
    const versions = plugins.flatMap((plugin) => plugin.versions.toReversed());
    const previous = fields.plugin.value;
    const named = ({ plugin_id: id, roles }) => [id, roles.length ? `${id} (${roles.join(", ")})` : id];
    offer(fields.plugin, versions.length ? versions.map(named) : [["", "None yet"]]);
    const chosen =
      versions.find((version) => version.plugin_id === (pluginId ?? previous)) ??
      versions.find((version) => version.roles.includes("live"));
    if (chosen) fields.plugin.value = chosen.plugin_id;
  });
}

function draw() {
  const advice =
    "You will see both answers, the words that mattered and what the guard repaired. Then attack it.";
  render($("#answers"), asked ? answers(sides, { onUse: use }) : empty("Type a text to begin", advice));
}

/** A text that is too long to weigh, or a service with no time to spare, still gets its answer. */
async function explain(body, signal) {
  try {
    return await post("explain", body, signal);
  } catch (error) {
    if (error.status !== 413 && error.status !== 429) throw error;
    return { prediction: (await post("predict", body, signal)).predictions[0], unweighed: error.message };
  }
}

/** The service examines one text at a time, so the sides take turns. */
async function ask(attack, signal) {
  await listing;
  signal.throwIfAborted();
  const texts = { text: fields.text.value, text_pair: fields.pair.value || null };
  const ids = ["base", fields.plugin.value].filter(Boolean);
  const same = JSON.stringify([texts, ids]) === JSON.stringify([asked, sides.map((side) => side.id)]);
  const mine = ids.map((id, at) => ({
    id,
    explanation: same && sides[at].explanation,
    waiting: attack ?? true,
  }));
  [asked, sides] = [texts, mine];
  try {
    draw();
    for (const side of mine) {
      if (!side.explanation?.words)
        side.explanation = await explain({ ...texts, plugin_id: side.id }, signal);
      draw();
    }
    for (const side of attack ? mine : []) {
      side.attack = {
        name: attack,
        ...(await post("attack", { ...texts, plugin_id: side.id, attack }, signal)),
      };
      draw();
    }
    announce(verdict(mine));
  } finally {
    for (const side of mine) side.waiting = false;
    draw();
  }
}

async function start(attack) {
  running.abort();
  const { signal } = (running = new AbortController());
  render(alertOf(form));
  announce(attack ? "Attacking…" : "Comparing…");
  fields.stop.hidden = !attack;
  await reporting(alertOf(form), () => ask(attack, signal));
  if (signal !== running.signal) return;
  if (document.activeElement === fields.stop) $("[value=attack]", form).focus();
  fields.stop.hidden = true;
}

/** Compare on a text that an attack found. */
function use(text) {
  const field = asked.text_pair === null ? fields.text : fields.pair;
  [fields.text.value, fields.pair.value] = [asked.text, asked.text_pair ?? ""];
  field.value = text;
  field.focus();
  start(null);
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  start(event.submitter?.value === "attack" ? fields.attack.value : null);
});

form.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  form.requestSubmit();
});

fields.stop.addEventListener("click", () => {
  running.abort();
  announce("Stopped.");
});
