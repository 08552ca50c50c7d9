// Showing a text that may be hostile: what cannot be seen is spelled out, and edits are marked.

import { h } from "./dom.js";

// Characters that take no room, or that reorder the text around them. Line ends and tabs show as themselves.
const UNSEEN = /((?:(?![ \n\t])[\p{DI}\p{C}\p{Z}])+)/u;
const MAX_CODES = 3;

function codes(run) {
  const chars = [...run];
  const name = (char) => `U+${char.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}`;
  const more = chars.length > MAX_CODES ? ` +${chars.length - MAX_CODES} more` : "";
  return chars.slice(0, MAX_CODES).map(name).join(" ") + more;
}

export const spelled = (text) =>
  String(text)
    .split(UNSEEN)
    .map((part, at) => (at % 2 ? h("span.code", codes(part)) : part));

/** For an option or a file's title, which can hold no elements. */
export const spelledPlainly = (text) =>
  String(text)
    .split(UNSEEN)
    .map((part, at) => (at % 2 ? `⟨${codes(part)}⟩` : part))
    .join("");

const FOREIGN = /[^\0-\x7f]/;

/**
 * A word beside the one that it was, or became. If either has a letter outside ASCII, the two may look the
 * same. Then the letters that differ are marked, and those outside ASCII are named by their codes.
 */
function compared(text, other) {
  const seen = (word) => word.split(UNSEEN).flatMap((part, at) => (at % 2 ? [] : [...part]));
  const [mine, theirs] = [seen(text), seen(other)];
  if (!other || !FOREIGN.test([...mine, ...theirs].join(""))) return spelled(text);
  const differs = mine.map((char, at) =>
    mine.length === theirs.length ? char !== theirs[at] : !theirs.includes(char),
  );
  let at = 0;
  const letters = (part) => [...part].map((char) => (differs[at++] ? h("span.differs", char) : char));
  const foreign = new Set(mine.filter((char, at) => differs[at] && FOREIGN.test(char)));
  return [
    text.split(UNSEEN).map((part, at) => (at % 2 ? spelled(part) : letters(part))),
    foreign.size > 0 && h("span.code", codes(foreign)),
  ];
}

export function changes(runs) {
  const bare = (run, kind) => (run?.kind === kind ? run.text.replace(/ +$/, "") : "");
  const mark = (tag, word, text, other) => [
    h(tag, h("span.unseen", `${word}: `), compared(text, other)),
    " ",
  ];
  return h(
    "p.quote",
    { dir: "auto" },
    runs.map((run, at) => {
      if (run.kind === "same") return spelled(run.text);
      return run.kind === "added"
        ? mark("ins", "now", bare(run, "added"), bare(runs[at - 1], "removed"))
        : mark("del", "was", bare(run, "removed"), bare(runs[at + 1], "added"));
    }),
  );
}
