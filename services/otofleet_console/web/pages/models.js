// The models on offer, and the jobs that train them.
import { api, get } from "../js/api.js";
import { ask, button, field, h, live, select } from "../js/dom.js";
import { badge, capital, card, fileInput, heading, modelName, table, when } from "../js/parts.js";

const KINDS = ["denoiser", "classifier", "clusters"];
const JOBS = {
  offsets: "Gain offsets, from accepted changes",
  clusters: "Clusters, from the fleet's audiograms",
  classifier: "Classifier, from clinicians' corrections",
  denoiser: "Denoiser, from noise that wearers gave",
};
const TONES = { offered: "good", failed: "bad", running: "warn" };

const isOpen = (job) => ["queued", "running"].includes(job.status);
const scores = ({ scores: s }) =>
  s && [
    h("p", h("b", s.score), ` against ${s.current_score}`),
    h("small", `${capital(s.metric)}; ${s.held_out} held out`),
  ];

export function modelsPage({ session }) {
  const isAdmin = session.role === "admin";
  const view = live(
    () =>
      Promise.all([get("/fleet").then((fleet) => fleet.models), get("/models"), get("/jobs", { limit: 20 })]),
    ([active, models, jobs], refresh) => [
      modelsCard(active, models, refresh),
      jobsCard(jobs.items, isAdmin, refresh),
    ],
    ([, , jobs]) => jobs.items.some(isOpen) && 1000,
  );
  const train = () =>
    ask(
      "Retrain a model",
      field("What to learn", select(Object.entries(JOBS), null, { name: "kind" })),
      "Start",
      (values) => api("POST", "/jobs", values).then(view.refresh),
    );
  const upload = () =>
    ask(
      "Upload a model",
      [
        field(
          "Kind",
          select(
            KINDS.map((kind) => [kind, capital(kind)]),
            null,
            { name: "kind" },
          ),
        ),
        fileInput("File from otofleet train"),
      ],
      "Check and offer",
      ({ kind, file }) => api("POST", `/models/${kind}`, file).then(view.refresh),
    );
  return [
    heading("Models", isAdmin && [button("Upload", upload), button("Retrain", train, ".primary")]),
    view,
  ];
}

function modelsCard(active, models, refresh) {
  const rows = KINDS.flatMap((kind) => [
    ...models.filter((model) => model.kind === kind),
    { kind, sha256: null },
  ]);
  function use({ kind, sha256 }) {
    if (active[kind] === sha256) return badge("In use", "good");
    if (kind === "denoiser") return sha256 && h("a", { href: "#/rollouts" }, "Roll out");
    return button("Use", () => api("PUT", `/models/${kind}/active`, { sha256 }).then(refresh));
  }
  const columns = {
    Kind: (model) => capital(model.kind),
    Model: (model) => modelName(model.sha256),
    From: (model) => model.source && `${capital(model.source)}, ${when(model.created_at)}`,
    "Held-out score": scores,
    "": use,
  };
  return card("On offer", null, table(columns, rows));
}

function jobsCard(jobs, isAdmin, refresh) {
  const columns = {
    Job: (job) => [
      h("p", `${job.id}. ${JOBS[job.kind]}`),
      h("small", `${job.examples} examples, ${when(job.created_at)}`),
    ],
    State: (job) => [
      h(
        ".row",
        badge(capital(job.status), TONES[job.status]),
        isOpen(job) && h("progress", { value: job.progress || null, "aria-label": "Progress" }),
      ),
      h("small", job.status === "queued" ? "Waiting for the trainer." : job.message),
    ],
    "Held-out score": scores,
    "": (job) =>
      isAdmin && isOpen(job) && button("Cancel", () => api("DELETE", `/jobs/${job.id}`).then(refresh)),
  };
  return card("Training jobs", null, table(columns, jobs, "No jobs yet."));
}
