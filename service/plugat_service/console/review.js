// The view "Review": one captured text at a time, and one key for each verdict.
//
// The next text appears at once, and the calls follow in order. The text on the screen is never replaced
// by a refresh while it is still this moderator's, or a key could land on a text that they have not read.

import { get, post, Problem, session } from "./api.js";
import { $, h, render } from "./dom.js";
import { labelsOf } from "./doubts.js";
import { announce, empty, loading, poller, reporting } from "./feedback.js";
import { count, plural } from "./format.js";
import { nearCopiesOf, reviewCard } from "./review-card.js";
import { spelled } from "./text.js";

const LABEL_KEYS = "1234567890qwertyiopadfghjklzxvbnm"; // without those of the other actions
const BATCH = 10;
const MAX_BATCH = 100;
const MAX_UNDO = 50;
const IDLE_MS = 5 * 60_000; // then the texts are let go, so that others can have them

const view = $("#review-view");
const actionError = $("#verdict-error");
const moderator = crypto.getRandomValues(new Uint32Array(4)).join("-");
let queue = null; // the last answer of GET /reviews
let items = []; // the first is on the screen
let done = []; // {item, labels, copies} for each verdict that can be undone, oldest first
let given = 0;
let alone = false; // whether the verdict leaves out the near-copies
let chosen = new Set(); // the labels of a multi-label verdict, so far
let calls = Promise.resolve();
let unsent = 0;
let activeAt = 0;
let paused = false;

export function showReview() {
  activeAt = Date.now();
  draw();
  refresh();
}

/** Let other moderators have the texts. The call outlasts the page. */
export function stopReviewing() {
  if (!items.length && !unsent) return;
  show([]);
  const release = () => get(`reviews?moderator=${moderator}&limit=0`, { keepalive: true }).catch(() => {});
  if (unsent) inTurn(release);
  else release();
}

const inTurn = (call) => (calls = calls.then(call, call));

const refresh = poller(view, $("#review-error"), async () => {
  if (items.length && Date.now() - activeAt > IDLE_MS) {
    paused = true;
    stopReviewing();
  }
  if (!paused) await inTurn(fetchTexts);
  return items.length > BATCH / 2 ? 10 : 2;
});

async function fetchTexts() {
  const limit = Math.min(MAX_BATCH, Math.max(BATCH, items.length + unsent));
  const answer = await get(`reviews?moderator=${moderator}&limit=${limit}`);
  if (unsent) return; // it is out of date already
  const [current] = items;
  const hasCurrent = (item) => [item, ...item.copies].some(({ id }) => id === current?.id);
  const stays = answer.reviews.some(hasCurrent);
  if (!current) activeAt = Date.now();
  queue = answer;
  show(stays ? [current, ...answer.reviews.filter((item) => !hasCurrent(item))] : answer.reviews);
  if (view.hidden) stopReviewing();
}

function show(next) {
  const isNew = next[0] !== items[0];
  items = next;
  if (isNew) [alone, chosen] = [false, new Set()];
  draw();
  if (isNew && !view.hidden) scrollTo(0, 0);
}

/** Make a call after those before it. An error stays up until the next key. */
function send(call) {
  unsent++;
  render(actionError);
  inTurn(async () => {
    try {
      await call();
    } catch (error) {
      await reporting(actionError, () => Promise.reject(error));
    } finally {
      if (--unsent === 0 && items.length <= BATCH / 2) refresh();
    }
  });
}

/** `labels` is null to skip the text. */
function decide(labels) {
  const [item, ...rest] = items;
  if (!item) return;
  const copies = alone ? [] : item.copies.map(({ id }) => id);
  const verdict = { item, labels, copies };
  done = [...done, verdict].slice(-MAX_UNDO);
  given++;
  queue.waiting = Math.max(0, queue.waiting - 1 - copies.length);
  announce(`${told(verdict)}. ${rest.length ? `Next: ${rest[0].text.slice(0, 300)}` : ""}`);
  send(async () => {
    try {
      const body = labels ? { labels, copies } : { skip: true, copies };
      verdict.copies = (await post(`reviews/${item.id}`, body, { keepalive: true })).copies;
    } catch (error) {
      verdict.failed = true;
      if (done.includes(verdict)) given--;
      done = done.filter((each) => each !== verdict);
      draw();
      if (!(error instanceof Problem)) throw error;
      const start = [...item.text].slice(0, 40).join("");
      throw new Problem(`Your verdict on “${start}” was not saved. ${error.message}`, error.status);
    }
  });
  show(rest);
}

