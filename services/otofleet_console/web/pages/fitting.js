// Reviewing, adjusting and approving a fitting, and its history.
import { api, get } from "../js/api.js";
import { gainChart } from "../js/charts.js";
import { ask, button, field, h, select, show, tick } from "../js/dom.js";
import { SIDES, badge, capital, card, fileInput, table, when } from "../js/parts.js";
import { adjustmentFields, adjustmentOf } from "./adjustment.js";
import { listeningPanel } from "./listening.js";

const FORMULAS = {
  open: "Otofleet's open rule",
  "nal-r": "NAL-R",
  "nal-rp": "NAL-RP",
  fig6: "FIG6",
  "pogo-ii": "POGO II",
  cambridge: "Cambridge",
};
const OTHER_BASES = { imported: "Imported targets", preset: "A preset" };
const ORIGINS = {
  recommender: "Recommended",
  clinician: "Adjusted",
  restored: "Restored",
  wearer: "Chosen by the wearer",
};

export const basisName = ({ formula }) => FORMULAS[formula] ?? OTHER_BASES[formula] ?? formula;

export async function loadReview(fittingId) {
  const [fitting, testBox] = await Promise.all([
    get(`/fittings/${fittingId}`),
    get(`/fittings/${fittingId}/test-box`),
  ]);
  return { ...fitting, testBox };
}

/** Where a fitting stands, as a badge's text and tone. */
export function standing(fitting, { fitting_id: currentId, device }) {
  if (fitting.status === "proposed") return ["Waits for approval", "warn"];
  if (fitting.status === "superseded") return ["Not used"];
  if (fitting.id !== currentId && fitting.id === device?.running_fitting_id) return ["Still in use", "warn"];
  if (fitting.id !== currentId) return [fitting.undone_at ? "Undone, then replaced" : "Replaced"];
  if (!device) return ["Approved, no device", "warn"];
  if (device.running_fitting_id === fitting.id) return ["Confirmed by the device", "good"];
  if (!device.current) return device.online ? ["Sending…"] : ["Waits for the device", "warn"];
  if (device.undone) return ["Undone by the wearer", "bad"];
  return device.refusal ? ["Refused by the device", "bad"] : ["Paused while presets are tried"];
}

/** What the wearer hears, when it is not the approved fitting that is shown. */
export function wornInstead(fitting, { device }) {
  if (!device?.current || device.running_fitting_id === fitting.id) return null;
  const worn = device.running_fitting_id;
  return `These gains are not being worn. The device runs ${worn ? `fitting ${worn}` : "no approved fitting"}.`;
}

export function gainCharts({ fitting, target, basis, testBox }) {
  const match = (side) =>
    basis[side] &&
    (basis[side].cluster === null ? "no good match among the clusters" : `cluster ${basis[side].cluster}`);
  const charts = SIDES.filter((side) => fitting[side]).map((side) =>
    h(
      "figure",
      h("figcaption", h(`b.${side}`, capital(side)), " ", h("small", match(side))),
      gainChart(side, fitting, target, testBox.curves),
    ),
  );
  return [
    h(".pair", charts),
    h(
      "small",
      "Speech at 50, 65 and 80 dB SPL. Solid: this fitting. Dashed: the formula's target. Dots: test box, faint where the limiter works.",
    ),
  ];
}

export function testBoxTable({ measures }) {
  const cell = (side) => (name) => {
    const measure = measures.find((each) => each.ear === side && each.name === name);
    if (!measure) return null;
    const text =
      measure.value === null ? h("small", capital(measure.note)) : `${measure.value} ${measure.unit}`;
    return [text, " ", !measure.passed && badge("Fails", "bad"), h("p", h("small", measure.limit))];
  };
  return table({ Measure: capital, Right: cell("right"), Left: cell("left") }, [
    ...new Set(measures.map(({ name }) => name)),
  ]);
}

