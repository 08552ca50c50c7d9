// Telling the user what is going on: waiting, errors, empty states, and news for a screen reader.

import { Problem } from "./api.js";
import { $, h, render } from "./dom.js";
import { spelled } from "./text.js";

export function announce(message) {
  $("#announcer").textContent = message;
}

export const loading = (message) => h("p.loading", { "data-key": "loading" }, message);

export const empty = (title, ...advice) => h("div.empty", h("h2", title), h("p", advice));

export const alertOf = (form) => $("[role=alert]", form);

/** A form's error was about what it held, so it goes when that changes. */
export const clearOnInput = (form) => form.addEventListener("input", () => render(alertOf(form)));

const wordsOf = (error) =>
  error instanceof Problem ? error.message : `This is a fault in the console: ${error}`;

/** For reading. An error stays in `alert` until a later read succeeds, and is read out only once. */
export async function reporting(alert, work) {
  try {
    await work();
    render(alert);
  } catch (error) {
    if (error.name === "AbortError" || error.status === 401) return; // the sign-in form explains a 401
    render(alert, spelled(wordsOf(error)));
    if (!(error instanceof Problem)) throw error;
  }
}

/**
 * For an action. No refresh takes its error away. The error goes in its form's `alert`, if that is still on
 * the screen. If not, it stays at the foot of the window until it is dismissed, after the sentence `failure`.
 */
export async function attempt(failure, work, alert = null) {
  try {
    await work();
  } catch (error) {
    if (error.name === "AbortError") return;
    if (!alert?.checkVisibility()) showFailure(`${failure} ${wordsOf(error)}`);
    else if (error.status !== 401) {
      render(alert, spelled(wordsOf(error)));
      alert.scrollIntoView({ block: "nearest" });
    }
    if (!(error instanceof Problem)) throw error;
  }
}

const failures = $("#failures");

export function showFailure(message) {
  function dismiss() {
    notice.remove();
    ($("button", failures) ?? $("dialog[open] button") ?? $("section:not([hidden]) h1")).focus({
      preventScroll: true,
    });
  }
  const notice = h(
    "div.notice.bad",
    { "data-key": message },
    h("p", spelled(message)),
    h("button.small", { onclick: dismiss }, "Dismiss"),
  );
  [...failures.children].find((each) => each.dataset.key === message)?.remove();
  failures.prepend(notice);
}

// An open dialog covers the page, so the failures move into it.
const placeFailures = () => ($("dialog[open]") ?? $("main")).append(failures);
addEventListener("close", placeFailures, { capture: true });

/** Handle a form, once at a time. Its button is never `disabled`, which would drop the keyboard's focus. */
export function onSubmit(form, failure, work) {
  const button = $("button:not([type=button])", form);
  clearOnInput(form);
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (button.ariaDisabled) return;
    button.ariaDisabled = "true";
    render(alertOf(form));
    await attempt(failure, work, alertOf(form)).finally(() => (button.ariaDisabled = null));
  });
}

export function openDialog(dialog, title) {
  $("h2", dialog).textContent = title;
  for (const alert of dialog.querySelectorAll("p[role=alert]")) render(alert);
  dialog.showModal();
  placeFailures();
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
