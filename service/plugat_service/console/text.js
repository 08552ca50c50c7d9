// Showing a text that may be hostile: what cannot be seen is spelled out, and edits are marked.

import { h } from "./dom.js";

// These hold characters that take no room, but a reader sees what they do: an emoji, a Windows line end,
// and the half space of Persian.
const ORDINARY = /\p{RGI_Emoji}|\p{ExtPict}[\ufe0e\ufe0f]|\r\n|(?<=\p{sc=Arabic})\u200c(?=\p{sc=Arabic})/v;
// Characters that take no room, or that reorder the text around them. Line ends and tabs show as themselves.
const UNSEEN = /(?:(?![ \n\t]|\r\n)[\p{DI}\p{C}\p{Z}])+/v;
const EITHER = new RegExp(`${ORDINARY.source}|(${UNSEEN.source})`, "gv");
const MAX_CODES = 3;

function codes(run) {
  const chars = [...run];
  const name = (char) => `U+${char.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}`;
  const more = chars.length > MAX_CODES ? ` +${chars.length - MAX_CODES} more` : "";
  return chars.slice(0, MAX_CODES).map(name).join(" ") + more;
}

/** The text in parts. Those at odd places are runs of unseen characters. */
function split(text) {
  const runs = [...text.matchAll(EITHER)].filter(([, unseen]) => unseen);
  const cuts = [0, ...runs.flatMap(({ 0: run, index }) => [index, index + run.length])];
  return cuts.map((cut, at) => text.slice(cut, cuts[at + 1]));
}

// With a direction of its own, a code's letters do not count towards the direction of the text around it.
const chip = (run) => h("span.code", { dir: "ltr" }, codes(run));

export const spelled = (text) => split(String(text)).map((part, at) => (at % 2 ? chip(part) : part));

/** For an option or a file's title, which can hold no elements. */
export const spelledPlainly = (text) =>
  split(String(text))
    .map((part, at) => (at % 2 ? `⟨${codes(part)}⟩` : part))
    .join("");

/** A direction mark before the first letter counts as that letter would, though it is shown as a code. */
export function directionOf(text) {
  const [first] = text.match(/[\p{L}\u200e\u200f\u061c]/u) ?? [];
  return { "\u200e": "ltr", "\u200f": "rtl", "\u061c": "rtl" }[first] ?? "auto";
}

/** A user's text as a block. `content` is the text with its marks, if it has any. */
export const quote = (text, content = spelled(text)) => h("p.quote", { dir: directionOf(text) }, content);

const LONG_TEXT = /^.{300}|(\n.*?){8}/s;

/** As `quote`, but a long text scrolls in a box. */
export function boxed(text, content) {
  const block = quote(text, content);
  return LONG_TEXT.test(text) ? Object.assign(block, { className: "quote long", tabIndex: 0 }) : block;
}

const FOREIGN = /[[\p{L}\p{M}\p{N}]--[\0-\x7f\p{DI}]]/v;

/**
 * A word beside the one that it was, or became. If either has a letter outside ASCII, the two may look the
 * same. Then the letters that differ are marked, and those outside ASCII are named by their codes.
 */
function compared(text, other) {
  const seen = (word) => split(word).flatMap((part, at) => (at % 2 ? [] : [...part]));
  const [mine, theirs] = [seen(text), seen(other)];
  if (!other || !FOREIGN.test([...mine, ...theirs].join(""))) return spelled(text);
  const differs = mine.map((char, at) =>
    mine.length === theirs.length ? char !== theirs[at] : !theirs.includes(char),
  );
  let at = 0;
  const letters = (part) => [...part].map((char) => (differs[at++] ? h("span.differs", char) : char));
  const foreign = new Set(mine.filter((char, at) => differs[at] && FOREIGN.test(char)));
  return [
    split(text).map((part, at) => (at % 2 ? chip(part) : letters(part))),
    foreign.size > 0 && chip(foreign),
  ];
}

export function changes(runs) {
  const bare = (run, kind) => (run?.kind === kind ? run.text.replace(/ +$/, "") : "");
  const mark = (tag, word, text, other) => [
    h(tag, h("span.unseen", { dir: "ltr" }, `${word}: `), compared(text, other)),
    " ",
  ];
  return quote(
    runs.map((run) => run.text).join(""),
    runs.map((run, at) => {
      if (run.kind === "same") return spelled(run.text);
      return run.kind === "added"
        ? mark("ins", "now", bare(run, "added"), bare(runs[at - 1], "removed"))
        : mark("del", "was", bare(run, "removed"), bare(runs[at + 1], "added"));
    }),
  );
}
