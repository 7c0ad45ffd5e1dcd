// A line chart over time. The lines stretch with their box; the labels are ordinary text.

import { h } from "./dom.js";
import { clock, moment } from "./format.js";
import { card } from "./widgets.js";

const DAY_MS = 86_400_000;

// Each of `series` has an `arm`, a `label` and [time, value] `points`. The axis reaches `least`.
export function lineChart({ title, series, from, to, spell, least }) {
  const values = series.flatMap(({ points }) => points.map(([, value]) => value));
  const top = roundedUp(Math.max(least, ...values));
  const place = ([at, value]) =>
    `${((100 * (at - from)) / (to - from)).toFixed(2)} ${(100 - (100 * value) / top).toFixed(2)}`;
  const latest = ({ points }) => (points.length ? spell(points.at(-1)[1]) : "–");
  const lines = series
    .filter(({ points }) => points.length)
    .map(({ arm, points }) => {
      const line = points.map(place).join("L");
      const [first, last] = [points[0], points.at(-1)];
      return [
        arm === "canary" && h(`path.area.${arm}`, { d: `M${place([first[0], 0])}L${line}L${place([last[0], 0])}Z` }),
        h(`path.line.${arm}`, { d: `M${line}` }),
        h(`path.dot.${arm}`, { d: `M${place(last)}h0` }),
      ];
    });
  const time = to - from > DAY_MS ? (at) => moment(at).slice(0, -3) : clock;
  const summary = series.map((each) => `${each.arm} ${latest(each)}`).join(", ");
  const drawing = { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img" };
  return card(
    title,
    null,
    h(
      "div.legend",
      series
        .toReversed()
        .map((each) => h(`div.${each.arm}`, h("strong", latest(each)), h("small", `${each.arm} ${each.label}`))),
    ),
    h(
      "div.chart",
      h(
        "div.values",
        [top, top / 2, 0].map((value) => h("span", spell(value))),
      ),
      h(
        "svg",
        { ...drawing, "aria-label": `${title}: ${summary}` },
        h("path.grid", { d: "M0 0H100M0 50H100M0 100H100" }),
        lines,
      ),
      h(
        "div.times",
        [from, (from + to) / 2, to].map((at) => h("span", time(at))),
      ),
    ),
  );
}

function roundedUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 4, 6, 8, 10].find((step) => step * power >= value);
}
