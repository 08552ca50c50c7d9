// Telling the user what is going on: waiting, errors, empty states, and news for a screen reader.

import { Problem, session, Unreachable } from "./api.js";
import { $, h, render } from "./dom.js";
import { spelled } from "./text.js";

export function announce(message) {
  $("#announcer").textContent = message;
}

export const loading = (message) => h("p.loading", { "data-key": "loading" }, message);

export const empty = (title, ...advice) => h("div.empty", h("h2", title), h("p", advice));

export const alertOf = (form) => $("[role=alert]", form);

const lost = new Set(); // the alerts that say that the service does not answer

session.addEventListener("answered", () => {
  for (const alert of lost) render(alert);
  lost.clear();
});

/** A form's error was about what it held, so it goes when that changes. */
export const clearOnInput = (form) => form.addEventListener("input", () => render(alertOf(form)));

/** Run `work`, and put its error, if any, in `alert`. An error that persists is not read out again. */
export async function reporting(alert, work) {
  try {
    await work();
    render(alert);
  } catch (error) {
    if (error.name === "AbortError" || error.status === 401) return; // the sign-in form explains a 401
    if (error instanceof Unreachable) lost.add(alert);
    else lost.delete(alert);
    render(
      alert,
      spelled(error instanceof Problem ? error.message : `This is a fault in the console: ${error}`),
    );
    if (!(error instanceof Problem)) throw error;
  }
}

/** Handle a form, once at a time. Its button is never `disabled`, which would drop the keyboard's focus. */
export function onSubmit(form, work) {
  const button = $("button:not([type=button])", form);
  clearOnInput(form);
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (button.ariaDisabled) return;
    button.ariaDisabled = "true";
    render(alertOf(form));
    await reporting(alertOf(form), work).finally(() => (button.ariaDisabled = null));
  });
}

export function openDialog(dialog, title) {
  $("h2", dialog).textContent = title;
  for (const alert of dialog.querySelectorAll("[role=alert]")) render(alert);
  dialog.showModal();
}

/** Keeps a view or a dialog fresh for as long as it can be seen. `refresh` returns the seconds until its next call. */
export function poller(view, alert, refresh) {
  let timer;
  let latest = Promise.resolve();
  async function step() {
    clearTimeout(timer);
    if (!view.checkVisibility()) return;
    let seconds = 3;
    try {
      if (!document.hidden) await reporting(alert, async () => (seconds = await refresh()));
    } finally {
      timer = setTimeout(now, 1000 * seconds);
    }
  }
  // One after another, or a slow answer could draw an older state over a newer one.
  const now = () => (latest = latest.then(step, step));
  return now;
}
