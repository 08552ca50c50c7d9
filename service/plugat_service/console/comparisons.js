// Which figures of a name's versions may stand side by side: those from the same texts, attacks and settings.

import { fileNames } from "./api.js";
import { figuresOf, isMeasured } from "./figures.js";
import { filterOf, hasFilterFigures } from "./filter-figures.js";
import { moment } from "./format.js";
import { fileOf } from "./jobs.js";
import { evaluationsOf, reportOf } from "./reports.js";

/**
 * Each way in which some of the versions were attacked, with the one that covers most of them first.
 * A filter's figures come before any accuracies that its older versions have.
 * A comparison is {key, attacks, texts, at, isFilter, repeat, measurements}.
 * The last is a Map from a version's id.
 */
export function comparisonsOf(versions, jobs) {
  const found = versions.flatMap((version) => [
    ...fromTraining(version, jobs),
    ...evaluationsOf(version, jobs)
      .filter(({ status, options }) => status === "succeeded" && options.attacks.length)
      .map((job) => fromEvaluation(job, version)),
  ]);
  const comparisons = new Map();
  for (const each of found.sort((a, b) => Date.parse(b.at) - Date.parse(a.at))) {
    if (!comparisons.has(each.key)) comparisons.set(each.key, { ...each, measurements: new Map() });
    const { measurements } = comparisons.get(each.key);
    if (!measurements.has(each.pluginId)) measurements.set(each.pluginId, each);
  }
  return [...comparisons.values()].sort(
    (a, b) => b.isFilter - a.isFilter || b.measurements.size - a.measurements.size,
  );
}

export const titleOf = ({ attacks, texts, at }) => `${attacks.join(", ")} on ${texts} (${moment(at)})`;

/** A file does not say which rows it held out, so the base model's figures on them have to agree too. */
function fromTraining({ plugin_id: pluginId, manifest, job_id: jobId, created_at: at }, jobs) {
  const { attacks: tests, attack_settings: settings, clean, filter, rows } = manifest?.metrics ?? {};
  if (!filter && !isMeasured(tests?.worst)) return [];
  const job = jobs.find((each) => each.job_id === jobId);
  const attacks = filter
    ? [filter.attacks ?? []].flat()
    : Object.keys(tests).filter((name) => name !== "worst" && name !== "unattacked");
  const shown = filter
    ? [...Object.values(filter.passing ?? {}), filter.honest?.["your data"]?.flagged]
    : [clean, tests.worst];
  const baseline = shown.map((figures) => [figures?.texts, figures?.before]);
  return [
    {
      key: JSON.stringify([job?.dataset_id, rows, attacks.toSorted(), settings, baseline]),
      pluginId,
      at,
      attacks: attacks.length ? attacks : [filter ? "no attack" : "unnamed attacks"],
      isFilter: Boolean(filter),
      texts: job ? `held-out rows of ${fileOf(job)}` : "rows held out in training",
      figures: async () => ({ clean, worst: tests?.worst, filter }),
    },
  ];
}

function fromEvaluation(job, { manifest }) {
  const { attacks, ...settings } = job.options;
  const ownSynonyms = job.files.synonyms;
  fileNames.set(job.dataset_id, fileOf(job)); // it may have been deleted since
  return {
    key: JSON.stringify([job.dataset_id ?? job.job_id, attacks.toSorted(), settings, ownSynonyms]),
    pluginId: job.plugin_id,
    at: job.finished_at,
    attacks,
    texts: fileOf(job),
    isFilter: !settings.accuracy && (hasFilterFigures(manifest) || manifest?.watch?.length > 0),
    repeat: job.dataset_id && !ownSynonyms && { ...job.options, dataset_id: job.dataset_id },
    async figures() {
      const report = await reportOf(job);
      return report && (report.kind === "filter" ? { filter: filterOf(report) } : figuresOf(report));
    },
  };
}