function undo() {
  const verdict = done.pop();
  if (!verdict) return;
  given--;
  queue.waiting += 1 + verdict.copies.length;
  announce(`Undone. Again: ${verdict.item.text.slice(0, 300)}`);
  const path = `reviews/${verdict.item.id}/undo`;
  send(() => verdict.failed || post(path, { copies: verdict.copies, moderator }, { read: "text" }));
  show([verdict.item, ...items]);
}

function choose(label) {
  if (!queue.multi_label) return decide([label]);
  if (!chosen.delete(label)) chosen.add(label);
  draw();
}

const confirmChosen = () => decide(queue.labels.filter((label) => chosen.has(label)));

function toggleAlone() {
  if (items.length && nearCopiesOf(items[0]).length) alone = !alone;
  draw();
}

function resume() {
  paused = false;
  showReview();
}

function told({ labels, copies }) {
  const more = copies.length ? `, with ${plural(copies.length, "copy", "copies")}` : "";
  return (labels ? `Marked ${labelsOf({ labels })}` : "Skipped") + more;
}

function keyButton(key, text, action, { enabled = items.length > 0, pressed } = {}) {
  // The second click of a double click would land on the next text.
  const onclick = (event) => event.detail < 2 && action();
  return h(
    enabled ? "button" : "button.idle",
    { "data-key": key ?? text, "aria-keyshortcuts": key, "aria-pressed": pressed, onclick },
    key && h("kbd", { "aria-hidden": true }, key.length > 1 ? key : key.toUpperCase()),
    h("span", spelled(text)),
  );
}

function draw() {
  const last = done.at(-1);
  const labelButton = (label, at) =>
    keyButton(LABEL_KEYS[at], label, () => choose(label), {
      pressed: queue.multi_label ? String(chosen.has(label)) : null,
    });
  render(
    $("#review-counts"),
    queue && `${count(queue.waiting)} waiting`,
    queue?.held_by_others > 0 && `, ${count(queue.held_by_others)} of them with other moderators`,
    given > 0 && `. You have given ${plural(given, "verdict")}`,
  );
  render(
    $("#verdict-keys"),
    queue && [
      h(
        "div.actions.start",
        queue.labels.map(labelButton),
        queue.multi_label && keyButton("Enter", "Confirm", confirmChosen),
      ),
      h(
        "div.actions",
        last && h("span.hint.last", spelled(told(last))),
        keyButton("s", "Skip: cannot tell", () => decide(null)),
        keyButton("u", "Undo", undo, { enabled: Boolean(last) }),
      ),
    ],
  );
  render($("#captured"), items.length ? reviewCard(items[0], { alone, onAlone: toggleAlone }) : nothing());
}

function nothing() {
  if (paused) {
    return empty(
      "Paused",
      "Your texts went back to the queue. ",
      h("button.small", { onclick: resume }, "Go on"),
    );
  }
  if (!queue || queue.waiting > queue.held_by_others) return loading("Loading texts…");
  if (queue.waiting) return empty("Other moderators have the rest", "New texts appear here as they come.");
  if (queue.capturing) return empty("Nothing waits for a verdict", "New texts appear here as they come.");
  return empty("No texts are kept", "Start the service with ", h("code", "--capture-days"), " to keep them.");
}

function actionOf({ key, code, target }) {
  if (paused) return key !== "Tab" && resume;
  const pressed = /^Digit\d$/.test(code) ? code.at(-1) : key.toLowerCase(); // digits need no Shift anywhere
  const label = pressed.length === 1 && queue.labels[LABEL_KEYS.indexOf(pressed)];
  if (label) return () => items.length && choose(label);
  const confirms = queue.multi_label && !target.closest("a, button:not([aria-pressed])");
  return { s: () => decide(null), u: undo, c: toggleAlone, enter: confirms && confirmChosen }[pressed];
}

addEventListener("keydown", (event) => {
  activeAt = Date.now();
  const isTaken = event.ctrlKey || event.metaKey || event.altKey || $("dialog[open]");
  const action = !view.hidden && queue && !isTaken && actionOf(event);
  if (!action) return;
  event.preventDefault();
  if (!event.repeat) action(); // a key that is held down must not run through the queue
});
view.addEventListener("pointerdown", () => (activeAt = Date.now()));
addEventListener("pagehide", stopReviewing);
addEventListener("beforeunload", (event) => unsent > 1 && event.preventDefault());
session.addEventListener("ended", () => ([queue, items, done] = [null, [], []]));
