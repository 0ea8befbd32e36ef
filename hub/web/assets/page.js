// Lets links and forms act without a reload. Each also works with no script.

import { ask, element, follow, refresh } from "./live.js";

const TYPING_MS = 150;
const NOTICE_MS = 8000;

let typing = 0;
let noticed = 0;

/** @param {string} text */
function notify(text) {
  const notice = element("notice");
  notice.textContent = text;
  notice.hidden = false;
  clearTimeout(noticed);
  noticed = setTimeout(() => notice.toggleAttribute("hidden", true), NOTICE_MS);
}

/** @param {HTMLFormElement} form @param {HTMLElement | null} [submitter] */
function fieldsOf(form, submitter) {
  const fields = [...new FormData(form, submitter)].filter(([, value]) => value !== "");
  return new URLSearchParams(fields.map(([name, value]) => [name, String(value)]));
}

/** Shows the address that a link or the back button gave, and sets the filters' fields to match. */
async function arrive() {
  if (!(await refresh())) return;
  for (const form of document.forms) if (form.matches("[data-instant]")) form.reset();
}

/** @param {HTMLFormElement} form */
function filter(form) {
  const url = new URL(form.action);
  url.search = fieldsOf(form).toString();
  history.replaceState(null, "", url);
  refresh();
}

/** @param {HTMLFormElement} form @param {HTMLElement | null} submitter */
async function act(form, submitter) {
  form.setAttribute("aria-busy", "true");
  try {
    const { response, copy } = await ask(form.action, { method: "POST", body: fieldsOf(form, submitter) });
    if (!response.redirected) return notify(`That was not done: ${copy.getElementById("problem")?.textContent}`);
    form.reset();
    form.closest("details")?.removeAttribute("open");
    await refresh();
  } catch (cause) {
    notify(`The hub did not confirm that: ${cause instanceof Error ? cause.message : cause}`);
  } finally {
    form.removeAttribute("aria-busy");
  }
}

/** @param {HTMLElement} button */
async function copy(button) {
  await navigator.clipboard.writeText(button.dataset.copy ?? "");
  button.textContent = "Copied";
}

/** Fetches a detail that was too large to come with its row. @param {HTMLElement} place */
async function load(place) {
  try {
    const { copy } = await ask(place.dataset.load ?? "");
    place.replaceChildren(copy.getElementById("detail") ?? "Data not found.");
    place.firstElementChild?.removeAttribute("id");
  } catch {
    place.replaceChildren("The hub did not answer. Open the row again to retry.");
  }
}

/** @param {number} step */
function moveThroughRows(step) {
  const rows = [...document.querySelectorAll("[data-row]")];
  const at = rows.findIndex((row) => row.closest("tr, .item, .entry, p")?.contains(document.activeElement));
  const next = rows[Math.max(at + step, 0)];
  if (next instanceof HTMLElement) next.focus();
}

/** @param {Event} event @param {string} selector */
function around(event, selector) {
  const found = event.target instanceof Element ? event.target.closest(selector) : null;
  return found instanceof HTMLElement ? found : null;
}

/** @param {Element | null} [kept] */
function closeMenus(kept) {
  for (const menu of document.querySelectorAll(".menu[open]")) if (menu !== kept) menu.removeAttribute("open");
}

addEventListener("click", (event) => {
  closeMenus(around(event, ".menu"));
  const [link, button] = [around(event, "a[data-stay][href]"), around(event, "[data-copy]")];
  if (button) copy(button);
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  clearTimeout(typing);
  history.pushState(null, "", link.getAttribute("href"));
  const list = link.closest(".pager")?.closest("section");
  arrive().then(() => list?.scrollIntoView());
});

addEventListener("popstate", arrive);

addEventListener("change", ({ target }) => {
  if (target instanceof HTMLSelectElement && target.form?.matches("[data-instant]")) filter(target.form);
});

addEventListener("input", ({ target }) => {
  const form = target instanceof HTMLInputElement ? target.form : null;
  if (!form?.matches("[data-instant]")) return;
  clearTimeout(typing);
  typing = setTimeout(() => filter(form), TYPING_MS);
});

addEventListener("submit", (event) => {
  const form = event.target;
  if (!(form instanceof HTMLFormElement)) return;
  const isAction = form.method === "post" && !form.action.endsWith("/sign-out");
  if (!isAction && !form.matches("[data-instant]")) return;
  event.preventDefault();
  if (!isAction) filter(form);
  else if (!form.hasAttribute("aria-busy")) act(form, event.submitter);
});

addEventListener(
  "toggle",
  (event) => {
    const place = around(event, "details[open]")?.querySelector("[data-load]:not(:has(pre))");
    if (place instanceof HTMLElement) load(place);
  },
  { capture: true },
);

addEventListener("keydown", (event) => {
  if (event.key === "Escape") closeMenus();
  // Enter would press the list's first button, and so acknowledge another row.
  if (event.key === "Enter" && around(event, "[name=ticked]")) event.preventDefault();
  if (event.ctrlKey || event.metaKey || event.altKey || around(event, "input:not([type=checkbox]), select")) return;
  if (event.key === "/") document.getElementById("search")?.focus();
  else if (event.key === "j" || event.key === "k") moveThroughRows(event.key === "j" ? 1 : -1);
  else return;
  event.preventDefault();
});

// The hub writes every time in this zone.
// biome-ignore lint/suspicious/noDocumentCookie: the Cookie Store API needs HTTPS.
document.cookie = `tenko_zone=${Intl.DateTimeFormat().resolvedOptions().timeZone}; Path=/; Max-Age=31536000; SameSite=Lax`;
document.documentElement.classList.add("scripted");
document.documentElement.classList.toggle("can-copy", "clipboard" in navigator);
const run = document.querySelector("#run-list [aria-current]");
if (run instanceof HTMLElement) run.parentElement?.scrollTo({ top: run.offsetTop - run.offsetHeight });
follow();
