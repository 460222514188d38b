// The audiogram, the gain curves and the wear-time bars, as SVG.
import { svg } from "./dom.js";
import { SIDES, hertz } from "./parts.js";

export const FREQUENCIES_HZ = [
  125, 160, 200, 250, 315, 400, 500, 630, 800, 1000, 1250, 1600, 2000, 2500, 3150, 4000, 5000, 6300, 8000,
];
export const SPEECH_LEVELS = { 50: "Soft", 65: "Medium", 80: "Loud" };
const LEVELS_DB_SPL = [50, 55, 60, 65, 70, 80, 90];
const OCTAVES_HZ = [125, 250, 500, 1000, 2000, 4000, 8000];
const [LEFT, TOP, OCTAVE] = [50, 22, 46];

export const gainsAt = (ear, level) => ear.gain_db[LEVELS_DB_SPL.indexOf(Number(level))];

const xOf = (hz) => LEFT + OCTAVE * Math.log2(hz / 125);
const polyline = (classes, points) => svg(`polyline.line${classes}`, { points: points.join(" ") });
const steps = (from, to, step) =>
  Array.from({ length: (to - from) / step + 1 }, (_, index) => from + index * step);

function chart(label, unit, height, ticks, yOf, ...content) {
  const [left, right] = [LEFT - 12, xOf(8000) + 14];
  return svg(
    "svg.chart",
    { viewBox: `0 0 ${right + 18} ${TOP + height + 22}`, role: "img", "aria-label": label },
    ticks.map((db) => [
      svg("path.grid", { d: `M${left} ${yOf(db)}H${right}` }),
      svg("text", { x: left - 14, y: yOf(db) }, db),
    ]),
    OCTAVES_HZ.map((hz) => [
      svg("path.grid", { d: `M${xOf(hz)} ${TOP}v${height}` }),
      svg("text", { x: xOf(hz), y: TOP + height + 13 }, hz === 8000 ? "8k Hz" : hertz(hz)),
    ]),
    svg("text", { x: left - 10, y: 7 }, unit),
    content,
  );
}

// The symbols of ASHA's convention, unmasked and masked. Bone symbols stand beside their frequency's line.
const SYMBOLS = {
  right: {
    air: ["m-5 0a5 5 0 1 0 10 0a5 5 0 1 0-10 0", "m0-5.5l5.5 10h-11z"],
    bone: ["m-6-5l-6 5l6 5", "m-7-5h-4v10h4"],
  },
  left: {
    air: ["m-4.5-4.5l9 9m0-9l-9 9", "m-4.5-4.5h9v9h-9z"],
    bone: ["m6-5l6 5l-6 5", "m7-5h4v10h-4"],
  },
};
const NO_RESPONSE = { right: "m-5 5l-7 7m0-5v5h5", left: "m5 5l7 7m0-5v5h-5" };
const UNCOMFORTABLE = "m-3.5-4v5a3.5 3.5 0 0 0 7 0v-5";

