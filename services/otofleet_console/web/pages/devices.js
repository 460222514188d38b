// The fleet: its state, its alarms and its devices.
import { api, get } from "../js/api.js";
import { ask, button, field, fill, h, input, live, select, show, toast } from "../js/dom.js";
import {
  badge,
  capital,
  card,
  downloadCsv,
  facts,
  heading,
  modelName,
  paged,
  searchBox,
  table,
  when,
} from "../js/parts.js";

const STATES = {
  online: "good",
  offline: null,
  behind: null,
  unpaired: "warn",
  revoked: "bad",
  unassigned: null,
};
const ALARMS = { cloned: "Cloned identity", refusal: "Refused a change", fault: "Fault" };
const everyFewSeconds = () => 3000;

export function devicesPage() {
  const chosen = new Set();
  const refresh = () => Promise.all([summary.refresh(), list.refresh(), alarms.refresh()]);

  const groups = h("select", { onchange: () => list.filter({ group: groups.value }) });
  const summary = live(
    () => get("/fleet"),
    (fleet) => {
      const names = ["", ...Object.keys(fleet.groups).filter(Boolean).sort()];
      if (String(names) !== String([...groups.options].map(({ value }) => value))) {
        const { value } = groups;
        fill(
          groups,
          names.map((name) => h("option", { value: name, selected: name === value }, name || "All")),
        );
      }
      return tiles(fleet, refresh);
    },
    everyFewSeconds,
  );
  const alarms = paged("/alarms", (items) => items.length > 0 && alarmCard(items, refresh), everyFewSeconds);

  const choose = ({ id, label }) =>
    h("input", {
      type: "checkbox",
      "aria-label": `Select ${label}`,
      checked: chosen.has(id),
      onchange: ({ target }) => chosen[target.checked ? "add" : "delete"](id),
    });
  const versus = (wanted, running, name) =>
    wanted === running ? name(running) : [name(running), " → ", name(wanted)];
  const columns = {
    "": choose,
    Device: (device) => [
      h("b.typed", device.label),
      " ",
      h("small", `no. ${device.id}`),
      device.simulation && [" ", badge("Simulated")],
    ],
    Group: (device) => device.group,
    State: (device) => badge(capital(device.state), STATES[device.state]),
    "Running → wanted": (d) =>
      d.seen_at && [
        versus(d.wanted_version, d.running_version, (version) => `v${version}`),
        " ",
        !d.as_wanted && badge("Behind", "warn"),
      ],
    Fitting: (d) =>
      versus(d.wanted_fitting_id, d.running_fitting_id, (id) => (id === null ? "None" : `no. ${id}`)),
    Denoiser: (d) => versus(d.wanted_model, d.running_model, modelName),
    " ": (device) =>
      button("More", () => showDevice(device, refresh), "", { "aria-label": `More about ${device.label}` }),
  };
  let visible = [];
  const list = paged(
    "/devices",
    (devices) => table(columns, (visible = devices), "No devices found."),
    everyFewSeconds,
  );

  function selectPage() {
    const everyOne = visible.every(({ id }) => chosen.has(id));
    for (const { id } of visible) chosen[everyOne ? "delete" : "add"](id);
    return list.refresh();
  }
  const withChosen = (title, content, label, path) => () => {
    if (!chosen.size) return toast("Select some devices first.", "warn");
    ask(`${title}: ${chosen.size} selected`, content(), label, async (values) => {
      await api("POST", path, { ...values, device_ids: [...chosen] });
      chosen.clear();
      await refresh();
    });
  };
  const consequence = () =>
    h("p", "They are disconnected until they are paired again. They go on making sound.");
  const states = select([["", "All"], ...Object.keys(STATES).map((state) => [state, capital(state)])], "", {
    onchange: ({ target }) => list.filter({ state: target.value }),
  });
  return [
    heading(
      "Devices",
      button("Enrol devices", () => enrol(refresh), ".primary"),
    ),
    summary,
    alarms,
    h(
      ".card.stack",
      h(
        ".row.ends.spread",
        h(".row", searchBox("Search", list), field("Group", groups), field("State", states)),
        h(
          ".row",
          button("Select page", selectPage),
          button(
            "Move to group",
            withChosen(
              "Move devices",
              () => input("Group", "group", { maxlength: 120 }),
              "Move",
              "/devices/grouping",
            ),
          ),
          button(
            "Revoke",
            withChosen("Revoke devices", consequence, "Revoke", "/devices/revocation"),
            ".danger",
          ),
        ),
      ),
      list,
    ),
  ];
}

