// The wearer's page. The secret after the # in its address is the key.
import { api, credentials, get } from "../js/api.js";
import { button, field, form, h, input, live, mount, tick, toast } from "../js/dom.js";
import { badge, card, heading } from "../js/parts.js";

const [QUIETEST_DB, LOUDEST_DB, STEP_DB] = [-30, 6, 2];
const PROGRAMS = { auto: "Automatic", quiet: "Quiet", speech_in_noise: "Talk in noise", noise: "Noise" };
const CONSENTS = [
  ["Nothing", "No sound and no figures about your day leave the hearing aid."],
  ["Figures", "Hours worn, and how loud your surroundings are. No sound."],
  ["Figures and clips", "Also a few seconds of sound when you choose to send them. Deleted after 30 days."],
  ["Live sound", "Also the sound around you, to your clinic's server. It is not kept."],
  ["Live sound and training", "Also noise, kept for 30 days, to improve noise reduction for everyone."],
];
const CLIPS = 2;

credentials.headers = { Authorization: `Bearer ${location.hash.slice(1)}` };
window.onhashchange = () => location.reload();

const page = live(
  () => get("/me"),
  draw,
  ({ device }) =>
    device && (device.current ? device.asked_consent !== null && 3000 : device.online ? 400 : 10000),
);
const send = (path, body) => api("POST", `/me${path}`, body).then(page.refresh);
mount(h("main.stack", page));
document.addEventListener("visibilitychange", () => document.hidden || page.refresh(true));

function draw({ device, self_fitting: selfFitting }) {
  if (!device)
    return [
      heading("My hearing aid"),
      h("p.notice", "Your clinic has not given you a device yet."),
      feedbackCard(false),
    ];
  const state = !device.online
    ? badge("Offline", "warn")
    : device.current
      ? badge("Connected", "good")
      : badge("Sending…");
  return [
    heading("My hearing aid", h("span", { role: "status" }, state)),
    !device.online &&
      h("p.notice.warn", "Your hearing aid works as usual. Changes reach it when it is back online."),
    selfFitting && (selfFitting.comparison ? comparisonCard(selfFitting) : questionsCard(selfFitting)),
    soundCard(device),
    feedbackCard(device.online && device.consent >= CLIPS),
    consentCard(device),
  ];
}

function soundCard(device) {
  const volume = Math.round(device.volume_db);
  const step = (label, changeDb) => {
    const wanted = Math.max(QUIETEST_DB, Math.min(LOUDEST_DB, volume + changeDb));
    return button(label, () => send("/requests", { volume_db: wanted }), "", { disabled: wanted === volume });
  };
  const chosen = device.automatic ? "auto" : device.program;
  const programs = Object.entries(PROGRAMS).map(([program, name]) =>
    button(name, () => send("/requests", { program }), "", { "aria-pressed": String(program === chosen) }),
  );
  const undo = () =>
    send("/requests", { undo: true }).then(() =>
      toast("If there was an update, your hearing aid goes back from it."),
    );
  return [
    card(
      "Volume",
      null,
      h(
        ".thirds",
        step("Quieter", -STEP_DB),
        h("output", volume ? `${volume > 0 ? "+" : "−"}${Math.abs(volume)}` : "Normal"),
        step("Louder", STEP_DB),
      ),
    ),
    card("Program", null, h(".halves", programs)),
    card(
      "Sounds worse than before?",
      null,
      device.undone
        ? h("p.notice.good", "You are back on your earlier settings, and your clinic has been told.")
        : button("Undo the last update", undo),
    ),
  ];
}

function feedbackCard(maySendClip) {
  const fields = [
    h(
      "fieldset",
      h("legend.soft", "From 1, poor, to 5, very good"),
      h(
        ".row.rating",
        [1, 2, 3, 4, 5].map((rating) =>
          tick(String(rating), { type: "radio", name: "rating", value: rating }),
        ),
      ),
    ),
    field(
      "What would you like your clinic to know?",
      h("textarea", { name: "text", rows: 3, maxlength: 2000 }),
    ),
    tick("I would like help", { name: "help" }),
    maySendClip && tick("Send the last few seconds of sound", { name: "clip" }),
  ];
  async function submit({ rating, text, help, clip }) {
    await send("/feedback", { rating, text, wants_help: Boolean(help), with_clip: Boolean(clip) });
    toast("Thank you. Your clinic has it.");
  }
  const urgent = h("small", "For sudden hearing loss, pain or dizziness, see a doctor today.");
  return card("How is your hearing?", null, form(fields, "Send", submit), urgent);
}

function consentCard({ consent, asked_consent: asked }) {
  const options = CONSENTS.map(([name, meaning], level) =>
    tick(h("span", name, h("small", meaning)), {
      type: "radio",
      name: "consent",
      value: level,
      checked: level === consent,
    }),
  );
  const waiting =
    asked !== null &&
    `To share “${CONSENTS[asked][0]}”, confirm it on the hearing aid itself. Until then nothing more is shared.`;
  return card(
    "What you share",
    null,
    h("p.soft", "Sharing less takes effect at once. Sharing more must be confirmed on the hearing aid."),
    h("p.notice.warn", { role: "status" }, waiting),
    form(options, "Save my choice", (values) => send("/requests", { consent: Number(values.consent) })),
  );
}

function questionsCard({ questions }) {
  const fields = [
    h("p", "First, tick each question that you would answer with yes."),
    Object.entries(questions).map(([name, question]) => tick(question, { name })),
    input("Your age", "age", { type: "number", min: 0, max: 125, required: true }),
  ];
  async function submit({ age, ...ticked }) {
    const { blockers } = await api("POST", "/me/self-fitting", {
      age_years: age,
      symptoms: Object.keys(ticked),
    });
    await page.refresh();
    if (blockers.length)
      page.before(
        h(
          "p.notice.warn",
          { role: "alert" },
          `Your clinic needs to see you first, and has been told. ${blockers.join(" ")}`,
        ),
      );
    window.scrollTo(0, 0);
  }
  return card("Choose your sound", null, form(fields, "Begin", submit));
}

const tried = new Set();

function comparisonCard({ comparison, most_comparisons: most, playing }) {
  const sounds = ["a", "b"];
  const heardBoth = sounds.every((sound) => tried.has(`${comparison}${sound}`));
  const play = (sound) =>
    button(
      `Try ${sound.toUpperCase()}`,
      async () => {
        await api("POST", "/me/self-fitting/play", { comparison, sound });
        tried.add(`${comparison}${sound}`);
        await page.refresh();
      },
      "",
      {
        "aria-pressed": String(playing === sound),
      },
    );
  const prefer = (sound) =>
    button(
      `${sound.toUpperCase()} is better`,
      async () => {
        await api("POST", "/me/self-fitting/prefer", { comparison, sound });
        if (!(await get("/me")).self_fitting)
          toast("Done. Your clinician will check your choice and send it to your hearing aid.");
        await page.refresh();
      },
      "",
      { disabled: !heardBoth },
    );
  return card(
    "Choose your sound",
    badge(`Pair ${comparison} of at most ${most}`),
    h(
      "p",
      "Listen to someone talking, or to the radio. Try both, then say which is clearer and more comfortable.",
    ),
    h(".halves", sounds.map(play), sounds.map(prefer)),
    playing &&
      button("Stop, and go back to my usual sound", () =>
        api("DELETE", "/me/self-fitting/trial").then(page.refresh),
      ),
  );
}
