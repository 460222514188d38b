// The two lists of wearers.
import { api } from "../js/api.js";
import { ask, button, h, input } from "../js/dom.js";
import { badge, causeOf, fileInput, heading, paged, searchBox, showImported, table, when } from "../js/parts.js";

const nameLink = (wearer) => h("a.typed", { href: `#/wearers/${wearer.id}` }, wearer.name);

export const namingFields = (wearer = {}) => [
  input("Name", "name", { required: true, maxlength: 120, value: wearer.name }),
  input("Record number (optional)", "reference", { maxlength: 120, value: wearer.reference }),
];

export function triagePage() {
  const columns = {
    Wearer: nameLink,
    Why: ({ reasons }) =>
      reasons.map((reason) => h(".reason", badge(...causeOf(reason)), h("span.typed", reason.detail))),
    Since: ({ reasons }) => h("span.soft", when(reasons[0]?.raised_at)),
  };
  const list = paged("/triage", (wearers) => table(columns, wearers, "Nobody needs attention."));
  return [heading("Triage", button("Refresh", list.refresh)), h(".card", list)];
}

export function wearersPage() {
  const columns = {
    Name: nameLink,
    "Record number": (wearer) => wearer.reference,
    Fitting: (wearer) => (wearer.fitting_id ? "Approved" : h("span.soft", "None yet")),
    Device: ({ device_label: label, online }) =>
      label && [label, " ", online ? badge("Online", "good") : badge("Offline")],
  };
  const list = paged("/wearers", (wearers) => table(columns, wearers, "No wearers found."));
  const add = () =>
    ask("Add a wearer", namingFields(), "Add", async (values) => {
      location.hash = `#/wearers/${(await api("POST", "/wearers", values)).id}`;
    });
  const advice = h(
    "p",
    "Each id in the file is a record number. A wearer is added for every number that is new.",
  );
  const importFile = () =>
    ask("Import many audiograms", [advice, fileInput("File")], "Import", async ({ file }) => {
      const result = await api("POST", "/wearers/import", file, { name: file.name.slice(-120) });
      showImported(result, ` New wearers: ${result.new_wearers}.`);
      await list.refresh();
    });
  return [
    heading("Wearers", button("Import a file", importFile), button("Add a wearer", add, ".primary")),
    h(".card.stack", h(".row", searchBox("Search", list)), list),
  ];
}