export function bypassControl({ bypass_denoiser: bypassed }, refresh) {
  const toggle = () => api("PUT", "/fleet/bypass", { bypassed: !bypassed }).then(refresh);
  return bypassed
    ? h(
        ".notice.row.warn",
        h("span", h("b", "The denoiser is bypassed everywhere. "), "Wearers hear their fittings without it."),
        button("End the bypass", toggle),
      )
    : h(
        ".notice.row",
        h("span", "If the denoiser is doing harm, switch it off in every device at once."),
        button("Bypass the denoiser", toggle),
      );
}

function tiles({ devices, states, alarms, models }, refresh) {
  const counts = {
    Devices: devices,
    Online: states.online,
    Offline: states.offline,
    Behind: states.behind,
    Unpaired: states.unpaired,
    Alarms: alarms,
  };
  return [
    h(
      ".tiles",
      Object.entries(counts).map(([name, count]) =>
        h(".card", h("span.soft", name), h("b", count.toLocaleString())),
      ),
    ),
    models.bypass_denoiser && bypassControl(models, refresh),
  ];
}

function alarmCard(alarms, refresh) {
  function actions({ device_id: id, cause, acknowledged_by: by }) {
    const path = `/alarms/${id}/${cause}`;
    const acknowledge = by
      ? h("small", `With ${by}`)
      : button("Acknowledge", () => api("POST", `${path}/acknowledgement`).then(refresh));
    return h(
      ".row",
      acknowledge,
      button("Clear", () => api("DELETE", path).then(refresh)),
    );
  }
  const columns = {
    Alarm: (alarm) => badge(ALARMS[alarm.cause], alarm.acknowledged_by ? "warn" : "bad"),
    Device: (alarm) => alarm.label,
    Detail: (alarm) => alarm.detail,
    Since: (alarm) => when(alarm.raised_at),
    "": actions,
  };
  return card("Alarms", null, table(columns, alarms));
}

function showCodes(devices) {
  const download = () =>
    downloadCsv("pairing-codes.csv", [
      ["device", "label", "code"],
      ...devices.map(({ id, label, code }) => [id, label, code]),
    ]);
  show(
    "Pairing codes",
    h(
      "p",
      "Each works once, for 14 days, and is shown only now. On the device, run ",
      h("code", `otofleet agent pair ${location.origin} CODE`),
      ".",
    ),
    h(".row", button("Download as CSV", download)),
    table({ Label: (device) => device.label, Code: (device) => h("code", device.code) }, devices),
  );
}

function enrol(refresh) {
  const fields = [
    field(
      "Labels, one to a line. Use serial numbers, never wearers' names.",
      h("textarea", { name: "labels", rows: 5, required: true }),
    ),
    input("Devices for each label, numbered if more than one", "copies", {
      type: "number",
      min: 1,
      max: 1000,
      value: 1,
      required: true,
    }),
    input("Group (optional)", "group", { maxlength: 120 }),
  ];
  ask("Enrol devices", fields, "Enrol", async ({ labels: text, copies, group }) => {
    const numbered = (label) =>
      Array.from(
        { length: copies },
        (_, index) => `${label}-${String(index + 1).padStart(copies.length, "0")}`,
      );
    const labels = text
      .split("\n")
      .map((line) => line.replaceAll("\t", " ").trim())
      .filter(Boolean);
    const enrolled = await api("POST", "/devices", {
      labels: copies > 1 ? labels.flatMap(numbered) : labels,
      group,
    });
    showCodes(enrolled);
    await refresh();
  });
}

function showDevice(device, refresh) {
  const path = `/devices/${device.id}`;
  const instead = (title, content, label, work) => () => {
    document.querySelector("dialog").close();
    ask(title, content, label, (values) => work(values).then(refresh));
  };
  const handover = h("p", "Whatever uses the code becomes this device, and its present token then ends.");
  show(
    device.label,
    facts({
      [device.state === "online" ? "Online since" : "Last seen"]: when(device.seen_at) ?? "Never",
      Agent: device.agent_version,
      Calibrated: device.calibrated ? "Yes" : "No",
      "Has a wearer": device.assigned ? "Yes" : "No",
      Refused: device.refusal,
      Fault: device.fault,
    }),
    h(
      ".row",
      button(
        "Relabel",
        instead(
          "Relabel",
          input("Label", "label", { required: true, value: device.label }),
          "Save",
          (values) => api("PUT", path, values),
        ),
      ),
      button(
        "New pairing code",
        instead("New pairing code", handover, "Make a code", async () =>
          showCodes([await api("POST", `${path}/code`)]),
        ),
      ),
      button(
        "Delete",
        instead("Delete this device", h("p", "It is revoked and leaves the list."), "Delete", () =>
          api("DELETE", path),
        ),
        ".danger",
      ),
    ),
  );
}
