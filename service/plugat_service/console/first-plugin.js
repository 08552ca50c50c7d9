// The offer to train a first plugin with no data, for a service that has none.

import { startJob } from "./api.js";
import { h } from "./dom.js";
import { attempt } from "./feedback.js";

const NAME = "main";

const start = () =>
  attempt("Starting the training failed.", async () => {
    const job = await startJob("train-plugin", { name: NAME });
    location.hash = `#train/${job.job_id}`;
  });

export const firstPluginOffer = () =>
  h(
    "div.empty",
    { "data-key": "first plugin" },
    h("h2", "No plugins yet"),
    h(
      "p",
      "A first one needs no data: it learns from the model's own answers. ",
      `It is named ${NAME}, and goes live if it passes its gate.`,
    ),
    h(
      "div.actions",
      h("button.primary", { onclick: start }, "Train one with no data"),
      h("a.button", { href: "#train" }, "Use your own examples"),
    ),
  );
