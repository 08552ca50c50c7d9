// A job with its progress, and the list of the latest.

import { lossCurve } from "./curve.js";
import { h } from "./dom.js";
import { change, isMeasured, warningsOf } from "./figures.js";
import { falseAlarmsOf, filterResults, filterTables, hasFilterFigures } from "./filter-figures.js";
import { duration, figure, moment, plural, sentence } from "./format.js";
import {
  earlyExitOf,
  failedGate,
  failingRows,
  harmfulLabels,
  liveComparison,
  refitComparison,
  tricksOf,
} from "./gate.js";
import { spelled } from "./text.js";

const TONES = { queued: "plain", running: "busy", succeeded: "good", failed: "bad", cancelled: "plain" };

export const isOpen = (job) => job.status === "queued" || job.status === "running";

export const titleOf = (job) =>
  job.kind === "evaluate"
    ? `Evaluation of ${job.plugin_id ?? "the base model"}`
    : `${job.kind === "refit" ? "Refit as" : "Training of"} ${job.plugin_id ?? job.name}`;

export const fileOf = (job) => job.files.examples ?? job.dataset_id ?? "plugat's own texts";

export const errorOf = (job) =>
  job.error &&
  h(
    `p.notice.${isOpen(job) ? "warn" : "bad"}`,
    isOpen(job) && "It will be tried again. ",
    spelled(job.error),
  );

/** The settings that the forms have. Its full report has them all. */
function settingsOf({ kind, options }, manifest) {
  if (kind === "evaluate") return options.samples && `${plural(options.samples, "text")} to attack`;
  const { method, minutes, epochs, watch } = options;
  const budget = (minutes && `${figure(minutes)} min`) || (epochs && plural(epochs, "epoch"));
  const harmful = watch && `harmful labels: ${[watch].flat().join(", ") || "none"}`;
  const settings = [`Method ${manifest?.recipe?.method ?? method ?? "by default"}`, budget, harmful];
  if (options.early_exit) settings.push("early exit");
  return settings.filter(Boolean).join(", ");
}

function inputs(job, manifest) {
  const { evasions, false_alarms: falseAlarms, must_pass: mustPass, verdicts, synonyms } = job.files;
  const attacks = job.kind === "evaluate" && job.options.attacks.join(", ");
  const facts = {
    "Starts from": job.start_from,
    Examples: fileOf(job),
    Evasions: evasions,
    "False alarms": falseAlarms,
    "Must pass": mustPass,
    Verdicts: verdicts,
    Synonyms: synonyms,
    Attacks: attacks,
    Settings: settingsOf(job, manifest),
    Parts: manifest?.parts.join(" + "),
  };
  return h(
    "dl.facts.inputs",
    Object.entries(facts).map(([name, value]) => (value ? [h("dt", name), h("dd", spelled(value))] : null)),
  );
}

/** A job that published a version has succeeded, but the version may have failed its gate. */
export const outcomeOf = (job) => (job.failures.length > 0 ? "failed its gate" : job.status);

const status = (job) =>
  h(
    `span.badge.${TONES[outcomeOf(job)] ?? "bad"}`,
    isOpen(job) && job.cancel_requested ? "cancelling" : outcomeOf(job),
  );

const ROLES = {
  live: "is live, and answers callers.",
  canary: "is the canary, and answers some callers.",
  shadow: "is the shadow. It answers nobody.",
};

function roleOf({ plugin_id: id, roles: [role] }) {
  const now = ROLES[role] ?? "is not in the rollout. It answers nobody.";
  return h(`p.role.notice.${role ? "good" : "plain"}`, `${id} ${now}`);
}

/** `version` is the one that a training job published, if any, and `failing` are its failing must-pass rows. */
export function jobCard(job, version, { failing, onCancel, onForget, onShadow }) {
  const losses = job.progress?.losses ?? [];
  return h(
    "article.card",
    { "data-key": "job", "aria-labelledby": "job-title" },
    h("div.bar", h("h2", { id: "job-title", tabindex: -1 }, titleOf(job)), status(job)),
    version && roleOf(version),
    inputs(job, version?.manifest),
    isOpen(job) && progressOf(job),
    errorOf(job),
    version && result(version, failing, onForget),
    losses.length > 1 && lossCurve(losses),
    h(
      "div.bar",
      { "data-key": "foot" },
      h("span.hint", `Sent ${moment(job.created_at)}`),
      isOpen(job) &&
        h("button.danger", { "data-key": job.job_id, onclick: () => onCancel(job.job_id) }, "Cancel job"),
      job.status === "succeeded" &&
        job.plugin_id &&
        h(
          "span.actions",
          version?.roles.length === 0 &&
            h("button.primary", { "data-key": "shadow", onclick: () => onShadow(job) }, "Shadow it"),
          h("a.button", { href: `#try/${job.plugin_id}` }, "Try this version"),
          h("a.button", { href: `#plugins/${job.plugin_id}` }, "See its reports"),
        ),
    ),
  );
}

/** A training has one bar for its whole run, and an evaluation has one for each stage. */
export function progressOf({ kind, status: state, progress: now }) {
  const running = state === "running" && now;
  const stage = running ? sentence(now.stage) : state === "queued" ? "Waiting for a worker" : "Starting";
  const scope = kind === "evaluate" ? " in this stage" : "";
  const left = running && now.seconds_left ? `, ${duration(now.seconds_left)} left${scope}` : "";
  return h(
    "div.progress",
    { "data-key": "progress" },
    h("div.bar", h("b", stage), running && h("span.hint", `${Math.floor(100 * now.fraction)}%${left}`)),
    h("progress", { "aria-label": stage, value: (running && now.fraction) || null }),
  );
}

function result(version, failing, onForget) {
  const metrics = version.manifest?.metrics ?? {};
  const main = hasFilterFigures(version.manifest)
    ? filterResults(metrics.filter)
    : [
        ["Clean accuracy", change(metrics.clean)],
        ["Under attack", change(metrics.attacks?.worst)],
      ];
  const optional = (title, figures) => (isMeasured(figures) ? [[title, change(figures)]] : []);
  const results = [
    ...main,
    ...optional("Held-out evasions", metrics.evasions),
    ...optional("Must-pass rows", metrics.must_pass),
  ];
  return h(
    "div.stack",
    { "data-key": "result" },
    version.failed && failedGate(metrics),
    failingRows(failing, metrics, onForget),
    warningsOf(metrics.warnings),
    h(
      "dl.results",
      results.map(([title, figures]) => h("div", h("dt", spelled(title)), h("dd", figures))),
    ),
    falseAlarmsOf(metrics),
    metrics.filter &&
      h("details", { open: version.failed }, h("summary", "Every kind of text"), filterTables(metrics.filter)),
    earlyExitOf(metrics),
    harmfulLabels(version.manifest),
    liveComparison(metrics),
    tricksOf(metrics),
    refitComparison(metrics),
  );
}

export function jobList(jobs, selected) {
  return h(
    "article.card",
    { "data-key": "list" },
    h("h2", "Running and latest jobs"),
    h(
      "ul.job-list",
      jobs.map((job) =>
        h(
          "li",
          { "data-key": job.job_id },
          h(
            "a.button",
            { href: `#train/${job.job_id}`, "aria-current": job.job_id === selected && "true" },
            h("span", titleOf(job)),
            h("span.hint", moment(job.created_at)),
            status(job),
          ),
        ),
      ),
    ),
  );
}
