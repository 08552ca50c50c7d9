// The loss curve. Its labels are HTML, so that they keep their size at any width.

import { h } from "./dom.js";
import { figure } from "./format.js";

/** `points` are [fraction of the whole run, loss]. The steps take only a part of that run. */
export function lossCurve(points) {
  const losses = points.map(([, loss]) => loss);
  const [low, high] = [Math.min(0, ...losses), Math.max(...losses) || 1];
  const [first, last] = [points[0][0], points.at(-1)[0]];
  const x = (fraction) => ((100 * (fraction - first)) / (last - first || 1)).toFixed(2);
  const y = (loss) => ((100 * (high - loss)) / (high - low || 1)).toFixed(2);
  const line = points.map(([fraction, loss]) => `${x(fraction)},${y(loss)}`).join(" ");
  const area = `M0,100 ${line} 100,100z`;
  const axis = (name, labels) =>
    h(
      `div.${name}`,
      { "aria-hidden": true },
      labels.map((label) => h("span", label)),
    );
  const described = `Loss curve, from ${figure(losses[0])} to ${figure(losses.at(-1))}`;
  return h(
    "figure.curve",
    h("figcaption.bar", h("h3", "Loss"), h("b", figure(losses.at(-1)))),
    axis("y", [high, (high + low) / 2, low].map(figure)),
    h(
      "svg",
      { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": described },
      [0, 50, 100].map((level) => h("line", { x1: 0, x2: 100, y1: level, y2: level })),
      h("path.area", { d: area }),
      h("path.line", { d: `M${line}` }),
    ),
    axis("x", ["start", "half way", "end"]),
  );
}
