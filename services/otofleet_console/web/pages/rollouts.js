// Rolling a denoiser out to the fleet.
import { api, get } from "../js/api.js";
import { ask, button, field, h, input, live, select, show } from "../js/dom.js";
import { badge, capital, card, facts, heading, modelName, paged, table, when } from "../js/parts.js";
import { bypassControl } from "./devices.js";

const STATUSES = {
  shadow: ["In shadow trial"],
  ready: ["Passed its shadow trial", "good"],
  rolling: ["Rolling out", "warn"],
  halted: ["Halted", "bad"],
  complete: ["Complete", "good"],
  rolled_back: ["Rolled back"],
  rejected: ["Failed its shadow trial", "bad"],
};

export function rolloutsPage() {
  const load = () => Promise.all([get("/fleet"), get("/rollouts", { limit: 20 })]);
  const view = live(
    load,
    ([fleet, { items }], refresh) => {
      const latest = items.find(({ status }) => !["rolled_back", "rejected"].includes(status));
      return [
        bypassControl(fleet.models, refresh),
        items.length
          ? items.map((rollout) => rolloutCard(rollout, rollout === latest, refresh))
          : h("p.card.soft", "No rollouts yet. Train or upload a denoiser under Models."),
      ];
    },
    () => 2000,
  );
  return [
    heading(
      "Rollouts",
      button("New rollout", () => planRollout(view.refresh), ".primary"),
    ),
    view,
  ];
}

async function planRollout(refresh) {
  const [models, fleet] = await Promise.all([get("/models"), get("/fleet")]);
  const denoisers = models
    .filter(({ kind }) => kind === "denoiser")
    .map(({ sha256, source }) => [sha256, `${sha256.slice(0, 8)}, from ${source}`]);
  if (!denoisers.length)
    throw new Error("No denoiser is on offer. An admin trains or uploads one under Models.");
  const number = (label, name, value, attributes) =>
    input(label, name, { type: "number", step: "any", required: true, value, min: 0, ...attributes });
  const groups = Object.keys(fleet.groups)
    .filter(Boolean)
    .map((name) => [name, name]);
  const fields = [
    field("Denoiser", select(denoisers, null, { name: "model" })),
    field("Devices", select([["", "The whole fleet"], ...groups], "", { name: "group" })),
    input("Stages, in percent of the devices", "stages", { required: true, value: "5, 25, 100" }),
    number("Minutes of live audio in shadow", "shadow", 10),
    number("Minutes to watch each stage", "soak", 240),
    number("Minutes offline that count as a failure", "quiet", 15),
    number("Percent of devices that may fail", "failed", 10, { max: 50 }),
  ];
  ask(
    "New rollout",
    fields,
    "Start the shadow trial",
    ({ model, group, stages, shadow, soak, quiet, failed }) =>
      api("POST", "/rollouts", {
        model,
        group: group || null,
        stages_percent: stages.split(/[\s,;%]+/).filter(Boolean),
        shadow_audio_s: 60 * shadow,
        soak_s: 60 * soak,
        quiet_after_s: 60 * quiet,
        max_failed_percent: failed,
      }).then(refresh),
  );
}

function rolloutCard(rollout, isLatest, refresh) {
  const { id, status, plan, shadow, stage } = rollout;
  const steer = (label, action, kind) =>
    button(label, () => api("POST", `/rollouts/${id}/${action}`).then(refresh), kind);
  const columns = {
    Device: (row) => row.label ?? `no. ${row.device_id}, deleted`,
    Stage: (row) => row.stage,
    From: (row) => when(row.started_at),
    Until: (row) => when(row.ended_at),
    Failure: (row) => row.failure && capital(row.failure),
  };
  const showExposed = () =>
    show(
      `Devices in rollout ${id}`,
      paged(`/rollouts/${id}/devices`, (rows) => table(columns, rows, "None.")),
    );
  const stageTone = (number) =>
    status === "complete" || number < stage ? "good" : number === stage ? STATUSES[status][1] : null;
  return card(
    `Rollout ${id}`,
    [
      rollout.reached > 0 && button("Devices", showExposed),
      status === "ready" && steer("Start the stages", "start", ".primary"),
      status === "halted" && steer("Resume", "start"),
      status === "rolling" && steer("Halt", "halt"),
      isLatest && steer(stage ? "Roll back" : "Cancel", "rollback", ".danger"),
    ],
    h(".row", badge(...STATUSES[status]), h("span", rollout.reason)),
    facts({
      Denoiser: [modelName(rollout.previous_model), " → ", modelName(rollout.model)],
      For: plan.group ?? "The whole fleet",
      Shadow: h(
        ".row",
        h("progress", {
          max: plan.shadow_audio_s,
          value: shadow.audio_seconds,
          "aria-label": "Shadow trial",
        }),
        `${Math.round(shadow.audio_seconds)} of ${Math.round(plan.shadow_audio_s)} s of live audio, level change ${shadow.level_change_db.toFixed(1)} dB`,
      ),
      Stages: h(
        ".row",
        plan.stages_percent.map((percent, index) => badge(`${percent}%`, stageTone(index + 1))),
      ),
      Devices: `${rollout.reached} reached, ${rollout.running} running it, ${rollout.failed} failed`,
      Begun: `${when(rollout.created_at)} by ${rollout.author}`,
    }),
  );
}
