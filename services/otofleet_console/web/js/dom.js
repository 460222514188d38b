// Building pages. Strings always become text nodes, so nothing that a user typed is ever parsed as markup.

function build(element, classes, parts) {
  if (classes.length) element.setAttribute("class", classes.join(" "));
  for (const part of parts.flat(Infinity)) {
    if (part === null || part === undefined || part === false) continue;
    if (part instanceof Node || typeof part !== "object") element.append(part);
    else
      for (const [name, value] of Object.entries(part)) {
        if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
        else if (value !== false && value !== null && value !== undefined)
          element.setAttribute(name, value === true ? "" : value);
      }
  }
  return element;
}

/** `h("p.notice.bad", {role: "alert"}, "text")`: a tag with classes, then attributes and children. */
export function h(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElement(tag || "div"), classes, parts);
}

export function svg(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, parts);
}

export function fill(element, ...parts) {
  element.replaceChildren();
  return build(element, [], parts);
}

const toasts = h("", { id: "toasts", role: "status" });

export function mount(...parts) {
  fill(document.body, parts, toasts);
}

export function toast(text, tone = "good") {
  const message = h(`p.notice.${tone}`, text);
  toasts.replaceChildren(message);
  setTimeout(() => message.remove(), tone === "good" ? 4000 : 12000);
}

/** Run `work` once at a time for `control`, and show its failure. */
export async function busy(control, work, report = (text) => toast(text, "bad")) {
  if (control.ariaBusy) return;
  control.ariaBusy = "true";
  try {
    await work();
  } catch (error) {
    report(error.message);
  } finally {
    control.ariaBusy = null;
  }
}

export function button(label, work, kind = "", attributes = {}) {
  const element = h(
    `button${kind}`,
    { type: "button", onclick: () => busy(element, work), ...attributes },
    label,
  );
  return element;
}

export const field = (label, control) => h("label", label, control);
export const input = (label, name, attributes) =>
  field(label, h("input", { name, autocomplete: "off", ...attributes }));
export const tick = (label, attributes) =>
  h("label.tick", h("input", { type: "checkbox", ...attributes }), label);

export function select(options, chosen, attributes) {
  const items = options.map(([value, text]) =>
    h("option", { value, selected: String(value) === String(chosen) }, text),
  );
  return h("select", attributes, items);
}

/** A form that calls `submit` with its values, and keeps them and shows the reason if that fails. */
export function form(content, label, submit, ...otherButtons) {
  const problem = h("p.notice.bad", { role: "alert" });
  const send = h("button.primary", label);
  const markUnsent = () => element.classList.add("unsent");
  const element = h(
    "form.stack",
    { "data-purpose": label, oninput: markUnsent },
    content,
    problem,
    h(".row", send, otherButtons),
  );
  element.addEventListener("submit", (event) => {
    event.preventDefault();
    problem.textContent = "";
    element.classList.remove("unsent");
    busy(
      send,
      () => submit(Object.fromEntries(new FormData(element))),
      (text) => {
        problem.textContent = text;
        markUnsent();
      },
    );
  });
  return element;
}

function openDialog(title, draw) {
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() });
  document.body.append(
    fill(
      dialog,
      h(
        ".stack",
        h("h2", title),
        draw(() => dialog.close()),
      ),
    ),
  );
  dialog.showModal();
}

export function ask(title, content, label, submit) {
  const finish = (close) => async (values) => {
    await submit(values);
    close();
  };
  openDialog(title, (close) => form(content, label, finish(close), button("Cancel", close)));
}

export function show(title, ...content) {
  openDialog(title, (close) => [content, h(".row", button("Close", close))]);
}

const CONTROLS = "a, button, input, select, summary, textarea";
const signature = (control) =>
  `${control.tagName} ${control.name} ${control.ariaLabel ?? control.textContent}`;

/**
 * An element that shows `draw(await load(), refresh)`, and loads again after `delayMs(data)` if that is a number.
 * A redraw keeps the keyboard's place, and any form whose typing has not been sent.
 */
export function live(load, draw, delayMs = () => null) {
  const problem = h("p.notice.bad", { role: "alert" });
  const content = h(".stack");
  const element = h(".stack", problem, content);
  let shown,
    timer,
    turn = 0;

  async function refresh(isPoll = false) {
    clearTimeout(timer);
    const mine = ++turn;
    let delay = 3000;
    try {
      const data = await load();
      if (mine !== turn) return;
      problem.textContent = "";
      const text = JSON.stringify(data);
      if (isPoll !== true || text !== shown) {
        const place = content.contains(document.activeElement) && signature(document.activeElement);
        const unsent = content.querySelectorAll("form.unsent");
        fill(content, draw(data, refresh));
        for (const form of unsent)
          [...content.querySelectorAll("form")]
            .find(({ dataset }) => dataset.purpose === form.dataset.purpose)
            ?.replaceWith(form);
        [...content.querySelectorAll(CONTROLS)].find((control) => signature(control) === place)?.focus();
        shown = text;
      }
      delay = delayMs(data);
    } catch (error) {
      problem.textContent = error.message;
      if (error.status < 500) delay = null;
    }
    if (delay && mine === turn) timer = setTimeout(() => element.isConnected && refresh(true), delay);
  }
  return Object.assign(element, { refresh, loaded: refresh() });
}
