// A wearer's audiograms: the chart, the findings and the ways to add one.
import { api } from "../js/api.js";
import { audiogramChart } from "../js/charts.js";
import { ask, button, field, fill, h, input, select } from "../js/dom.js";
import { SIDES, badge, capital, card, cells, fileInput, hertz, showImported } from "../js/parts.js";

const TESTED_HZ = [125, 250, 500, 750, 1000, 1500, 2000, 3000, 4000, 6000, 8000];
const ROWS = { air: "air", bone: "bone", uncomfortable: "discomfort" };
const TYPES = ["normal", "conductive", "sensorineural", "mixed"];

export const chartKey = (hasEarlier) =>
  h(
    "small",
    h("span.right", "○ < right"),
    " and ",
    h("span.left", "× > left"),
    ", air and bone. △ □ [ ] masked. Arrow: no response.",
    hasEarlier && " Dashed: the test before.",
  );

export function findings(test) {
  if (!test.findings) return h("p.soft", "Assessing…");
  return SIDES.map((side) => {
    const finding = test.findings.find(({ ear }) => ear === side);
    if (!finding) return null;
    const corrected = test.corrections?.[side];
    const summary = [
      capital(finding.grade),
      finding.shape.replaceAll("_", " "),
      corrected ?? finding.type,
    ].filter((word) => word !== "undetermined");
    return h(
      "",
      h(
        ".row",
        h(`b.${side}`, capital(side)),
        h("b", summary.join(", ")),
        corrected && badge("Corrected"),
        finding.needs_referral && badge("Refer", "bad"),
      ),
      h("small", finding.reason),
    );
  });
}

export function audiogramCard(wearer, refresh) {
  const tests = wearer.audiograms;
  const added = async (result) => {
    showImported(result);
    await refresh();
  };
  const advice = h("p", "CSV or Excel, Noah or Equinox XML, FHIR, or an Apple Health export.");
  const importFile = () =>
    ask("Import an audiogram", [advice, fileInput("File")], "Import", ({ file }) =>
      api("POST", `/wearers/${wearer.id}/audiograms/import`, file, { name: file.name.slice(-120) }).then(
        added,
      ),
    );
  const enter = () =>
    ask("Type an audiogram", entryFields(tests[0]?.audiogram), "Save", (values) =>
      api("POST", `/wearers/${wearer.id}/audiograms`, typedAudiogram(values)).then(added),
    );
  const actions = [
    button("Type", enter, "", { "aria-label": "Type an audiogram" }),
    button("Import", importFile),
  ];
  if (!tests.length)
    return card(
      "Audiogram",
      actions,
      h("p.soft", "Type or import an audiogram to get findings and a proposed fitting."),
    );

  const view = h(".stack");
  function showTest(index) {
    const test = tests[index];
    const path = `/audiograms/${test.id}`;
    const types = [["", "As the classifier found"], ...TYPES.map((type) => [type, capital(type)])];
    const tested = SIDES.filter((side) => test.audiogram[side]);
    const correct = () =>
      ask(
        "Correct the type of loss",
        tested.map((side) =>
          field(`${capital(side)} ear`, select(types, test.corrections?.[side], { name: side })),
        ),
        "Save",
        async (values) => {
          for (const side of tested)
            await api("PUT", `${path}/corrections/${side}`, undefined, { type: values[side] });
          await refresh();
        },
      );
    const remove = () =>
      ask(
        "Remove this audiogram",
        h("p", "For a test that was entered by mistake. Its proposals go with it."),
        "Remove",
        () => api("DELETE", path).then(refresh),
      );
    const earlier = tests[index + 1]?.audiogram;
    fill(
      view,
      audiogramChart(test.audiogram, earlier),
      chartKey(Boolean(earlier)),
      findings(test),
      h(".row", button("Correct type", correct), button("Remove", remove, ".danger")),
    );
  }
  showTest(0);
  const dates = select(
    tests.map((test, index) => [index, test.day]),
    0,
    { "aria-label": "Test date", onchange: ({ target }) => showTest(Number(target.value)) },
  );
  return card("Audiogram", [dates, actions], view);
}

function entryFields(last = {}) {
  const rows = SIDES.flatMap((side) =>
    Object.entries(ROWS).map(([row, name]) => [
      h(`span.${side}`, `${capital(side)} ${name}`),
      TESTED_HZ.map((hz) =>
        h("input", {
          name: `${side} ${row} ${hz}`,
          "aria-label": `${capital(side)} ${name} ${hz} Hz`,
          autocomplete: "off",
        }),
      ),
    ]),
  );
  const answers = [
    ["", "Unknown"],
    [true, "Yes"],
    [false, "No"],
  ];
  return [
    h(
      "p.soft",
      "Levels in dB HL. Leave a cell empty if it was not tested. 45M is masked. NR or 105NR is no response.",
    ),
    cells("Hz", TESTED_HZ.map(hertz), rows),
    h(
      ".row.ends",
      input("Test date", "tested_on", {
        type: "date",
        required: true,
        value: new Date().toLocaleDateString("sv"),
      }),
      input("Age", "age_years", { type: "number", min: 0, max: 125, step: "any" }),
      field(
        "Sex",
        select(
          [
            ["", "Other or unknown"],
            ["female", "Female"],
            ["male", "Male"],
          ],
          last.sex,
          { name: "sex" },
        ),
      ),
      field("Has worn aids", select(answers, last.experienced, { name: "experienced" })),
      field("Tonal language", select(answers, last.tonal_language, { name: "tonal_language" })),
    ),
  ];
}

function typedAudiogram(values) {
  const audiogram = { left: {}, right: {} };
  for (const [name, value] of Object.entries(values).filter(([, value]) => value !== "")) {
    const [key, row, hz] = name.split(" ");
    if (hz) (audiogram[key][row] ??= {})[hz] = value;
    else audiogram[key] = value;
  }
  return audiogram;
}
