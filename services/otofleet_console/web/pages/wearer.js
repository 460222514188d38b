// One wearer's record.
import { api, get } from "../js/api.js";
import { wearChart } from "../js/charts.js";
import { ask, button, h, input, live, show, tick, toast } from "../js/dom.js";
import {
  badge,
  capital,
  card,
  causeOf,
  facts,
  heading,
  paged,
  searchBox,
  showSecret,
  table,
  when,
} from "../js/parts.js";
import { audiogramCard } from "./audiogram.js";
import { fittingCard, historyCard, loadReview } from "./fitting.js";
import { namingFields } from "./wearers.js";

const CONSENTS = [
  "Nothing",
  "Statistics",
  "Statistics and clips",
  "Live sound",
  "Live sound, and noise for training",
];

export function wearerPage({ id }) {
  let review;
  let polls = 0;
  async function load() {
    const wearer = await get(`/wearers/${id}`);
    const fittingId =
      wearer.fittings.find((fitting) => fitting.status === "proposed")?.id ?? wearer.fitting_id;
    if (review?.id !== fittingId) review = fittingId && (await loadReview(fittingId));
    return { wearer, review };
  }
  // Each look at the record is audited, so the page looks again only while it expects news, ever less often.
  function delayMs({ wearer: { audiograms, device } }) {
    const expectsNews = audiograms.some((test) => !test.findings) || (device && !device.current);
    polls = expectsNews ? polls + 1 : 0;
    return expectsNews && Math.min(200 * 1.5 ** polls, 30000);
  }
  return live(load, draw, delayMs);
}

function draw({ wearer, review }, refresh) {
  const path = `/wearers/${wearer.id}`;
  const change = (method, suffix, body) => api(method, path + suffix, body).then(refresh);
  const rename = () =>
    ask("Name and record number", namingFields(wearer), "Save", (values) =>
      change("PUT", "", { ...values, revision: wearer.revision }),
    );
  const warning = h(
    "p",
    "This deletes the whole record and takes the fitting off the device. No backup brings it back.",
  );
  const erase = () =>
    ask(
      "Erase this wearer",
      [warning, input("Type ERASE to confirm", "word", { required: true, pattern: "ERASE" })],
      "Erase for good",
      async () => {
        await api("DELETE", path);
        toast("The wearer is erased.");
        location.hash = "#/wearers";
      },
    );
  const reasons = wearer.reasons.filter(
    (reason) => reason.cause !== "review" || review?.status !== "proposed",
  );
  return [
    heading(
      [wearer.name, " ", h("small", wearer.reference)],
      button("Rename", rename),
      h("a.button", { href: `#${path}/report` }, "Report"),
      h("a.button", { href: `api${path}/export`, download: true }, "Export"),
      button("Erase", erase, ".danger"),
    ),
    reasons.map((reason) => {
      const [name, tone = "warn"] = causeOf(reason);
      const dismiss = button("Dealt with", () => change("DELETE", `/reasons/${reason.cause}`));
      return h(`.notice.row.${tone}`, h("span.typed", h("b", `${name}. `), reason.detail), dismiss);
    }),
    h(
      ".columns",
      h(
        ".stack",
        audiogramCard(wearer, refresh),
        deviceCard(wearer, change),
        phoneCard(wearer, change, refresh),
      ),
      h(".stack", fittingCard(wearer, review, refresh), feedbackCard(wearer), historyCard(wearer, refresh)),
    ),
  ];
}

// A device that shares nothing does not tell which program the scene chose.
const programName = ({ program, automatic, consent }) =>
  automatic && !consent ? "Chosen by scene" : `${capital(program)}${automatic ? ", chosen by scene" : ""}`;

function deviceCard({ device, usage }, change) {
  function choose() {
    const give = ({ id, label }) =>
      button(
        "Give",
        async () => {
          try {
            await change("PUT", "/device", { device_id: id });
          } finally {
            list.closest("dialog").close();
          }
        },
        "",
        { "aria-label": `Give ${label}` },
      );
    const columns = {
      Label: (d) => d.label,
      Group: (d) => d.group,
      State: (d) => capital(d.state),
      "": give,
    };
    const list = paged("/devices", (devices) =>
      table(columns, devices, "No device is free. An operator enrols them."),
    );
    list.filter({ state: "unassigned" });
    show("Choose a device", searchBox("Search", list), list);
  }
  if (!device)
    return card("Device", button("Give a device", choose), h("p.soft", "The wearer has no device."));

  const release = () =>
    ask("Take the device back", h("p", "Its fitting is removed and its consent is reset."), "Take back", () =>
      change("PUT", "/device", { device_id: null }),
    );
  const week = usage.filter(({ day }) => Date.now() - Date.parse(day) < 7 * 86400000);
  const sum = (name) => week.reduce((total, day) => total + day[name], 0);
  return card(
    "Device",
    [button("Replace", choose), button("Take back", release)],
    device.fault && h("p.notice.bad", device.fault),
    facts({
      Label: [device.label, " ", device.online ? badge("Online", "good") : badge("Offline")],
      "Last seen": !device.online && when(device.seen_at),
      Program: device.program && programName(device),
      Volume: `${device.volume_db} dB`,
      Shares: CONSENTS[device.consent],
      "Last 7 days":
        week.length > 0 &&
        `${(sum("worn_s") / 3600).toFixed(1)} h worn, ${Math.round(sum("whistle_s"))} s of whistling`,
      "Sound dose":
        week.length > 0 && `${Math.round((100 * sum("dose_pa2h")) / 1.6)}% of an adult's weekly allowance`,
    }),
    usage.length > 0 && wearChart(usage),
  );
}

function phoneCard(wearer, change, refresh) {
  async function issue() {
    const { url } = await api("POST", `/wearers/${wearer.id}/link`);
    await refresh();
    showSecret(
      "Private link",
      "Send this to the wearer alone. It is shown once, and any earlier link has stopped working.",
      url,
    );
  }
  const allow = ({ target }) =>
    change("PUT", "/self-fitting", { allowed: target.checked }).catch((error) => toast(error.message, "bad"));
  return card(
    "Wearer's phone",
    [
      button(wearer.has_link ? "New link" : "Make a link", issue),
      wearer.has_link && button("Revoke link", () => change("DELETE", "/link"), ".danger"),
    ],
    h("p.soft", "A private link gives the wearer volume, programs, undo, consent and a way to ask for help."),
    tick("Let them try presets and choose one", { checked: wearer.may_self_fit, onchange: allow }),
  );
}

function feedbackCard({ feedback }) {
  const moment = ({ moment: { program, volume_db: volume, scene }, clip_id: clip }) =>
    [
      program && `${capital(program)} program, volume ${volume} dB`,
      scene && `speech ${Math.round(scene.speech_db_spl)} and noise ${Math.round(scene.noise_db_spl)} dB SPL`,
      clip && `clip ${clip} is under Listen`,
    ]
      .filter(Boolean)
      .join("; ");
  const columns = {
    When: (entry) => when(entry.created_at),
    Rating: ({ rating, wants_help: help }) => [rating && `${rating} of 5 `, help && badge("Help", "bad")],
    Message: (entry) => [h("p.typed", entry.text), h("small", moment(entry))],
  };
  return card("Feedback", null, table(columns, feedback, "The wearer has sent nothing."));
}
