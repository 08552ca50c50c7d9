// The view "Try it": one text, put to the base model and to a plugin.

import { answers, verdict } from "./answers.js";
import { get, post, session } from "./api.js";
import { byFamily, listAttacks } from "./attacks.js";
import { $, h, offer, render } from "./dom.js";
import { scrollToMarks } from "./doubts.js";
import { alertOf, announce, clearOnInput, empty, loading, reporting } from "./feedback.js";
import { firstPluginOffer } from "./first-plugin.js";
import { info, refreshInfo } from "./info.js";
import { spelled } from "./text.js";

const SPARE_S = 15; // how much longer than the service's own limit to wait for an analysis

const form = $("#try-form");
const fields = form.elements;
const pairBox = $("details", form);
let asked = null; // the `text` and `text_pair` that `sides` answer
let sides = []; // for the base model and the plugin: {id, explanation, attack, waiting}
let listing; // settles once the plugins and the attacks are on offer
let hasPlugins = true;
let running = new AbortController();

function offerAttacks({ attacks, default: usual }) {
  if (fields.attack.length) return;
  const option = ({ name, about }) => h("option", { title: about }, name);
  for (const [label, members] of byFamily(attacks.filter((each) => each.is_light))) {
    fields.attack.append(h("optgroup", { label }, members.map(option)));
  }
  fields.attack.value = usual.find((name) => name === "disguise-search") ?? usual[0];
}

/** `wanted` is a version, or a name for its live version. No other ever stands in for one that is missing. */
export function showTry(wanted) {
  draw();
  listing = reporting(alertOf(form), async () => {
    const [{ plugins }, attacks] = await Promise.all([get("plugins"), listAttacks()]);
    offerAttacks(attacks);
    const versions = plugins.flatMap((plugin) => plugin.versions.toReversed());
    hasPlugins = versions.length > 0;
    const id = wanted ?? fields.plugin.value;
    const live = versions.filter(({ roles }) => roles.includes("live"));
    const chosen = id
      ? (versions.find((each) => each.plugin_id === id) ??
        live.find((each) => each.plugin_id.startsWith(`${id}@`)))
      : (live[0] ?? versions[0]);
    const named = ({ plugin_id: id, roles }) => [id, roles.length ? `${id} (${roles.join(", ")})` : id];
    const none = chosen ? [] : [["", versions.length ? "Choose a version" : "None yet"]];
    offer(fields.plugin, [...none, ...versions.map(named)]);
    fields.plugin.value = chosen?.plugin_id ?? "";
    render(
      $("#missing-version"),
      id && !chosen ? spelled(`There is no plugin ${id}. It may have been deleted.`) : null,
    );
    if (!asked || (sides[1]?.id ?? "") === fields.plugin.value) return draw();
    running.abort();
    forget();
  });
}

function draw() {
  const advice =
    "You will see both answers, the words that mattered and what the guard repaired. Then attack it.";
  const start = hasPlugins ? empty("Type a text to begin", advice) : firstPluginOffer();
  render($("#answers"), asked ? answers(sides, { onUse: use, hasPlugins, asked }) : start);
  scrollToMarks($("#answers"));
}

/** Take down answers that no longer hold. */
function forget() {
  [asked, sides] = [null, []];
  if (fields.stop.hidden) $("#attack-status").hidden = true;
  draw();
}

/** A text that is too long to examine, or a service with no time to spare, still gets its answer. */
async function answer(body, options) {
  try {
    return await post("explain", { ...body, weigh: false }, options);
  } catch (error) {
    if (error.status !== 413 && error.status !== 429) throw error;
    const { predictions } = await post("predict", { ...body, do_not_store: true }, options);
    return { prediction: predictions[0], unweighed: error.message };
  }
}

/** The same with its words' weights, for which the model reads the text up to 64 more times. */
async function weighed(answered, body, options) {
  if (answered.unweighed) return answered;
  try {
    return await post("explain", body, options);
  } catch (error) {
    if (error.status !== 429) throw error;
    return { ...answered, unweighed: error.message };
  }
}

/** The service examines one text at a time, so the sides take turns. Returns them. */
async function ask(attack, signal) {
  await Promise.all([listing, refreshInfo(signal)]).catch((error) => {
    if (!signal.aborted) forget();
    throw error;
  });
  signal.throwIfAborted();
  const options = { signal, seconds: Math.ceil(info.limits.analysis_s) + SPARE_S };
  const texts = { text: fields.text.value, text_pair: (pairBox.open && fields.pair.value) || null };
  const mine = ["base", fields.plugin.value].filter(Boolean).map((id) => ({ id, waiting: attack ?? true }));
  [asked, sides] = [texts, mine];
  try {
    draw();
    for (const side of mine) {
      side.explanation = await answer({ ...texts, plugin_id: side.id }, options);
      draw();
    }
    for (const side of mine) {
      side.explanation = await weighed(side.explanation, { ...texts, plugin_id: side.id }, options);
      draw();
    }
    for (const side of attack ? mine : []) {
      const result = await post("attack", { ...texts, plugin_id: side.id, attack }, options);
      side.attack = { name: attack, ...result };
      draw();
    }
    return mine;
  } finally {
    for (const side of mine) side.waiting = false;
    draw();
  }
}

// An attack's progress and outcome have a line of their own, so that no button moves under the pointer.
async function start(attack) {
  running.abort();
  const { signal } = (running = new AbortController());
  const [status, line] = [$("#attack-status"), $("#attack-line")];
  let outcome = null;
  render(alertOf(form));
  announce(attack ? "Attacking…" : "Comparing…");
  status.hidden = fields.stop.hidden = !attack;
  render(line, attack && loading(`Attacking with ${attack}…`));
  await reporting(alertOf(form), async () => announce((outcome = verdict(await ask(attack, signal)))));
  if (signal !== running.signal || !attack) return;
  if (document.activeElement === fields.stop) $("[value=attack]", form).focus();
  fields.stop.hidden = true;
  status.hidden = !outcome;
  render(line, h("b", outcome));
  status.scrollIntoView({ block: "nearest" });
}

/** Compare on a text that an attack found. */
function use(text) {
  pairBox.open = asked.text_pair !== null;
  const field = pairBox.open ? fields.pair : fields.text;
  fields.text.value = asked.text;
  field.value = text;
  field.focus();
  start(null);
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  if (event.submitter?.value === "attack") listing.then(() => start(fields.attack.value || null));
  else start(null);
});

form.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  form.requestSubmit();
});

clearOnInput(form);

fields.plugin.addEventListener("change", () => {
  render($("#missing-version"));
  history.replaceState(null, "", `#try/${fields.plugin.value}`);
});

fields.stop.addEventListener("click", () => {
  running.abort();
  announce("Stopped.");
});

session.addEventListener("ended", forget);
session.addEventListener("model", forget);
