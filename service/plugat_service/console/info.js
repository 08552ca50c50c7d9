// What the service says of itself. It can be restarted with another model while the page is open.

import { get, session } from "./api.js";
import { $ } from "./dom.js";

/** The last answer of /info. */
export let info = null;

export async function refreshInfo(signal) {
  const before = info;
  info = await get("info", { signal });
  $("#model").textContent = $("#model").title = info.model;
  const identity = ({ fingerprint, labels }) => JSON.stringify([fingerprint, labels]);
  if (before && identity(before) !== identity(info)) session.dispatchEvent(new Event("model"));
}

export const isForAnotherModel = (version) => Boolean(version.base) && version.base !== info.fingerprint;