export function fittingCard(wearer, review, refresh) {
  const test = wearer.audiograms[0];
  const formulaFields = () => [
    field("Formula", select(Object.entries(FORMULAS), review?.basis.formula, { name: "formula" })),
    tick("An unmasked air-bone gap is real, and should get gain", {
      name: "gap",
      checked: test.gap_confirmed,
    }),
  ];
  const proposeAnew = () =>
    ask("Propose from the newest audiogram", formulaFields(), "Propose", ({ formula, gap }) =>
      api("POST", `/wearers/${wearer.id}/proposals`, {
        revision: wearer.revision,
        formula,
        gap_confirmed: Boolean(gap),
      }).then(refresh),
    );
  const formulaButton = test && button("Formula", proposeAnew);
  if (!review)
    return card(
      "Fitting",
      formulaButton,
      h("p.soft", test?.problem ?? (test && !test.findings ? "Working out a proposal…" : "No fitting yet.")),
    );

  const path = `/fittings/${review.id}`;
  const summary = wearer.fittings.find(({ id }) => id === review.id);
  const isProposal = summary.status === "proposed";
  const cautions = review.basis.cautions ?? [];
  const approve = () => api("POST", `${path}/approval`).then(refresh);
  const approveWithCautions = () =>
    ask(
      "Approve despite the cautions",
      [cautions.map((text) => h("p.notice.warn", text)), tick("I have considered these", { required: true })],
      "Approve and send",
      approve,
    );
  const advice = h(
    "p",
    "A CSV or Excel table of insertion gains, with the columns ear, level and one for each frequency.",
  );
  const importTargets = () =>
    ask("Import targets", [advice, fileInput("File")], "Import", ({ file }) =>
      api("POST", `${path}/targets`, file, { revision: wearer.revision, name: file.name.slice(-120) }).then(
        refresh,
      ),
    );
  const adjust = () =>
    ask("Adjust the fitting", adjustmentFields(review.fitting), "Save as a proposal", async (values) => {
      const adjustment = adjustmentOf(review.fitting, values);
      await api("POST", `${path}/revisions`, { revision: wearer.revision, note: values.note, adjustment });
      await refresh();
    });
  const { passed, problem } = review.testBox;
  const approveButton = button(
    "Approve and send",
    cautions.length ? approveWithCautions : approve,
    ".primary",
    { disabled: !passed },
  );
  return card(
    "Fitting",
    [
      formulaButton,
      button("Import targets", importTargets),
      button("Adjust", adjust),
      isProposal && approveButton,
    ],
    h(
      ".row",
      { role: "status" },
      badge(...standing(summary, wearer)),
      h("span.soft", `${basisName(review.basis)} · ${ORIGINS[review.origin]} ${when(review.created_at)}`),
      isProposal &&
        wearer.fitting_id &&
        button("What changes", () => showDifferences(review.id, wearer.fitting_id)),
    ),
    !isProposal && wornInstead(review, wearer) && h("p.notice.warn", wornInstead(review, wearer)),
    review.note && h("p.typed", review.note),
    isProposal &&
      cautions.length > 0 &&
      h(
        ".notice.warn",
        cautions.map((text) => h("p", text)),
      ),
    !passed && h("p.notice.bad", `It fails the test box: ${problem}.`),
    !isProposal && wearer.device?.refusal && h("p.notice.bad", `The device says: ${wearer.device.refusal}`),
    gainCharts(review),
    listeningPanel(wearer, review, isProposal),
    h(
      "details",
      h("summary", "Test box ", passed ? badge("Passed", "good") : badge("Failed", "bad")),
      testBoxTable(review.testBox),
    ),
  );
}

async function showDifferences(afterId, beforeId) {
  const columns = {
    Setting: (row) => row.setting,
    Before: (row) => row.before?.toFixed(1),
    After: (row) => row.after?.toFixed(1),
    Change: ({ before, after }) =>
      before !== null &&
      after !== null &&
      h("b", `${after > before ? "+" : ""}${(after - before).toFixed(1)}`),
  };
  show(
    `From fitting ${beforeId} to ${afterId}`,
    table(columns, await get(`/fittings/${afterId}/differences/${beforeId}`), "They are the same."),
  );
}

export const historyColumns = (wearer) => ({
  "No.": (fitting) => fitting.id,
  What: (fitting) => [
    h(
      "p.typed",
      `${ORIGINS[fitting.origin]}${fitting.origin === "clinician" || fitting.origin === "restored" ? ` by ${fitting.author}` : ""}. ${fitting.note}`,
    ),
    h(
      "small",
      fitting.approved_by
        ? `Approved by ${fitting.approved_by}, ${when(fitting.approved_at)}`
        : when(fitting.created_at),
    ),
  ],
  State: (fitting) => badge(...standing(fitting, wearer)),
});

export function historyCard(wearer, refresh) {
  function actions(fitting) {
    const older = wearer.fittings.filter(({ id }) => id < fitting.id);
    const before = older.find(({ status }) => status === "approved") ?? older[0];
    const restore = () =>
      api("POST", `/fittings/${fitting.id}/revisions`, {
        revision: wearer.revision,
        note: `Same as fitting ${fitting.id}.`,
      }).then(refresh);
    const isWorn = fitting.id === wearer.fitting_id && !wearer.device?.undone;
    return h(
      ".row",
      before &&
        button("Differences", () => showDifferences(fitting.id, before.id), "", {
          "aria-label": `Differences of fitting ${fitting.id}`,
        }),
      fitting.status !== "proposed" &&
        !isWorn &&
        button("Restore", restore, "", { "aria-label": `Restore fitting ${fitting.id}` }),
    );
  }
  return card(
    "History",
    null,
    table({ ...historyColumns(wearer), "": actions }, wearer.fittings, "No fittings yet."),
  );
}
