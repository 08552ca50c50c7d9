// The latest changes to a name.

import { get } from "./api.js";
import { h } from "./dom.js";
import { moment, sentence } from "./format.js";
import { describe } from "./rollout.js";
import { spelled } from "./text.js";

const MAX_REVISIONS = 20;
const known = new Map(); // each name's revisions

export async function revisionsOf({ name, revision }) {
  if (known.get(name)?.length !== revision) known.set(name, (await get(`plugins/${name}/history`)).revisions);
  return known.get(name);
}

function told({ action, version, rollout, forced, without }) {
  if (action === "publish") return `Version ${version.number} was added`;
  if (action === "delete") return `Version ${version.number} was deleted`;
  if (without) return `Version ${without} was taken out: ${describe(rollout)}`;
  if (action === "rollback") return `Rolled back: ${describe(rollout)}`;
  return sentence(describe(rollout)) + (forced ? ", by force" : "");
}

export const historyOf = (revisions) =>
  h(
    "details.history",
    h("summary", revisions.length > MAX_REVISIONS ? `History: the last ${MAX_REVISIONS} changes` : "History"),
    h(
      "ol",
      revisions
        .slice(-MAX_REVISIONS)
        .toReversed()
        .map((revision) =>
          h(
            "li",
            { "data-key": revision.revision },
            h("span.hint", moment(revision.at)),
            h("span", `${told(revision)}. `, revision.note && h("i", spelled(revision.note))),
          ),
        ),
    ),
  );
