// What moderators' verdicts say of a name: whether its shadow was right, and the way to its next version.

import { get } from "./api.js";
import { h } from "./dom.js";
import { table } from "./figures.js";
import { count, percent, plural } from "./format.js";
import { info } from "./info.js";
import { openNextVersion } from "./successors.js";
import { spelled } from "./text.js";

export function verdictsBar(plugin) {
  const { waiting, verdicts } = plugin.moderation;
  if (!waiting && !verdicts) return null;
  return h(
    "div.bar.verdicts",
    h(
      "span",
      h("b", plural(verdicts, "verdict")),
      ", ",
      h("a", { href: "#review" }, `${count(waiting)} waiting`),
    ),
    verdicts > 0 &&
      h(
        "button",
        { "aria-label": `Train the next version of ${plugin.name}`, onclick: () => openNextVersion(plugin) },
        "Train the next version…",
      ),
  );
}

export const moderationOf = (plugin) => get(`plugins/${plugin.name}/verdicts`);

/** Each way in which the shadow differs from what callers got, and which side people say was right. */
export function shadowCard({ rollout, versions, base_traffic: baseTraffic, moderation: { shadow: judged } }) {
  if (!rollout?.shadow || !judged) return null;
  const traffic = versions.find(({ version }) => version === rollout.shadow)?.traffic ?? baseTraffic;
  const { shadow_predictions: read, shadow_disagreements: differed } = traffic;
  const rows = [
    ...labelRows("added", traffic.shadow_labels_added, judged),
    // With one label a text, each label that is removed is another that is added.
    ...(info.task === "multi_label" ? labelRows("removed", traffic.shadow_labels_removed, judged) : []),
    traffic.shadow_reviews_added > 0 && ["Only the shadow sends to review", traffic.shadow_reviews_added],
    traffic.shadow_reviews_removed > 0 && ["Only live sends to review", traffic.shadow_reviews_removed],
  ].filter(Boolean);
  return h(
    "section.shadow-card",
    { "aria-label": `Shadow ${judged.plugin_id}` },
    h(
      "div.bar",
      h("h3", `Shadow ${judged.plugin_id}`),
      h(
        "span.hint",
        read
          ? `Other labels for ${count(differed)} of ${plural(read, "text")}, ${percent(differed / read)}`
          : "No texts read yet",
      ),
    ),
    rows.length > 0 &&
      table(
        ["Direction", "Texts", "Shadow right", "Live right"],
        rows.map(([title, ...cells]) => [title, ...[0, 1, 2].map((at) => count(cells[at]))]),
      ),
    (differed > 0 || judged.judged > 0) && h("p.hint", coverage(judged)),
  );
}

function labelRows(change, counts, { directions }) {
  const judged = new Map(
    directions.filter((each) => each.change === change).map((each) => [each.label, each]),
  );
  const texts = new Map(Object.entries(counts));
  return [...new Set([...texts.keys(), ...judged.keys()])]
    .sort()
    .map((label) => [
      [change === "added" ? "Only the shadow says " : "Only live says ", h("b", spelled(label))],
      texts.get(label) ?? 0,
      judged.get(label)?.shadow_right ?? 0,
      judged.get(label)?.served_right ?? 0,
    ]);
}

function coverage({ waiting, judged, judged_before: before }) {
  if (!waiting && !judged) {
    return "Nobody has judged these disagreements. With --capture-days, they wait under Review.";
  }
  return [
    `Right and wrong are by the verdicts on ${plural(judged, "distinct text")}, `,
    "from every replica and every time that it has shadowed.",
    waiting > 0 && ` ${count(waiting)} more wait for one.`,
    before > 0 && ` ${count(before)} had a verdict before, so the shadow may have been trained on them.`,
  ];
}
