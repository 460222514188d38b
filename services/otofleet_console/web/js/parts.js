// Pieces that several of the console's pages use.
import { get } from "./api.js";
import { button, field, h, live, show, toast } from "./dom.js";

const PAGE_SIZE = 50;

export const SIDES = ["right", "left"];
export const capital = (text) => text[0].toUpperCase() + text.slice(1).replaceAll("_", " ");
export const badge = (text, tone) => h(tone ? `span.badge.${tone}` : "span.badge", text);
export const when = (time) =>
  time && new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
export const modelName = (sha256) =>
  sha256 ? h("code", { title: sha256 }, sha256.slice(0, 8)) : "As shipped";
export const hertz = (hz) => (hz < 1000 ? String(hz) : `${hz / 1000}k`);

export const heading = (title, ...actions) =>
  h("header.row.spread", h("h1", { tabindex: -1 }, title), h(".row", actions));

export function card(title, actions, ...content) {
  return h(
    "section.card.stack",
    { "aria-label": title },
    h(".row.spread", h("h2", title), h(".row", actions)),
    content,
  );
}

export const facts = (pairs) =>
  h(
    "dl",
    Object.entries(pairs).map(([name, value]) => value && [h("dt", name), h("dd", value)]),
  );

/** `columns` maps each heading to the function that gives its cell. */
export function table(columns, rows, whenEmpty) {
  if (!rows.length) return h("p.soft", whenEmpty);
  const head = h(
    "tr",
    Object.keys(columns).map((name) => h("th", { scope: "col" }, name)),
  );
  const body = rows.map((row) =>
    h(
      "tr",
      Object.values(columns).map((cell) => h("td", cell(row))),
    ),
  );
  return h(".scroll", h("table", h("thead", head), h("tbody", body)));
}

/** A grid of inputs, with `rows` as [heading, cells]. */
export function cells(corner, columns, rows) {
  const head = h(
    "tr",
    h("th", corner),
    columns.map((name) => h("th", { scope: "col" }, name)),
  );
  const body = rows.map(([name, inputs]) =>
    h(
      "tr",
      h("th", { scope: "row" }, name),
      inputs.map((cell) => h("td", cell)),
    ),
  );
  return h(".scroll", h("table.cells", h("thead", head), h("tbody", body)));
}

/** One page at a time of a list in the API. `filter(changes)` narrows it. */
export function paged(path, draw, delayMs) {
  const query = { offset: 0, limit: PAGE_SIZE };
  const turn = (label, offset, disabled) => button(label, () => list.filter({ offset }), "", { disabled });
  const list = live(
    () => get(path, query),
    ({ total, items }, refresh) => [
      draw(items, refresh),
      (total > PAGE_SIZE || query.offset > 0) &&
        h(
          ".row.spread",
          h(
            "span.soft",
            `${query.offset + 1} to ${query.offset + items.length} of ${total.toLocaleString()}`,
          ),
          h(
            ".row",
            turn("Previous", query.offset - PAGE_SIZE, query.offset === 0),
            turn("Next", query.offset + PAGE_SIZE, query.offset + PAGE_SIZE >= total),
          ),
        ),
    ],
    delayMs,
  );
  list.filter = (changes) => Object.assign(query, { offset: 0 }, changes) && list.refresh();
  return list;
}

export function searchBox(label, list, name = "q") {
  let timer;
  const oninput = ({ target }) => {
    clearTimeout(timer);
    timer = setTimeout(() => list.filter({ [name]: target.value }), 150);
  };
  return field(label, h("input", { type: "search", oninput }));
}

export const fileInput = (label) => field(label, h("input", { type: "file", name: "file", required: true }));

export function showImported({ audiogram_ids: ids, undated }, more = "") {
  const dates = undated ? ` Tests with no date, which count as today's: ${undated}.` : "";
  if (ids.length) toast(`New audiograms: ${ids.length}.${more}${dates}`, undated ? "warn" : "good");
  else toast("The records already have these audiograms.", "warn");
}

export function showSecret(title, advice, secret) {
  const box = h("input", { readonly: true, value: secret, "aria-label": title, onfocus: () => box.select() });
  const copy = () => navigator.clipboard.writeText(secret).then(() => toast("Copied."));
  show(title, h("p", advice), box, h(".row", button("Copy", copy)));
}

export function downloadCsv(name, rows) {
  // The apostrophe keeps a spreadsheet from running a cell as a formula.
  const cell = (value) =>
    `"${String(value)
      .replace(/^(?=\s*[-=+@])/, "'")
      .replaceAll('"', '""')}"`;
  const text = `\ufeff${rows.map((row) => row.map(cell).join(",")).join("\r\n")}\r\n`;
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

const CAUSES = {
  referral: ["Referral", "bad"],
  self_fitting: ["Warning sign", "bad"],
  help: ["Asked for help", "bad"],
  device_fault: ["Device fault", "warn"],
  whistling: ["Whistling", "warn"],
  undone: ["Undid fitting", "warn"],
  low_rating: ["Low rating", "warn"],
  not_applied: ["Not applied", "warn"],
  falling_wear: ["Wearing less", "warn"],
  review: ["To review"],
};

export const causeOf = (reason) => CAUSES[reason.cause];
