// The frame around every page: signing in, navigation, and whether what is shown is live.

import { attempt, get, now } from "./api.js";
import { approvalsPage } from "./approvals.js";
import { auditPage } from "./audit.js";
import { cataloguePage } from "./catalogue.js";
import { keepKey, keepLogin, savedLogin } from "./credential.js";
import { h, update } from "./dom.js";
import { explainPage } from "./explain.js";
import { clock, who } from "./format.js";
import { jobPage, jobsPage } from "./jobs.js";
import { finishSignIn } from "./oauth.js";
import { Page } from "./page.js";
import { releaseSlack } from "./pointer.js";
import { rolloutPage } from "./rollout.js";
import { rolloutsPage } from "./rollout_list.js";
import { signInForm } from "./sign_in.js";
import { skillPage } from "./skill.js";
import { tracePage } from "./trace.js";
import { usagePage } from "./usage.js";
import { button, empty } from "./widgets.js";

const THEME = "skillway.v1.theme";
const SIGNED_OUT = "skillway.v1.signed-out";
const RETRY_MS = 3000;
// `item` shows what the rest of the address names.
const SECTIONS = new Map([
  ["skills", { title: "Skills", list: cataloguePage, item: skillPage }],
  ["rollouts", { title: "Rollouts", list: rolloutsPage, item: rolloutPage, forAdmins: true }],
  ["approvals", { title: "Approvals", list: approvalsPage, item: approvalsPage }],
  ["jobs", { title: "Jobs", list: jobsPage, item: jobPage }],
  ["audit", { title: "Audit", list: auditPage, forAdmins: true }],
  ["usage", { title: "Usage", list: usagePage, forAdmins: true }],
  ["explain", { title: "Explain", list: explainPage }],
  ["traces", { title: "Trace", item: tracePage, forAdmins: true }],
]);

const main = document.querySelector("main");
const state = { identity: null, page: null, section: "", waiting: "", liveAt: null, outage: null };

async function load() {
  try {
    const login = await finishSignIn();
    if (login) {
      keepLogin(login);
      localStorage.removeItem(SIGNED_OUT);
    }
    start({ isNewLogin: Boolean(login) });
  } catch (error) {
    // A link with a made-up code must not sign anyone out.
    start({ notice: error.message });
  }
}

async function start({ notice, isNewLogin } = {}) {
  try {
    state.identity = await get("v1/identity");
  } catch (error) {
    if (error.code !== "unauthenticated") {
      report(error);
      setTimeout(start, RETRY_MS);
    } else if (isNewLogin) {
      showSignIn({ notice: `You signed in, but the gateway answered: ${error.message}` });
    } else showSignIn({ notice: notice ?? expiryNotice() });
    return;
  }
  open();
}

const expiryNotice = () => savedLogin() && "Your sign-in has expired. Sign in again.";

function signOut() {
  // Otherwise the issuer's own session would let the next person at this browser straight in.
  if (savedLogin()) localStorage.setItem(SIGNED_OUT, "yes");
  showSignIn({});
}

function showSignIn({ notice }) {
  keepKey(null);
  state.page?.leave();
  Object.assign(state, { identity: null, page: null, waiting: "", liveAt: null, outage: null });
  document.querySelector("dialog")?.close();
  main.replaceChildren(signInForm(start, { notice, askAgain: localStorage.getItem(SIGNED_OUT) }));
  main.querySelector("input").focus();
  drawFrame();
}

function open() {
  if (!state.identity) return;
  const [path, query] = location.hash.replace(/^#\/?/, "").split("?");
  const [name, item] = path.split("/").map(unescaped);
  // Someone who may call no skill is here to approve other people's calls.
  state.section = name || (state.identity.skills.length ? "skills" : "approvals");
  const section = SECTIONS.get(state.section);
  const show = item ? section?.item : section?.list;
  state.page?.leave();
  document.querySelector("dialog")?.close();
  const page = (state.page = new Page(state.identity, new URLSearchParams(query), report));
  document.title = [item, section?.title, "skillway"].filter(Boolean).join(" · ");
  main.replaceChildren(page.root);
  main.focus();
  releaseSlack();
  scrollTo(0, 0);
  if (!show) {
    page.root.append(empty("No such page", h("a", { href: "#/skills" }, "Go to the skills")));
  } else if (section.forAdmins && !page.isAdmin) {
    page.root.append(empty("This page is for admins", "Sign in with a role that has admin."));
  } else show(page, item);
  Object.assign(state, { liveAt: null, outage: null });
  countApprovals();
  drawFrame();
}

function unescaped(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

async function countApprovals() {
  if (!state.identity || document.hidden) return;
  const { value } = await attempt(get("v1/approvals"));
  const yours = value?.approvals.filter((held) => held.may_approve).length;
  state.waiting = yours ? `${yours}${value.cursor ? "+" : ""}` : "";
  drawFrame();
}

// The gateway's config can change under an open page, and with it what the page may offer.
async function followRights() {
  const before = state.identity;
  if (!before || document.hidden) return;
  const { value, error } = await attempt(get("v1/identity"));
  if (state.identity !== before) return;
  if (error?.code === "unauthenticated") report(error);
  if (!value || JSON.stringify(value) === JSON.stringify(before)) return;
  state.identity = value;
  open();
}

function report(error) {
  if (error?.code === "unauthenticated") return showSignIn({ notice: expiryNotice() || error.message });
  if (!error) state.liveAt = now();
  state.outage = error;
  drawFrame();
}

function drawFrame() {
  const { identity, outage, liveAt } = state;
  const links = [...SECTIONS].filter(([, s]) => s.list && (!s.forAdmins || identity?.admin.length));
  update(
    document.querySelector("#top"),
    h("a.brand", { href: "#/" }, h("img", { src: "console/icon.svg", alt: "" }), "skillway"),
    h("nav", { "aria-label": "Sections" }, identity && links.map(navigationLink)),
    h(
      "div.row",
      identity && h("span.muted.line.who", who(identity.caller, identity.user)),
      identity && !identity.open && button("Sign out", signOut, "quiet"),
      h("button.quiet.theme", { key: "theme", "aria-label": "Light or dark", onclick: flipTheme }),
    ),
  );
  const since = liveAt ? ` What you see is from ${clock(liveAt)}.` : "";
  update(document.querySelector("#outage"), outage && outage.message + since);
  main.classList.toggle("stale", Boolean(outage));
}

function navigationLink([name, { title }]) {
  const current = name === state.section || (name === "audit" && state.section === "traces");
  return h(
    "a",
    { key: name, href: `#/${name}`, "aria-current": current && "page" },
    title,
    name === "approvals" && state.waiting !== "" && [" ", h("span.count", state.waiting)],
  );
}

function flipTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const root = document.documentElement.dataset;
  root.theme = (root.theme ?? system) === "dark" ? "light" : "dark";
  if (root.theme === system) localStorage.removeItem(THEME);
  else localStorage.setItem(THEME, root.theme);
}

addEventListener("hashchange", open);
addEventListener("keydown", (event) => {
  const search = main.querySelector("input[type=search]");
  if (event.key !== "/" || !search || event.target.matches("input, textarea, select")) return;
  event.preventDefault();
  search.focus();
});
if (localStorage.getItem(THEME)) document.documentElement.dataset.theme = localStorage.getItem(THEME);
setInterval(countApprovals, 5000);
setInterval(followRights, 3000);
load();
