// Keeps the control under the mouse where it is while the page refreshes around it.
//
// If a refresh would move that control, the page scrolls by the same amount. If another control
// ends up under a resting mouse all the same, a click that follows at once is dropped, because it
// was aimed at the earlier one.

const AIMING_MS = 60_000;
const REACTION_MS = 700;
const CONTROLS = "a, button, input, select, summary, textarea";

const main = document.querySelector("main");
let mouse = null;
let swappedAt = -Infinity;
// Blank space above and below the page, for when it cannot scroll far enough.
const slack = { above: 0, below: 0 };

const isAiming = () => mouse !== null && performance.now() - mouse.at < AIMING_MS;
const underMouse = () => (isAiming() ? document.elementFromPoint(mouse.x, mouse.y) : null);

export const isPointingAt = (element) => element.contains(underMouse());

export function keepingStill(change) {
  const aimedAt = underMouse()?.closest(CONTROLS);
  const top = aimedAt?.getBoundingClientRect().top;
  change();
  if (aimedAt?.isConnected && main.contains(aimedAt)) offset(aimedAt.getBoundingClientRect().top - top);
  const now = underMouse()?.closest(CONTROLS);
  if (now && now !== aimedAt) swappedAt = performance.now();
}

export function releaseSlack() {
  setSlack(0, 0);
}

// Takes back a move of so many pixels down the page.
function offset(pixels) {
  if (Math.abs(pixels) < 1) return;
  const absorbed = Math.min(slack.above, Math.max(pixels, 0));
  const wanted = scrollY + pixels - absorbed;
  const furthest = document.documentElement.offsetHeight - absorbed - innerHeight;
  setSlack(
    slack.above - absorbed + Math.max(-wanted, 0),
    slack.below + (wanted > 0 ? Math.max(wanted - furthest, 0) : 0),
  );
  scrollTo(scrollX, wanted);
}

function setSlack(above, below) {
  Object.assign(slack, { above, below });
  main.style.setProperty("--above", `${above}px`);
  main.style.setProperty("--below", `${below}px`);
}

addEventListener("pointermove", ({ clientX: x, clientY: y, pointerType }) => {
  if (x === mouse?.x && y === mouse?.y) return;
  mouse = pointerType === "mouse" ? { x, y, at: performance.now() } : null;
  swappedAt = -Infinity;
});

// Someone who types is not aiming, and expects the page to follow what they type.
addEventListener("keydown", () => (mouse = null));
document.documentElement.addEventListener("pointerleave", () => (mouse = null));

addEventListener(
  "click",
  (event) => {
    const isDouble = event.detail > 1 && event.target.closest("button");
    const isMisaimed = event.detail > 0 && performance.now() - swappedAt < REACTION_MS;
    if (!isDouble && !isMisaimed) return;
    event.preventDefault();
    event.stopPropagation();
  },
  true,
);
