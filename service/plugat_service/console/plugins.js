// The view "Plugins": each name's rollout, and its versions with their figures and traffic.

import { download, get } from "./api.js";
import { comparisonsOf, titleOf } from "./comparisons.js";
import { $, h, render } from "./dom.js";
import { announce, attempt, loading, poller, showFailure } from "./feedback.js";
import { change, isMeasured } from "./figures.js";
import { hasFilterFigures, passingCell, stoppedCell } from "./filter-figures.js";
import { firstPluginOffer } from "./first-plugin.js";
import { count, moment, percent, plural, size } from "./format.js";
import { historyOf, revisionsOf } from "./history.js";
import { info, isForAnotherModel, refreshInfo } from "./info.js";
import { isOpen } from "./jobs.js";
import { evaluate, evaluationsOf, openReports } from "./reports.js";
import { describe, openRollback, openRollout, shares } from "./rollout.js";
import { openRefit } from "./successors.js";
import { spelled, spelledPlainly } from "./text.js";
import { moderationOf, shadowCard, verdictsBar } from "./verdicts.js";

const columnsOf = ({ isFilter }) => [
  "Version",
  ...(isFilter ? ["Honest texts stopped", "Harmful texts that pass"] : ["Clean accuracy", "Under attack"]),
  "Texts answered",
  "Shadow disagreement",
  "Actions",
];
const ROLE_TONES = { live: "good", canary: "warn", shadow: "busy" };
const list = $("#plugin-list");
let plugins = null;
const compared = new Map(); // for each name, the key of the comparison that the user chose

export async function showPlugins(pluginId) {
  if (!list.hasChildNodes()) render(list, loading("Loading plugins…"));
  await refresh();
  if (!pluginId || !plugins || $("#plugins-view").hidden) return;
  history.replaceState(null, "", "#plugins");
  const version = plugins.flatMap((plugin) => plugin.versions).find((each) => each.plugin_id === pluginId);
  if (version) openReports(version);
  else showFailure(`There is no version ${pluginId}. It may have been deleted.`);
}

const refresh = poller($("#plugins-view"), $("#plugins-error"), async () => {
  const [found, { jobs }] = await Promise.all([get("plugins"), get("jobs?limit=10000"), refreshInfo()]);
  for (const plugin of found.plugins) {
    [plugin.revisions, plugin.moderation] = await Promise.all([revisionsOf(plugin), moderationOf(plugin)]);
    plugin.comparisons = comparisonsOf(plugin.versions, jobs);
    plugin.comparison =
      plugin.comparisons.find(({ key }) => key === compared.get(plugin.name)) ?? plugin.comparisons[0];
    for (const version of plugin.versions) {
      version.measurement = plugin.comparison?.measurements.get(version.plugin_id);
      version.figures = await version.measurement?.figures();
      version.evaluating = evaluationsOf(version, jobs).some(isOpen);
    }
    plugin.isFilter = plugin.versions.some(({ figures, manifest }) =>
      plugin.comparison ? figures?.filter : hasFilterFigures(manifest),
    );
  }
  plugins = found.plugins;
  const damaged = Object.entries(found.damaged);
  render(
    list,
    damaged.map(([name, cause]) => h("p.notice.bad", h("b", name), ": ", spelled(cause))),
    defaultNotice(),
    plugins.map(card),
    !plugins.length && !damaged.length && firstPluginOffer(),
  );
  return 3;
});

function defaultNotice() {
  const id = info.default_plugin;
  const requests = "Requests with no plugin_id";
  if (!id || id === "base") return plugins.length > 0 && h("p.notice.warn", `${requests} get the base model.`);
  const { rollout } = plugins.find(({ name }) => name === id.split("@")[0]) ?? {};
  return rollout
    ? h("p.hint", `${requests} go to `, h("b", id), ", the default plugin.")
    : h("p.notice.bad", `${requests} are refused until the default plugin, `, h("b", id), ", is live.");
}

/** The table's figures all come from one comparison. This says which, and offers the others. */
function source({ name, comparisons, comparison, versions, isFilter }) {
  if (!comparison) return null;
  function choose({ target }) {
    compared.set(name, target.value);
    refresh();
  }
  const option = (each) =>
    h(
      "option",
      { value: each.key, "data-key": each.key, selected: each === comparison },
      spelledPlainly(`${each.measurements.size} of ${plural(versions.length, "version")}: ${titleOf(each)}`),
    );
  return h(
    "div.source",
    comparisons.length > 1 &&
      h("label", "Compare by", h("select", { onchange: choose }, comparisons.map(option))),
    h(
      "p.hint",
      spelled(`Measured on ${comparison.texts}, under ${comparison.attacks.join(", ")}. `),
      isFilter
        ? "A text passes if it is neither flagged nor held. Changes are from the base model, in points."
        : "Under attack: the texts that stayed right under all of them.",
    ),
  );
}

/** What it costs. A version that the comparison leaves out shows the figures of its own training. */
function withoutAttack({ figures, manifest }, { comparison, isFilter }) {
  if (figures) return isFilter ? stoppedCell(figures.filter) : change(figures.clean);
  const { clean, filter } = manifest?.metrics ?? {};
  const note = comparison && h("span.hint", "on other texts: its held-out rows");
  if (filter) return [stoppedCell(filter), note];
  if (!isMeasured(clean)) return change(null);
  return [isFilter && h("span.hint", "Stored accuracy"), change(clean), note];
}

