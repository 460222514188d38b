// Signing in, the navigation and the routes.
import { accountPage, auditPage, usersPage } from "../pages/access.js";
import { devicesPage } from "../pages/devices.js";
import { modelsPage } from "../pages/models.js";
import { referencePage } from "../pages/reference.js";
import { reportPage } from "../pages/report.js";
import { rolloutsPage } from "../pages/rollouts.js";
import { wearerPage } from "../pages/wearer.js";
import { triagePage, wearersPage } from "../pages/wearers.js";
import { api, credentials, get } from "./api.js";
import { button, fill, form, h, input, mount } from "./dom.js";

const CLINIC = ["clinician", "admin"];
const FLEET = ["operator", "admin"];
const STAFF = [...CLINIC, "operator"];

// Groups of [path, page, roles, name in the navigation]. A number in a path is passed to its page.
const SECTIONS = [
  [
    ["triage", triagePage, CLINIC, "Triage"],
    ["wearers", wearersPage, CLINIC, "Wearers"],
    ["wearers/N", wearerPage, CLINIC],
    ["wearers/N/report", reportPage, CLINIC],
  ],
  [
    ["devices", devicesPage, FLEET, "Devices"],
    ["rollouts", rolloutsPage, FLEET, "Rollouts"],
    ["models", modelsPage, FLEET, "Models"],
  ],
  [
    ["users", usersPage, ["admin"], "Users"],
    ["audit", auditPage, ["admin"], "Audit trail"],
    ["api", referencePage, STAFF, "API"],
    ["account", accountPage, STAFF, "Account"],
  ],
];

const brand = () => h(".brand", h("img", { src: "icon.svg", alt: "", width: 28, height: 28 }), "Otofleet");

function signIn() {
  credentials.onRefused = () => {};
  window.onhashchange = null;
  const fields = [
    input("Name", "name", { required: true, autocomplete: "username", autocapitalize: "none" }),
    input("Password", "password", { required: true, type: "password", autocomplete: "current-password" }),
  ];
  const submit = async (values) => start(await api("POST", "/session", values));
  const note = h("small", "Otofleet is not a cleared medical device.");
  mount(h("main.card.stack.sign-in", brand(), h("h1", "Sign in"), form(fields, "Sign in", submit), note));
  document.querySelector("input").focus();
}

function start(session) {
  credentials.headers = { "X-CSRF-Token": session.csrf_token };
  credentials.onRefused = signIn;
  const sections = SECTIONS.map((routes) => routes.filter(([, , roles]) => roles.includes(session.role)));
  const links = sections
    .filter((routes) => routes.length)
    .map((routes) => [
      routes.map(([path, , , name]) => name && h("a", { href: `#/${path}` }, name)),
      h("hr"),
    ]);
  const signOut = button("Sign out", () =>
    api("DELETE", "/session").then(() => location.replace(location.pathname)),
  );
  const main = h("main.stack");
  const toContent = () => main.querySelector("h1")?.focus({ preventScroll: true });
  const nav = h("nav", h("", button("Skip to the page", toContent, ".skip"), brand(), links, signOut));
  mount(h(".shell", nav, main));

  window.onhashchange = async () => {
    const wanted = location.hash.slice(2);
    const [path, page, , name] =
      sections.flat().find(([path]) => path === wanted.replace(/\d+/, "N")) ?? sections.flat()[0];
    for (const link of nav.querySelectorAll("a"))
      link.ariaCurrent = `#/${path}`.startsWith(link.hash) ? "page" : null;
    for (const dialog of document.querySelectorAll("dialog")) dialog.close();
    document.title = `${name ?? "Wearer"} · Otofleet`; // a wearer's name would stay in the browser's history
    const content = page({ session, id: wanted.match(/\d+/)?.[0] });
    fill(main, content);
    window.scrollTo(0, 0);
    await content.loaded;
    toContent();
  };
  window.onhashchange();
}

get("/session").then(start, signIn);
