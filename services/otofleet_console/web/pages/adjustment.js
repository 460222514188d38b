// The form that adjusts a fitting.
import { FREQUENCIES_HZ, SPEECH_LEVELS, gainsAt } from "../js/charts.js";
import { h, input } from "../js/dom.js";
import { SIDES, capital, cells, hertz } from "../js/parts.js";

export const HANDLES_HZ = [250, 500, 1000, 2000, 4000, 6300];
export const gainAt = (ear, level, hz) => gainsAt(ear, level)[FREQUENCIES_HZ.indexOf(hz)];

export function adjustmentFields(fitting) {
  const oninput = ({ target }) => target.classList.toggle("changed", target.value !== target.defaultValue);
  const sides = SIDES.filter((side) => fitting[side]);
  const rows = sides.flatMap((side) =>
    Object.entries(SPEECH_LEVELS).map(([level, name]) => {
      const label = `${capital(side)} ${name.toLowerCase()}`;
      const box = (hz) =>
        h("input", {
          type: "number",
          name: `${side} ${level} ${hz}`,
          "aria-label": `${label} ${hz} Hz`,
          value: Math.round(gainAt(fitting[side], level, hz)),
          min: -20,
          max: 80,
          required: true,
          oninput,
        });
      return [h(`span.${side}`, `${label}, ${level} dB SPL`), HANDLES_HZ.map(box)];
    }),
  );
  const number = (label, name, value, min, max) =>
    input(label, name, { type: "number", step: "any", required: true, value, min, max, oninput });
  return [
    h(
      "p.soft",
      "Gain in dB. A change fades out towards the neighbouring points. Listeners notice about 2 dB overall, or 6 dB in one octave.",
    ),
    cells("Hz", HANDLES_HZ.map(hertz), rows),
    h(
      ".row.ends",
      sides.map((side) =>
        number(`${capital(side)} ceiling, dB SPL`, side, fitting[side].ceiling_db_spl, 60, 111),
      ),
    ),
    h(
      ".row.ends",
      Object.entries(fitting.programs).map(([name, program]) =>
        number(
          `Noise reduction for ${name.replaceAll("_", " ")}, dB`,
          name,
          program.noise_reduction_db,
          0,
          30,
        ),
      ),
    ),
    input("Reason for the change", "note", { maxlength: 2000 }),
  ];
}

export function adjustmentOf(fitting, values) {
  const adjustment = { gains: [], ceiling_db_spl: {}, noise_reduction_db: {} };
  for (const [name, text] of Object.entries(values)) {
    const [key, level, hz] = name.split(" ").map((word) => Number(word) || word);
    const value = Number(text);
    if (hz) {
      const gain = gainAt(fitting[key], level, hz);
      if (value !== Math.round(gain))
        adjustment.gains.push({ ear: key, level_db_spl: level, frequency_hz: hz, change_db: value - gain });
    } else if (SIDES.includes(key) && value !== fitting[key].ceiling_db_spl)
      adjustment.ceiling_db_spl[key] = value;
    else if (key in fitting.programs && value !== fitting.programs[key].noise_reduction_db)
      adjustment.noise_reduction_db[key] = value;
  }
  if (!Object.values(adjustment).some((changes) => Object.keys(changes).length))
    throw new Error("Nothing has been changed.");
  return adjustment;
}
