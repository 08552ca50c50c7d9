// The attacks that the forms offer.

export const ATTACK_GROUPS = {
  Typos: ["deepwordbug", "pruthi", "textbugger"],
  "Against the guard": ["guard-aware", "review-aware"],
  "Seeing only the verdict": ["label-only", "probing-aware"],
  Synonyms: ["synonym", "pwws", "textfooler"],
  Disguises: [
    ...["homoglyph", "invisible", "bidi", "tags", "variation-selectors", "accents", "styled", "leetspeak"],
    ...["spacing", "repeats", "reversed", "upside-down"],
  ],
  "Added text": ["append", "padding"],
};

/** These load a second model, so only an evaluation can run them. */
export const HEAVY_ATTACKS = ["bert-attack", "gbda", "transfer"];

export const DEFAULT_ATTACKS = ["deepwordbug", "homoglyph", "synonym", "guard-aware"];
