// The view "Plugins": each name's rollout, and its versions with their figures and traffic.

import { download, get } from "./api.js";
import { $, h, render } from "./dom.js";
import { announce, empty, loading, poller, reporting } from "./feedback.js";
import { change, figuresOf } from "./figures.js";
import { count, moment, percent, size } from "./format.js";
import { historyOf, revisionsOf } from "./history.js";
import { evaluationsOf, openReports, reportOf } from "./reports.js";
import { describe, openRollback, openRollout, shares } from "./rollout.js";
import { spelled } from "./text.js";

const COLUMNS = [
  "Version",
  "Clean accuracy",
  "Under attack",
  "Texts answered",
  "Shadow disagreement",
  "Actions",
];
const ROLE_TONES = { live: "good", canary: "warn", shadow: "busy" };
const list = $("#plugin-list");
let plugins = [];

export async function showPlugins(info, pluginId) {
  if (!list.hasChildNodes()) render(list, loading("Loading plugins…"));
  await refresh();
  const version = plugins.flatMap((plugin) => plugin.versions).find((each) => each.plugin_id === pluginId);
  if (version && !$("#plugins-view").hidden) {
    history.replaceState(null, "", "#plugins");
    openReports(version);
  }
}

const refresh = poller($("#plugins-view"), $("#plugins-error"), async () => {
  const [found, { jobs }] = await Promise.all([get("plugins"), get("jobs?status=succeeded&limit=10000")]);
  for (const plugin of found.plugins) {
    plugin.revisions = await revisionsOf(plugin);
    for (const version of plugin.versions) version.attacked = await attackedFigures(version, jobs);
  }
  plugins = found.plugins;
  render(
    list,
    plugins.length
      ? plugins.map(card)
      : empty(
          "No plugins yet",
          h("a", { href: "#train" }, "Train one"),
          ", or send a file with ",
          h("code", "plugat plugins upload"),
          ".",
        ),
  );
  return 3;
});

/** From its training, or else from the latest evaluation that attacked it. */
async function attackedFigures(version, jobs) {
  const trained = version.manifest?.metrics?.attacks?.worst;
  const job = evaluationsOf(version, jobs).find(({ options }) => options.attacks.length);
  if (trained || !job) return trained;
  const report = await reportOf(job);
  return report && figuresOf(report).worst;
}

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
        plugin.rollback_to && action("Roll back", openRollback),
        action("Roll out", openRollout),
      ),
    ),
    rollout
      ? shares(rollout)
      : h("p.notice.warn", "Nothing is live: no version has passed its clean-accuracy gate."),
    h(
      "table.versions",
      { role: "table" }, // the roles outlast the phone layout, which is not a table's
      h(
        "thead",
        h(
          "tr",
          { role: "row" },
          COLUMNS.map((column) => h("th", { scope: "col", role: "columnheader" }, column)),
        ),
      ),
      h(
        "tbody",
        versions.toReversed().map(versionRow),
        (usesBase || plugin.base_traffic.predictions > 0) && baseRow(plugin),
      ),
    ),
    historyOf(plugin.revisions),
  );
}

function row(id, heading, ...cells) {
  return h(
    "tr",
    { "data-key": id, role: "row" },
    h("th", { scope: "row", role: "rowheader" }, heading),
    cells.map((cell, at) => h("td", { role: "cell", "data-column": COLUMNS[at + 1] }, cell)),
  );
}

function versionRow(version) {
  const { plugin_id: id, manifest } = version;
  const save = () =>
    reporting($("#download-error"), () => download(`plugins/${id}/file`, `${id.split("@")[0]}.safetensors`));
  return row(
    id,
    [
      h(
        "span.badges",
        h("b", `Version ${version.version}`),
        " ",
        version.roles.map((role) => h(`span.badge.${ROLE_TONES[role]}`, role)),
        version.failed && h("span.badge.bad", "failed its gate"),
        !manifest && h("span.badge.bad", "unreadable"),
      ),
      h("span.hint", [manifest?.parts.join(" + "), size(version.bytes)].filter(Boolean).join(", ")),
      h("span.hint", moment(version.created_at)),
      version.note && h("span.hint.note", spelled(version.note)),
    ],
    change(manifest?.metrics?.clean),
    change(version.attacked),
    answered(version.traffic),
    disagreement(version.traffic),
    h(
      "span.actions",
      h("a.button.small", { href: `#try/${id}`, "aria-label": `Try ${id}` }, "Try"),
      h("button.small", { "aria-label": `Reports of ${id}`, onclick: () => openReports(version) }, "Reports"),
      h("button.small", { "aria-label": `Download ${id}`, onclick: save }, "Download"),
    ),
  );
}

const baseRow = ({ base_traffic: traffic }) =>
  row("base", h("b", "Base model"), null, null, answered(traffic), disagreement(traffic), null);

function answered({ predictions, labels }) {
  const [commonest] = Object.entries(labels).sort((a, b) => b[1] - a[1]);
  return [
    h("span.figures", h("b", count(predictions))),
    commonest && h("span.hint", `${percent(commonest[1] / predictions)} `, spelled(commonest[0])),
  ];
}

function disagreement({ shadow_predictions: read, shadow_disagreements: differed, shadow_dropped: dropped }) {
  if (!read && !dropped) return h("span.hint", "No texts shadowed");
  return [
    h("span.figures", h("b", percent(differed / read))),
    h("span.hint", `${count(differed)} of ${count(read)}`, dropped > 0 && `, ${count(dropped)} unread`),
  ];
}
