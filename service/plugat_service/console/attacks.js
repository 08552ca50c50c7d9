// The attacks that the forms offer.

import { get } from "./api.js";
import { sentence } from "./format.js";

/** {attacks, default, samples}. The defaults are those for `pluginId`, if one is given. */
export const listAttacks = (pluginId) =>
  get(pluginId ? `attacks?plugin_id=${encodeURIComponent(pluginId)}` : "attacks");

/** [the family's title, its attacks] for each family. */
export function byFamily(attacks) {
  const families = new Set(attacks.map(({ family }) => family));
  return [...families].map((family) => [sentence(family), attacks.filter((each) => each.family === family)]);
}
