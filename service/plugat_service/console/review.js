// The view "Review": one captured text at a time, and one key for each verdict.
//
// The next text appears at once, and the calls follow in order. The text on the screen is never replaced
// by a refresh while it is still this moderator's, or a key could land on a text that they have not read.

import { get, key, post, randomId, session } from "./api.js";
import { $, h, render } from "./dom.js";
import { labelsOf, scrollToMarks } from "./doubts.js";
import { announce, attempt, empty, loading, poller, showFailure } from "./feedback.js";
import { count, plural, sentence } from "./format.js";
import { nearCopiesOf, reviewCard } from "./review-card.js";
import { spelled } from "./text.js";

const LABEL_KEYS = "1234567890qwertyiopadfghjklzxvbnm"; // without those of the other actions
const BATCH = 10;
const MAX_BATCH = 100;
const NOTICE_MS = 700; // after a text is replaced, a key is still meant for the one before
const IDLE_MS = 5 * 60_000; // then the texts are let go, so that others can have them
const STORED_MODERATOR = "moderator";

const view = $("#review-view");
// A reload keeps the id, and so the texts that it holds. It is stored only while the page is away, since a
// copy of this tab would copy it too.
const moderator = sessionStorage.getItem(STORED_MODERATOR) ?? randomId();
sessionStorage.removeItem(STORED_MODERATOR);
let queue = null; // the last answer of GET /reviews
let items = []; // the first is on the screen
let verdicts = []; // {item, labels, copies, alone, stands} for each one that was given, oldest first
let alone = false; // whether the verdict leaves out the near-copies
let chosen = new Set(); // the labels of a multi-label verdict, so far
let calls = Promise.resolve();
let unsent = 0;
let unsaved = 0; // how many calls have failed since signing out
let mayHold = false; // whether the service may be holding texts for this moderator
let activeAt = 0;
let replacedAt = 0;
let paused = false;

export function showReview() {
  activeAt = Date.now();
  draw();
  refresh();
}

/**
 * Let other moderators have the texts. The call outlasts the page.
 * It waits for its turn if it can, since an earlier call that it overtook would hold the texts again.
 */
export function stopReviewing({ canWait = true } = {}) {
  if (!mayHold) return;
  mayHold = false;
  show([]);
  const options = { keepalive: true, key: key.get() };
  const release = () => get(`reviews?moderator=${moderator}&limit=0`, options).catch(() => {});
  if (canWait || unsent) inTurn(release);
  else release();
}

/** For signing out. The calls that wait are still made. Gives the number of them that failed. */
export async function finishReviewing() {
  stopReviewing();
  unsaved = 0;
  await calls.catch(() => {});
  return unsaved;
}

const standing = () => verdicts.filter((verdict) => verdict.stands);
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
  if (view.hidden) return;
  const limit = Math.min(MAX_BATCH, Math.max(BATCH, items.length + unsent));
  mayHold = true;
  // Signing out must not cut it off, or nothing would say when the service has finished with it.
  const answer = await get(`reviews?moderator=${moderator}&limit=${limit}`, { keepalive: true });
  if (unsent || !mayHold) return; // it is out of date already
  const [current] = items;
  const hasCurrent = (item) => [item, ...item.copies].some(({ id }) => id === current?.id);
  const stays = answer.reviews.some(hasCurrent);
  if (!current) activeAt = Date.now();
  queue = answer;
  replace(stays ? [current, ...answer.reviews.filter((item) => !hasCurrent(item))] : answer.reviews);
}

/** `verdict` is the one that the first text had, if it comes back by an undo. */
function show(next, verdict = null) {
  const isNew = next[0] !== items[0];
  items = next;
  if (isNew) [alone, chosen] = [verdict?.alone ?? false, new Set(verdict?.labels)];
  draw();
  if (isNew && !view.hidden) scrollTo(0, 0);
}

/** As `show`, for a change that the moderator did not ask for. */
function replace(next) {
  if (items.length && next[0] !== items[0]) replacedAt = Date.now();
  show(next);
}

/** Make a call after those before it, even if the moderator signs out meanwhile. */
function send(failure, call, onError) {
  const options = { keepalive: true, key: key.get() };
  const given = verdicts;
  async function work() {
    try {
      await call(options);
    } catch (error) {
      const isSignedOut = given !== verdicts;
      if (isSignedOut) return unsaved++;
      onError(error);
      draw();
      throw error;
    } finally {
      if (--unsent === 0 && items.length <= BATCH / 2) refresh();
    }
  }
  unsent++;
  inTurn(() => attempt(failure, work));
}

const startOf = ({ text }) => `“${[...text].slice(0, 40).join("")}”`;

