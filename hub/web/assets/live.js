// Keeps the view equal to the hub's, and says so when that fails.
// It asks again and again, because a browser allows only six open streams to one host, across all tabs.

import { morph } from "./morph.js";

const PAUSE_MS = 400;
/** An answer that takes longer than this may never come. */
const DOUBT_MS = 2000;
const GIVE_UP_MS = 15000;

/** The hub's name for what is shown. It answers 304 while that stands. */
let version = "";
let heardAt = new Date();
/** Counts what the user has asked for, so that a late answer cannot undo a later wish. */
let wishes = 0;
/** Gives the tab its title and icon back. Set while the hub is lost. @type {(() => void) | undefined} */
let restoreTab;

/** @param {string} id */
export function element(id) {
  const found = document.getElementById(id);
  if (!found) throw new Error(`the page has no #${id}`);
  return found;
}

/**
 * A view, or what a form leads to. With no session left, the browser goes to sign in.
 * @param {string} url
 * @param {RequestInit} [options]
 */
export async function ask(url, options = {}) {
  const headers = { Accept: "text/html", ...options.headers };
  const response = await fetch(url, {
    ...options,
    headers,
    cache: "no-store",
    signal: AbortSignal.timeout(GIVE_UP_MS),
  });
  if (new URL(response.url).pathname === "/sign-in") location.reload();
  const copy = new DOMParser().parseFromString(await response.text(), "text/html");
  // What a proxy says in the hub's place is no answer.
  if (response.status !== 304 && !copy.getElementById("page")) throw new Error(`it answered ${response.status}`);
  return { response, copy };
}

/**
 * Shows the view at the browser's address.
 * @returns {Promise<boolean>} False if the hub is lost, or the user has since asked for another view.
 */
export function refresh() {
  wishes += 1;
  version = "";
  return update();
}

async function update() {
  const wish = wishes;
  const doubt = setTimeout(showLost, DOUBT_MS);
  try {
    const { response, copy } = await ask(location.href, { headers: version ? { "If-None-Match": version } : {} });
    if (wish !== wishes) return false;
    showFound();
    if (response.status !== 304) show(copy);
    const address = copy.querySelector("[data-address]")?.getAttribute("data-address") ?? response.url;
    if (new URL(address, location.href).search !== location.search) history.replaceState(null, "", address);
    version = response.headers.get("ETag") ?? version;
    return true;
  } catch {
    showLost();
    return false;
  } finally {
    clearTimeout(doubt);
  }
}

/** @param {Document} copy */
function show(copy) {
  // The hub was upgraded.
  if (!copy.getElementById("script")?.isEqualNode(element("script"))) location.reload();
  document.title = copy.title;
  for (const id of ["icon", "page"]) {
    const fresh = copy.getElementById(id);
    if (fresh) morph(element(id), fresh);
  }
}

function showLost() {
  if (restoreTab) return;
  const [title, icon] = [document.title, element("icon").getAttribute("href") ?? ""];
  restoreTab = () => {
    document.title = title;
    element("icon").setAttribute("href", icon);
  };
  document.title = "Hub unreachable · Tenko";
  element("icon").setAttribute("href", new URL("alarm.svg", import.meta.url).href);
  element("lost").textContent = `The hub cannot be reached. This is how things stood at ${heardAt.toLocaleString()}.`;
  element("lost").hidden = false;
}

function showFound() {
  heardAt = new Date();
  restoreTab?.();
  restoreTab = undefined;
  element("lost").hidden = true;
}

export async function follow() {
  for (;;) {
    await update();
    await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
  }
}
