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

export function changes(runs) {
  const mark = (tag, word, text) => [
    h(tag, h("span.unseen", `${word}: `), spelled(text.replace(/ +$/, ""))),
    " ",
  ];
  return h(
    "p.quote",
    { dir: "auto" },
    runs.map(({ kind, text }) =>
      kind === "same"
        ? spelled(text)
        : kind === "added"
          ? mark("ins", "now", text)
          : mark("del", "was", text),
    ),
  );
}
