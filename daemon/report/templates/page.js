// Plotly and the charts' data are stored gzipped, which keeps the file small enough to send by e-mail.
function unpack(id) {
  const bytes = Uint8Array.from(atob(document.getElementById(id).textContent), (each) => each.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream, { headers: { "Content-Type": "text/javascript" } });
}

async function loadPlotly() {
  const script = document.createElement("script");
  script.src = URL.createObjectURL(await unpack("plotly").blob());
  await new Promise((onload) => document.head.append(Object.assign(script, { onload })));
}

// Draws what has come into view. Each chart waits for the last, so that the first show while the rest are drawn.
async function fillPlaces() {
  const isShown = (place) => !place.closest("[hidden]");
  for (const place of [...document.querySelectorAll("[data-table]:empty")].filter(isShown)) {
    const { columns, rows, field } = figures[place.dataset.table];
    const onChoose = field && explorer && (async ([value]) => {
      await explorer.listOnly(field, value);
      explorer.place.scrollIntoView();
    });
    new DataTable(place, columns.map((column, key) => ({ ...column, key })), { onChoose }).show(rows);
  }
  for (const chart of document.querySelectorAll(".chart")) {
    if (isShown(chart) && !chart.isCurrent) {
      chart.isCurrent = true;
      await (chart.redraw?.() ?? draw(chart, figures));
      await new Promise((resume) => setTimeout(resume));
    }
  }
}

async function showBook(book) {
  delete document.body.dataset.drawn;
  for (const each of document.querySelectorAll(".of-book")) each.hidden = each.dataset.book !== book;
  for (const row of document.querySelectorAll(".scorecard tbody tr")) row.classList.toggle("chosen", row.dataset.book === book);
  await fillPlaces();
  await explorer?.showBook(book);
  holdings?.showBook(book);
  document.body.dataset.drawn = "true";
}

async function redrawAll() {
  for (const chart of document.querySelectorAll(".js-plotly-plot")) {
    if (chart.closest("[hidden]")) chart.isCurrent = false;
    else await chart.redraw();
  }
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
function switchTheme() {
  const { style } = document.documentElement;
  style.colorScheme = (style.colorScheme ? style.colorScheme === "dark" : prefersDark.matches) ? "light" : "dark";
  return redrawAll();
}

await loadPlotly();
const figures = await unpack("figures").json();
const [bookPicker, explorerPlace, holdingsPlace] = ["book", "explorer", "holdings"].map((id) => document.getElementById(id));
const explorer = explorerPlace && new TradeExplorer(explorerPlace, figures[explorerPlace.dataset.number].data);
const holdings = holdingsPlace && new Holdings(holdingsPlace, explorer);

prefersDark.addEventListener("change", redrawAll);
document.addEventListener("change", ({ target }) => {
  if (target === bookPicker) showBook(target.value);
  else if (target.matches("select.picker")) target.closest(".card").querySelector(".chart").redraw();
});
document.addEventListener("click", (event) => {
  const [row, link] = [".scorecard tbody tr", "nav a[href^='#']"].map((selector) => event.target.closest(selector));
  if (event.target.id === "theme") switchTheme();
  else if (row && bookPicker) showBook((bookPicker.value = row.dataset.book));
  else if (link) {
    event.preventDefault(); // in a notebook's frame, the link would load the notebook
    document.querySelector(link.getAttribute("href")).scrollIntoView();
  }
});
await showBook(bookPicker?.value ?? "");