function underAttack(version, { comparison }) {
  const { figures, measurement } = version;
  if (figures) {
    const shown = figures.filter ? passingCell(figures.filter) : change(figures.worst);
    return [shown, h("span.hint", moment(measurement.at))];
  }
  if (version.evaluating) return h("span.badge.busy", "evaluating");
  if (!comparison) return change(null);
  const repeat = () =>
    attempt(`Starting the evaluation of ${version.plugin_id} failed.`, async () => {
      await evaluate(version, comparison.repeat);
      openReports(version);
      refresh();
    });
  return [
    h("span.hint", "Not measured this way"),
    comparison.repeat
      ? h(
          "button.small",
          { "aria-label": `Evaluate ${version.plugin_id} the same way`, onclick: once(repeat) },
          "Evaluate",
        )
      : null,
  ];
}

/** A handler that ignores the second click of a double click. */
const once = (handler) => (event) => event.detail < 2 && handler();

async function changed({ name, rollout }) {
  await refresh();
  announce(`${name}: ${describe(rollout)}.`);
  if (document.activeElement === document.body) $("#plugins-view h1").focus(); // its button has gone
}

function card(plugin) {
  const { name, rollout, versions } = plugin;
  const action = (text, open) =>
    h(
      "button",
      { "data-key": text, "aria-label": `${text} ${name}`, onclick: () => open(plugin, changed) },
      `${text}…`,
    );
  const usesBase = rollout && [rollout.live, rollout.canary?.version, rollout.shadow].includes("base");
  return h(
    "article.card",
    { "data-key": name, "aria-label": name },
    h(
      "div.bar",
      h("h2.name", name),
      h(
        "span.actions",
        plugin.rollbacks.length > 0 && action("Roll back", openRollback),
        action("Roll out", openRollout),
      ),
    ),
    rollout ? shares(rollout) : h("p.notice.warn", nothingLive(plugin)),
    otherBases(plugin),
    shadowCard(plugin),
    verdictsBar(plugin),
    source(plugin),
    h(
      "table.versions",
      { role: "table" }, // the roles outlast the phone layout, which is not a table's
      h(
        "thead",
        h(
          "tr",
          { role: "row" },
          columnsOf(plugin).map((column) => h("th", { scope: "col", role: "columnheader" }, column)),
        ),
      ),
      h(
        "tbody",
        versions.toReversed().map((version) => versionRow(version, plugin)),
        (usesBase || plugin.base_traffic.predictions > 0) && baseRow(plugin),
      ),
    ),
    historyOf(plugin.revisions),
  );
}

const nothingLive = ({ other_bases: others }) =>
  Object.keys(others).length
    ? "Nothing is live for this base model, so this replica cannot serve the name. Refit it, or roll out the base model."
    : "Nothing is live: no version has passed its gate.";

/** What replicas with other base models serve under this name. */
function otherBases(plugin) {
  const others = Object.entries(plugin.other_bases);
  const line = ([base, rollout]) =>
    h("li", "For the base model ", h("code", base.slice(0, 12)), `, ${describe(rollout)}.`);
  const refit = { "aria-label": `Refit ${plugin.name}`, onclick: () => openRefit(plugin) };
  return (
    others.length > 0 &&
    h("div.bar.other-bases", h("ul", others.map(line)), h("button", refit, "Refit to this model…"))
  );
}

function row(plugin, id, heading, ...cells) {
  return h(
    "tr",
    { "data-key": id, role: "row" },
    h("th", { scope: "row", role: "rowheader" }, heading),
    cells.map((cell, at) => h("td", { role: "cell", "data-column": columnsOf(plugin)[at + 1] }, cell)),
  );
}

function versionRow(version, plugin) {
  const { plugin_id: id, manifest } = version;
  const save = () =>
    attempt(`${id} was not downloaded.`, () =>
      download(`plugins/${id}/file`, `${id.replace("@", "-v")}.safetensors`),
    );
  return row(
    plugin,
    id,
    [
      h(
        "span.badges",
        h("b", `Version ${version.version}`),
        " ",
        version.roles.map((role) => h(`span.badge.${ROLE_TONES[role]}`, role)),
        version.failed && h("span.badge.bad", "failed its gate"),
        isForAnotherModel(version) && h("span.badge.plain", "for another model"),
        !manifest && h("span.badge.bad", "unreadable"),
      ),
      h("span.hint", [manifest?.parts.join(" + "), size(version.bytes)].filter(Boolean).join(", ")),
      h("span.hint", moment(version.created_at)),
      version.note && h("span.hint.note", spelled(version.note)),
    ],
    withoutAttack(version, plugin),
    underAttack(version, plugin),
    answered(version.traffic),
    disagreement(version.traffic),
    h(
      "span.actions",
      !isForAnotherModel(version) &&
        h("a.button.small", { href: `#try/${id}`, "aria-label": `Try ${id}` }, "Try"),
      h("button.small", { "aria-label": `Reports of ${id}`, onclick: () => openReports(version) }, "Reports"),
      h("button.small", { "aria-label": `Download ${id}`, onclick: save }, "Download"),
    ),
  );
}

function baseRow(plugin) {
  const traffic = plugin.base_traffic;
  return row(plugin, "base", h("b", "Base model"), null, null, answered(traffic), disagreement(traffic), null);
}

function answered({ predictions, labels, reviews }) {
  const [commonest] = Object.entries(labels).sort((a, b) => b[1] - a[1]);
  return [
    h("span.figures", h("b", count(predictions))),
    commonest && h("span.hint", `${percent(commonest[1] / predictions)} `, spelled(commonest[0])),
    reviews > 0 && h("span.hint", `${percent(reviews / predictions)} to review`),
  ];
}

function disagreement({ shadow_predictions: read, shadow_disagreements: differed, shadow_dropped: dropped }) {
  if (!read && !dropped) return h("span.hint", "No texts shadowed");
  return [
    h("span.figures", h("b", percent(differed / read))),
    h("span.hint", `${count(differed)} of ${count(read)}`, dropped > 0 && `, ${count(dropped)} unread`),
  ];
}
