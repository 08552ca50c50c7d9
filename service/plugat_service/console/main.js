// Signing in and out, and which view is shown.

import { get, key, session } from "./api.js";
import { $, h, render } from "./dom.js";
import { alertOf, onSubmit, poller, reporting } from "./feedback.js";
import { plural } from "./format.js";
import { refreshInfo } from "./info.js";
import { showPlugins } from "./plugins.js";
import { finishReviewing, showReview, stopReviewing } from "./review.js";
import { showTrain } from "./train.js";
import { showTry } from "./try.js";

const VIEWS = new Map([
  ["try", showTry],
  ["review", showReview],
  ["train", showTrain],
  ["plugins", showPlugins],
]);
const form = $("#sign-in-form");
const all = (selector) => document.querySelectorAll(selector);
let signedIn = false;
let isAdmin = false; // else the key is a moderator's, which opens only Review
let shown = null; // the view's name

// Each view reports a lost service by itself, so this one's errors are not shown.
const watchInfo = poller($("nav [data-admin]"), h("p"), () => refreshInfo().then(() => 5));

// A view's id is not its address, or the browser would move the focus there itself.
function reveal(name) {
  if (shown === "review") stopReviewing();
  shown = name;
  for (const view of all("main > section")) view.hidden = view.id !== `${name}-view`;
  for (const part of all("[data-signed-in]")) part.hidden = !signedIn;
  for (const part of all("[data-admin]")) part.hidden = !isAdmin;
  for (const link of all("nav a")) link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  const heading = $(`#${name}-view h1`);
  document.title = `${heading.textContent} · plugat`;
  (signedIn ? heading : form.elements.key).focus({ preventScroll: true });
  scrollTo(0, 0);
}

/** `#train/JOB` and `#try/reviews@3` name a view, and what it should select. */
function route() {
  for (const dialog of all("dialog")) dialog.close();
  if (!signedIn) return reveal("sign-in");
  const [wanted, selected] = location.hash.slice(1).replaceAll("%40", "@").split("/");
  const name = !isAdmin ? "review" : VIEWS.has(wanted) ? wanted : "try";
  const arriving = name !== shown;
  if (arriving) reveal(name);
  VIEWS.get(name)(selected || null, { arriving });
  watchInfo();
}

async function signIn() {
  // Not /info, which would also take the predict key, or none. The moderator key gets a 403.
  isAdmin = await get("plugins").then(
    () => true,
    (error) => (error.status === 403 ? false : Promise.reject(error)),
  );
  if (isAdmin) await refreshInfo();
  signedIn = true;
  form.reset();
  route();
}

session.addEventListener("refused", () => {
  const typed = form.elements.key.value !== "";
  signedIn = false;
  key.forget();
  render(
    alertOf(form),
    typed
      ? "That is not the admin key, nor the moderator key."
      : "The service no longer accepts your key. Sign in again.",
  );
  route();
  form.elements.key.select();
});

onSubmit(form, "You were not signed in.", () => {
  key.set(form.elements.key.value.trim());
  return signIn();
});

// The page is emptied first, since the reload needs the service and may take any time.
$("#sign-out").addEventListener("click", async () => {
  const unsaved = finishReviewing();
  signedIn = false;
  sessionStorage.clear();
  session.dispatchEvent(new Event("ended"));
  for (const each of all("form")) each.reset();
  for (const part of all("[data-private], [role=alert]")) render(part);
  route();
  render($("#saving"), "Saving your last verdicts. Keep this page open.");
  const lost = await unsaved;
  render($("#saving"));
  if (lost) {
    const changes = plural(lost, "verdict or undo", "verdicts or undos");
    render(alertOf(form), `${changes} could not be saved. Sign in again to check those texts.`);
  } else if (!key.get()) location.reload(); // it drops what the scripts still hold
});

for (const button of all("[data-close]")) {
  button.addEventListener("click", () => button.closest("dialog").close());
}

// An Enter that is held down would press a button again and again, or go on to the next one.
addEventListener("keydown", (event) => {
  if (event.repeat && event.key === "Enter" && event.target.type !== "textarea") event.preventDefault();
});

// A file that is dropped beside the upload field would otherwise replace the page.
for (const type of ["dragover", "drop"]) {
  addEventListener(type, (event) => {
    if (event.dataTransfer.types.includes("Files") && event.target.type !== "file") event.preventDefault();
  });
}

addEventListener("hashchange", route);
if (key.get()) {
  reveal("starting");
  await reporting(alertOf(form), signIn);
}
if (!signedIn) route();
