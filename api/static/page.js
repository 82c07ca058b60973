// Forms that keep what was typed, pages that stay current, shortcuts, and copying.
// Every page works without this file.

const parsed = async (answer) => new DOMParser().parseFromString(await answer.text(), "text/html");

function isEdited(region) {
  return [...region.querySelectorAll("input:not([type=hidden]), textarea, select")].some((field) =>
    field.options
      ? [...field.options].some((option) => option.defaultSelected && !option.selected)
      : field.value !== field.defaultValue,
  );
}

// A form is sent from here, so that a refusal leaves its text and its files in place.

function showProblem(form, problem) {
  const slot = form.querySelector("[data-problem]");
  if (typeof problem === "string") {
    slot.replaceChildren(Object.assign(document.createElement("p"), { className: "problem", textContent: problem }));
  } else {
    slot.replaceChildren(...problem.childNodes);
  }
  slot.scrollIntoView({ block: "nearest" });
}

// A browser may not read a refusal that comes while it is still sending.
function whyTooLarge(form, body) {
  const bytes = [...body.values()].reduce((sum, value) => sum + (value.size ?? value.length), 0);
  const limit = Number(form.dataset.mostBytes);
  return bytes > limit && `This is ${Math.ceil(bytes / 2 ** 20)} MiB, and an upload may be at most ${limit / 2 ** 20} MiB.`;
}

const signInDialog = document.querySelector("dialog");
let afterSignIn = () => {};

// Gives true if the browser is now leaving the page.
async function send(form, button) {
  const body = new FormData(form, button);
  const isSignIn = form.getAttribute("action") === "/login";
  const tooLarge = whyTooLarge(form, body);
  if (tooLarge) return showProblem(form, tooLarge);
  let answer;
  try {
    answer = await fetch(button?.getAttribute("formaction") ?? form.getAttribute("action"), { method: "POST", body });
  } catch {
    return showProblem(form, "No answer came: the server is down, or an attached file has changed. Try again.");
  }
  if (answer.redirected && form.closest("dialog")) {
    signInDialog.close();
    afterSignIn();
  } else if (answer.redirected) {
    // Going back must not lead to an earlier state of this same page.
    location[new URL(answer.url).pathname === location.pathname ? "replace" : "assign"](answer.url);
    return true;
  } else if (answer.status === 401 && signInDialog && !isSignIn) {
    showProblem(form, "Your sign-in has expired, so this was not saved.");
    afterSignIn = () => form.requestSubmit(button);
    signInDialog.showModal();
  } else {
    const problem = (await parsed(answer)).querySelector("main [data-problem]");
    showProblem(form, problem ?? `The server answered ${answer.status} ${answer.statusText}. Try again.`);
  }
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.querySelector("[data-problem]")) return;
  event.preventDefault();
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  document.querySelector(".confirmation")?.remove();
  let isLeaving = false;
  try {
    isLeaving = await send(form, event.submitter);
  } finally {
    if (!isLeaving) form.ariaBusy = null;
  }
});

// The Back button can bring a page back just as it was left.
addEventListener("pageshow", () => {
  for (const form of document.forms) form.ariaBusy = null;
});

// A confirmation holds once, so a reload or a copied link must not repeat it.
if (new URLSearchParams(location.search).has("did")) history.replaceState(null, "", location.pathname);

// While a page has `data-refresh`, its `data-live` regions follow the server's.

let refreshedAt = new Date();

async function refresh() {
  const answer = await fetch(location.href, { signal: AbortSignal.timeout(20000) }).catch(() => null);
  const stale = document.getElementById("stale");
  stale.hidden = Boolean(answer?.ok);
  if (!answer?.ok) {
    const why = answer?.status === 401 ? "You are signed out" : answer ? "The server has a problem" : "The server does not answer";
    stale.textContent = `${why}, so this page shows how things stood at ${refreshedAt.toLocaleTimeString()}.`;
    return;
  }
  refreshedAt = new Date();
  for (const fresh of (await parsed(answer)).querySelectorAll("[data-live]")) {
    const shown = document.querySelector(`[data-live="${fresh.dataset.live}"]`);
    const isInUse = shown?.contains(document.activeElement) && document.activeElement.matches("select, [data-row]");
    if (shown && !isInUse && !isEdited(shown) && !shown.isEqualNode(fresh)) shown.replaceWith(fresh);
  }
}

function keepCurrent() {
  const seconds = document.querySelector("[data-refresh]")?.dataset.refresh;
  if (seconds) setTimeout(() => (document.hidden ? keepCurrent() : refresh().finally(keepCurrent)), 1000 * seconds);
}
keepCurrent();

// The finding that a number in the merge field stands for.

document.getElementById("into")?.addEventListener("input", async ({ target: field }) => {
  const number = field.value;
  const preview = document.getElementById("preview");
  preview.replaceChildren();
  if (!/^\d+$/.test(number)) return;
  const answer = await fetch(`/findings/${number}/preview`).catch(() => null);
  const shown = answer?.ok ? (await parsed(answer)).body.childNodes : [answer?.status === 404 ? `There is no finding #${number}.` : ""];
  if (field.value === number) preview.replaceChildren(...shown);
});

// Shortcuts

const withKey = (key) => document.querySelector(`[data-key="${CSS.escape(key)}"]`);

function moveAmongRows(step) {
  const rows = [...document.querySelectorAll("[data-row]")];
  rows[Math.max(rows.indexOf(document.activeElement) + step, 0)]?.focus();
}

function followShortcut(event) {
  if (event.key === "j" || event.key === "k") return moveAmongRows(event.key === "j" ? 1 : -1);
  const target = withKey(event.key);
  // One stray letter must not leave a page that has unsaved work.
  if (!target || (target.matches("a") && [...document.querySelectorAll("form[method=post]")].some(isEdited))) return;
  event.preventDefault();
  if (target.matches("a, button")) target.click();
  else target.focus();
}

// In a menu that has a shortcut, one letter picks an option and leaves, so that what follows cannot change it.
function pickByLetter(event, menu) {
  event.preventDefault();
  if (withKey(event.key)?.matches("textarea")) return withKey(event.key).focus();
  const option = [...menu.options].find(({ value }) => value.startsWith(event.key));
  if (option) option.selected = true;
  menu.blur();
}

document.addEventListener("keydown", (event) => {
  const field = event.target.closest("input, textarea, select");
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    (field?.form ?? document.querySelector("main form[method=post]"))?.requestSubmit();
  } else if (event.ctrlKey || event.metaKey || event.altKey) {
    return;
  } else if (!field) {
    followShortcut(event);
  } else if (event.key === "Escape") {
    field.blur();
  } else if (field.matches("select[data-key]") && /^\S$/.test(event.key)) {
    pickByLetter(event, field);
  }
});

for (const button of document.querySelectorAll("[data-copy]")) {
  button.addEventListener("click", async () => {
    const source = document.getElementById(button.dataset.copy);
    try {
      await navigator.clipboard.writeText(source.textContent);
    } catch {
      // Over plain HTTP to another host there is no navigator.clipboard.
      getSelection().selectAllChildren(source);
      if (!document.execCommand("copy")) return source.scrollIntoView();
    }
    button.textContent = "Copied";
  });
}

// A graph that is wider than its frame starts at its middle, where its root is.
for (const frame of document.querySelectorAll(".drawing")) frame.scrollLeft = (frame.scrollWidth - frame.clientWidth) / 2;
