// Keeps the page up to date, and follows its links and its form without loading it again.

const PIXELS_A_LATEST_CANDLE = 6;
const [trouble, paused] = ["trouble", "paused"].map((id) => document.getElementById(id));
const form = document.querySelector("form");
let latestRequest = 0;

async function ask(address) {
  const answer = await fetch(address, { signal: AbortSignal.timeout(20000) });
  if (!answer.ok) throw new Error(await answer.text());
  return answer;
}

// Whether a change to this part would take away what the reader has selected, has tabbed to, or has scrolled into.
function isBeingRead(part) {
  if (!part.matches("section > *, header > *")) return false;
  const selection = getSelection();
  const { top, bottom } = part.getBoundingClientRect();
  const isRead =
    (!selection.isCollapsed && selection.containsNode(part, true)) ||
    part.querySelector("td a:focus-visible") ||
    (part.matches("[data-log]") && top < 0 && bottom > 0);
  if (isRead) paused.hidden = false;
  return isRead;
}

// Shows the page that the address names. Returns false if a later request has overtaken this one.
async function refresh(isHeld = () => false) {
  const request = ++latestRequest;
  const html = await ask(location.href).then((answer) => answer.text()).catch(() => "");
  if (request !== latestRequest) return false;
  const fresh = new DOMParser().parseFromString(html, "text/html");
  const isAnswered = !!fresh.getElementById("paused");
  trouble.textContent = isAnswered ? "" : "The daemon is not answering. What you see is out of date.";
  trouble.hidden = isAnswered;
  document.body.classList.toggle("stale", !isAnswered);
  if (isAnswered) {
    [document.title, paused.hidden] = [fresh.title, true];
    patchChildren(document.body, fresh.body, isHeld);
  }
  return isAnswered;
}

async function drawCharts() {
  for (const frame of document.querySelectorAll(".frame")) {
    if (frame.drawnFrom !== frame.dataset.source) {
      frame.drawnFrom = frame.dataset.source;
      await draw(frame.firstElementChild, [JSON.parse(frame.drawnFrom)]);
    }
  }
  const card = document.getElementById("trade-chart");
  if (card) await drawTrades(card);
  document.body.dataset.drawn = "true";
}

// A symbol's chart follows its newest bars until the reader zooms or moves it.
async function drawTrades(card) {
  const { source, version } = card.dataset;
  const isMoved = card.shown?.source === source && card.shown.range !== card.chart.range;
  if (isMoved || card.asked === source + version) return;
  card.asked = source + version;
  const found = await ask(source).then((answer) => answer.json()).catch(() => (card.asked = null));
  if (!found || !card.isConnected || card.dataset.source !== source) return;
  const place = card.querySelector("[data-scripted]");
  const count = found.chart.candles?.open.length ?? found.chart.fills.units.length;
  if (!count) {
    card.chart = card.shown = null;
    return place.replaceChildren(element("p", { className: "note" }, "It had no prices by then."));
  }
  card.chart ??= new TradeChart(place);
  card.chart.range = [count - place.clientWidth / PIXELS_A_LATEST_CANDLE, count];
  const drawing = card.chart.show(found.chart, found.trade, !found.trade);
  card.shown = { source, range: card.chart.range };
  await drawing;
}

let going = 0; // the reader's own requests that are under way, which no update may overtake
async function go(then) {
  going++;
  delete document.body.dataset.drawn;
  if (await refresh().finally(() => going--)) then?.();
  await drawCharts();
}

function followForm() {
  const query = `?${new URLSearchParams([...new FormData(form)].filter(([, value]) => value))}`;
  history.replaceState(null, "", query);
  return go();
}

let typing;
form.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(followForm, 200);
});
form.addEventListener("submit", (event) => event.preventDefault());
addEventListener("popstate", () => go(() => form.reset()));
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='?']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  clearTimeout(typing);
  const turned = link.closest(".listing .pages")?.parentNode;
  history.pushState(null, "", link.href);
  go(() => {
    form.reset();
    const shown = turned?.isConnected ? turned : document.getElementById("trade-chart");
    shown && !link.closest(".bar") ? shown.scrollIntoView() : scrollTo(0, 0);
  });
});
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
  for (const chart of document.querySelectorAll(".js-plotly-plot")) chart.redraw();
});

// A slow page is asked for less often, so that an open one never takes more than a fifth of the server's time.
async function follow() {
  const began = performance.now();
  try {
    if (!document.hidden && !going && (await refresh(isBeingRead))) await drawCharts();
  } finally {
    setTimeout(follow, Math.min(Math.max(1000, 4 * (performance.now() - began)), 15000));
  }
}
setTimeout(follow, 1000);
await drawCharts();
