// Signing in, and which view is shown.

import { get, key, session } from "./api.js";
import { $, render } from "./dom.js";
import { alertOf, onSubmit, reporting } from "./feedback.js";
import { showPlugins } from "./plugins.js";
import { showTrain } from "./train.js";
import { showTry } from "./try.js";

const VIEWS = new Map([
  ["try", showTry],
  ["train", showTrain],
  ["plugins", showPlugins],
]);
const form = $("#sign-in-form");
let info = null; // the service's /info, once the key has been accepted

// A view's id is not its address, or the browser would move the focus there itself.
function reveal(name) {
  for (const view of document.querySelectorAll("main > section")) view.hidden = view.id !== `${name}-view`;
  for (const part of document.querySelectorAll("[data-signed-in]")) part.hidden = !info;
  for (const link of document.querySelectorAll("nav a"))
    link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  const heading = $(`#${name}-view h1`);
  document.title = `${heading.textContent} · plugat`;
  (info ? heading : form.elements.key).focus({ preventScroll: true });
}

/** `#train/JOB` and `#try/reviews@3` name a view, and what it should select. */
function route() {
  if (!info) return reveal("sign-in");
  const [wanted, selected] = location.hash.slice(1).split("/");
  const name = VIEWS.has(wanted) ? wanted : "try";
  reveal(name);
  scrollTo(0, 0);
  VIEWS.get(name)(info, selected);
}

async function signIn() {
  await get("plugins"); // /info would also take the predict key, or none
  info = await get("info");
  $("#model").textContent = $("#model").title = info.model;
  form.reset();
  route();
}

session.addEventListener("refused", () => {
  const typed = form.elements.key.value !== "";
  info = null;
  key.forget();
  render(
    alertOf(form),
    typed ? "That is not the admin key." : "The service no longer accepts your key. Sign in again.",
  );
  route();
  form.elements.key.select();
});

onSubmit(form, () => {
  key.set(form.elements.key.value.trim());
  return signIn();
});

$("#sign-out").addEventListener("click", () => {
  key.forget();
  location.reload(); // so that nothing of what was shown stays in the page
});

for (const button of document.querySelectorAll("[data-close]")) {
  button.addEventListener("click", () => button.closest("dialog").close());
}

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
if (!info) route();