/** An octave is as wide as 20 dB are tall. An `earlier` test shows faintly behind. */
export function audiogramChart(audiogram, earlier) {
  const yOf = (db) => TOP + ((db + 10) * OCTAVE) / 20;
  const place = (hz, db) => [xOf(hz), yOf(Math.max(-10, Math.min(120, db ?? 120)))];
  const inRange = (curve) => Object.entries(curve ?? {}).filter(([hz]) => hz >= 125 && hz <= 8000);
  const heard = (ear) =>
    inRange(ear?.air)
      .filter(([, t]) => !t.no_response)
      .map(([hz, t]) => place(hz, t.level_db_hl));
  const symbol = (at, shapes, title) =>
    svg("path.symbol", { d: shapes.map((shape) => `M${at}${shape}`).join("") }, svg("title", title));

  const ears = SIDES.map((side) => {
    const ear = audiogram[side];
    const thresholds = ["air", "bone"].map((route) =>
      inRange(ear?.[route]).map(([hz, { level_db_hl: db, masked, no_response: unheard }]) =>
        symbol(
          place(hz, db),
          [SYMBOLS[side][route][Number(masked)], ...(unheard ? [NO_RESPONSE[side]] : [])],
          `${side} ${route}, ${hz} Hz: ${db ?? "no level"} dB HL${unheard ? ", no response" : ""}`,
        ),
      ),
    );
    const limits = inRange(ear?.uncomfortable_db_hl).map(([hz, db]) =>
      symbol(place(hz, db), [UNCOMFORTABLE], `${side} discomfort, ${hz} Hz: ${db} dB HL`),
    );
    return svg(
      `g.${side}`,
      polyline(".dashed.faint", heard(earlier?.[side])),
      polyline("", heard(ear)),
      thresholds,
      limits,
    );
  });
  const normal = svg("rect.normal", { x: LEFT - 12, y: TOP, width: 6 * OCTAVE + 26, height: yOf(20) - TOP });
  return chart("Audiogram", "dB HL", yOf(120) - TOP, steps(-10, 120, 10), yOf, normal, ears);
}

/** Gain for soft, medium and loud speech: the fitting solid, its target dashed, the test box as dots. */
export function gainChart(side, fitting, target, curves) {
  const all = [fitting, target].flatMap((each) => SIDES.flatMap((ear) => each?.[ear]?.gain_db.flat() ?? []));
  const [lowest, highest] = [
    Math.min(0, Math.floor((Math.min(...all) + 1) / 10) * 10),
    Math.ceil(Math.max(20, ...all) / 10) * 10,
  ];
  const height = 190;
  const yOf = (db) => TOP + (height * (highest - Math.max(db, lowest))) / (highest - lowest);
  const points = (ear, level) =>
    gainsAt(ear, level).map((db, index) => [xOf(FREQUENCIES_HZ[index]), yOf(db)]);
  let lastLabel = -Infinity;
  const lines = Object.keys(SPEECH_LEVELS).map((level) => {
    const own = points(fitting[side], level);
    lastLabel = Math.max(lastLabel + 11, own.at(-1)[1]);
    return [
      target?.[side] && polyline(".dashed", points(target[side], level)),
      polyline("", own),
      svg("text", { x: xOf(8000) + 22, y: lastLabel }, level),
    ];
  });
  const dots = curves
    .filter((curve) => curve.ear === side && curve.input_db_spl in SPEECH_LEVELS)
    .map((curve) =>
      curve.frequencies_hz.map((hz, index) =>
        svg(`circle.solid${curve.limited[index] ? ".faint" : ""}`, {
          cx: xOf(hz),
          cy: yOf(curve.measured_db[index]),
          r: 2.2,
        }),
      ),
    );
  return chart(
    `Gain of the ${side} ear`,
    "Gain, dB",
    height,
    steps(lowest, highest, 10),
    yOf,
    svg(`g.${side}`, lines, dots),
  );
}

/** Hours worn on each of the last 28 days. */
export function wearChart(usage) {
  const yOf = (hours) => 90 - 5 * Math.min(hours, 16);
  const bars = usage.map(({ day, worn_s }) => {
    const daysAgo = Math.floor((Date.now() - Date.parse(day)) / 86400000);
    const y = yOf(worn_s / 3600);
    const title = svg("title", `${day}: ${(worn_s / 3600).toFixed(1)} h`);
    return svg("rect.bar", { x: 338 - 11 * daysAgo, y, width: 8, height: 90 - y, rx: 1.5 }, title);
  });
  return svg(
    "svg.chart",
    { viewBox: "0 0 358 110", role: "img", "aria-label": "Hours worn each day" },
    [0, 8, 16].map((hours) => [
      svg("path.grid", { d: `M38 ${yOf(hours)}H350` }),
      svg("text", { x: 20, y: yOf(hours) }, `${hours} h`),
    ]),
    bars,
    svg("text", { x: 72, y: 103 }, "4 weeks ago"),
    svg("text", { x: 334, y: 103 }, "Today"),
  );
}