/** `labels` is null to skip the text. */
function decide(labels) {
  const [item, ...others] = items;
  if (!item) return;
  if (Date.now() - replacedAt < NOTICE_MS) {
    return showFailure("The text had just changed, so your verdict was not taken. Read this one, and go on.");
  }
  const copies = alone ? [] : item.copies.map(({ id }) => id);
  const rest = others.filter(({ id }) => !copies.includes(id)); // after an undo, a copy may be among them
  const verdict = { item, labels, copies, alone, stands: true };
  verdicts.push(verdict);
  queue.waiting = Math.max(0, queue.waiting - 1 - copies.length);
  announce(`${told(verdict)}. ${rest.length ? `Next: ${rest[0].text.slice(0, 300)}` : ""}`);
  async function save(options) {
    const body = labels ? { labels, copies } : { skip: true, copies };
    verdict.copies = (await post(`reviews/${item.id}`, body, options)).copies;
    verdict.isSaved = true;
  }
  send(`Your verdict on ${startOf(item)} was not saved.`, save, () => (verdict.stands = false));
  show(rest);
}

function undo() {
  const verdict = standing().at(-1);
  if (!verdict) return;
  const { item } = verdict;
  verdict.stands = false;
  queue.waiting += 1 + verdict.copies.length;
  replacedAt = 0; // they asked for this text
  announce("Undoing…");
  async function takeBack(options) {
    const body = { copies: verdict.copies, moderator };
    if (verdict.isSaved) await post(`reviews/${item.id}/undo`, body, { ...options, read: "text" });
    if (items[0] === item) announce(`Undone. Again: ${item.text.slice(0, 300)}`);
  }
  function keep(error) {
    announce("");
    if (error.status === 404) return; // there is no verdict to take back
    verdict.stands = true;
    queue.waiting = Math.max(0, queue.waiting - 1 - verdict.copies.length);
    replace(items.filter((each) => each !== item));
  }
  send(`Your verdict on ${startOf(item)} was not undone.`, takeBack, keep);
  show([item, ...items], verdict);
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

function keyButton(shortcut, text, action, { enabled = items.length > 0, pressed } = {}) {
  // The second click of a double click would land on the next text.
  const onclick = (event) => event.detail < 2 && action();
  return h(
    enabled ? "button" : "button.idle",
    { "data-key": shortcut ?? text, "aria-keyshortcuts": shortcut, "aria-pressed": pressed, onclick },
    shortcut && h("kbd", { "aria-hidden": true }, sentence(shortcut)),
    h("span", spelled(text)),
  );
}

function draw() {
  const given = standing();
  const last = given.at(-1);
  const hint = last
    ? spelled(`${plural(given.length, "verdict")} given. Last: ${told(last)}`)
    : queue?.multi_label && "If a text is harmless, confirm with no label.";
  const labelButton = (label, at) =>
    keyButton(LABEL_KEYS[at], label, () => choose(label), {
      pressed: queue.multi_label ? String(chosen.has(label)) : null,
    });
  render(
    $("#review-counts"),
    queue && `${count(queue.waiting)} waiting`,
    queue?.held_by_others > 0 && `, ${count(queue.held_by_others)} of them with other moderators`,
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
        keyButton("s", "Skip: cannot tell", () => decide(null)),
        keyButton("u", "Undo", undo, { enabled: Boolean(last) }),
      ),
      // On a line of its own, so that no button moves when it changes.
      h("p.hint.last", hint),
    ],
  );
  render($("#captured"), items.length ? reviewCard(items[0], { alone, onAlone: toggleAlone }) : nothing());
  scrollToMarks($("#captured"));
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

/** On a keyboard with another alphabet, a key's place counts. Digits need no Shift on any keyboard. */
function shortcutOf({ key: typed, code }) {
  const isByPlace = /^Digit\d$/.test(code) || (/^Key/.test(code) && !/^[\0-\x7f]$/.test(typed));
  return (isByPlace ? code.at(-1) : typed).toLowerCase();
}

function actionOf(event) {
  if (paused) return event.key !== "Tab" && resume;
  const pressed = shortcutOf(event);
  const label = pressed.length === 1 && queue.labels[LABEL_KEYS.indexOf(pressed)];
  if (label) return () => items.length && choose(label);
  const confirms = queue.multi_label && !event.target.closest("a, button:not([aria-pressed])");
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
addEventListener("pagehide", () => {
  if (key.get()) sessionStorage.setItem(STORED_MODERATOR, moderator);
  stopReviewing({ canWait: false });
});
addEventListener("beforeunload", (event) => unsent > 0 && event.preventDefault());
session.addEventListener("ended", () => ([queue, items, verdicts] = [null, [], []]));
