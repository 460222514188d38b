// Users, the audit trail and one's own account.
import { api, get } from "../js/api.js";
import { ask, button, field, form, h, input, live, select, tick } from "../js/dom.js";
import { badge, capital, card, heading, paged, searchBox, showSecret, table, when } from "../js/parts.js";

const ROLES = [
  ["clinician", "Clinician: wearers and fittings"],
  ["operator", "Operator: devices and rollouts, no health data"],
  ["admin", "Admin: everything"],
];

const roleField = (role) => field("Role", select(ROLES, role, { name: "role" }));
const newPassword = (label, name, required) =>
  input(label, name, { type: "password", minlength: 12, required, autocomplete: "new-password" });

export function usersPage() {
  const edit = (user) =>
    ask(
      `Change ${user.name}`,
      [
        roleField(user.role),
        newPassword("New password (optional)", "password", false),
        tick("Disabled", { name: "disabled", checked: user.disabled }),
      ],
      "Save",
      ({ role, password, disabled }) =>
        api("PUT", `/users/${user.id}`, {
          role,
          password: password || null,
          disabled: Boolean(disabled),
        }).then(list.refresh),
    );
  const columns = {
    Name: (user) => [user.name, " ", user.disabled && badge("Disabled", "bad")],
    Role: (user) => capital(user.role),
    "": (user) => button("Change", () => edit(user), "", { "aria-label": `Change ${user.name}` }),
  };
  const list = live(
    () => get("/users"),
    (users) => table(columns, users),
  );
  const add = () =>
    ask(
      "Add a user",
      [
        input("Name", "name", { required: true }),
        roleField(),
        newPassword("Password, 12 characters or more", "password", true),
      ],
      "Add",
      (values) => api("POST", "/users", values).then(list.refresh),
    );
  return [heading("Users", button("Add a user", add, ".primary")), h(".card", list)];
}

export function auditPage() {
  const columns = {
    When: (entry) => new Date(entry.at).toLocaleString(),
    Who: (entry) => entry.actor,
    What: (entry) => h("code", entry.action),
    Wearer: ({ wearer_id: id }) => id && h("a", { href: `#/wearers/${id}` }, id),
    Detail: (entry) => entry.detail,
  };
  const list = paged("/audit", (entries) => table(columns, entries, "No entries found."));
  const filters = h(
    ".row",
    searchBox("User's whole name", list, "actor"),
    searchBox("Wearer's number", list, "wearer_id"),
  );
  return [heading("Audit trail"), h(".card.stack", filters, list)];
}

export function accountPage({ session }) {
  const columns = {
    Label: (token) => token.label,
    Made: (token) => when(token.created_at),
    "": (token) => button("Revoke", () => api("DELETE", `/tokens/${token.id}`).then(tokens.refresh)),
  };
  const tokens = live(
    () => get("/tokens"),
    (rows) => table(columns, rows, "You have no tokens."),
  );
  const addToken = () =>
    ask("New API token", input("What it is for", "label", { required: true }), "Make", async (values) => {
      showSecret(
        "API token",
        "It has your role, and is shown only now.",
        (await api("POST", "/tokens", values)).token,
      );
      await tokens.refresh();
    });
  const fields = [
    input("Current password", "current", {
      type: "password",
      required: true,
      autocomplete: "current-password",
    }),
    newPassword("New password, 12 characters or more", "new", true),
  ];
  const change = (values) => api("PUT", "/session/password", values).then(() => location.reload());
  return [
    heading([session.name, " ", badge(capital(session.role))]),
    h(
      ".columns",
      card("Password", null, form(fields, "Change and sign out", change)),
      card("API tokens", button("New token", addToken), tokens),
    ),
  ];
}
