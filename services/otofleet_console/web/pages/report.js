// The fitting report, laid out for paper.
import { get } from "../js/api.js";
import { SPEECH_LEVELS, audiogramChart } from "../js/charts.js";
import { button, h, live } from "../js/dom.js";
import { SIDES, capital, card, facts, heading, hertz, table, when } from "../js/parts.js";
import { HANDLES_HZ, gainAt } from "./adjustment.js";
import { chartKey, findings } from "./audiogram.js";
import {
  basisName,
  gainCharts,
  historyColumns,
  loadReview,
  standing,
  testBoxTable,
  wornInstead,
} from "./fitting.js";

export function reportPage({ id }) {
  async function load() {
    const wearer = await get(`/wearers/${id}`);
    const fittingId = wearer.fitting_id ?? wearer.fittings[0]?.id;
    return { wearer, review: fittingId && (await loadReview(fittingId)) };
  }
  return live(load, ({ wearer, review }) => {
    const test = wearer.audiograms.find((each) => each.id === review?.audiogram_id) ?? wearer.audiograms[0];
    return [
      heading(
        "Fitting report",
        h("a.button", { href: `#/wearers/${id}` }, "Back"),
        button("Print", () => window.print(), ".primary"),
      ),
      h(
        ".card",
        facts({
          Wearer: wearer.name,
          "Record number": wearer.reference,
          Device: wearer.device?.label,
          Fitting: review && `No. ${review.id}. ${basisName(review.basis)}. ${standing(review, wearer)[0]}.`,
          "In use": review && wornInstead(review, wearer),
          Approved: review?.approved_by && `${review.approved_by}, ${when(review.approved_at)}`,
          Printed: when(Date.now()),
        }),
      ),
      test &&
        card(
          `Audiogram of ${test.day}`,
          null,
          h(".pair", audiogramChart(test.audiogram), h(".stack", findings(test), chartKey())),
        ),
      review && card("Gain", null, gainCharts(review), gainTable(review.fitting)),
      review &&
        card(
          `Simulated test box: ${review.testBox.passed ? "passed" : "failed"}`,
          null,
          testBoxTable(review.testBox),
        ),
      card("History", null, table(historyColumns(wearer), wearer.fittings, "No fittings yet.")),
      h(
        "small",
        "Otofleet is not a cleared medical device. These figures are simulated, and do not replace a real-ear measurement.",
      ),
    ];
  });
}

function gainTable(fitting) {
  const rows = SIDES.filter((side) => fitting[side]).flatMap((side) =>
    Object.keys(SPEECH_LEVELS).map((level) => [side, level]),
  );
  const gains = HANDLES_HZ.map((hz) => [
    `${hertz(hz)} Hz`,
    ([side, level]) => gainAt(fitting[side], level, hz).toFixed(0),
  ]);
  return table(
    { "Gain, dB": ([side, level]) => `${capital(side)}, ${level} dB SPL`, ...Object.fromEntries(gains) },
    rows,
  );
}
