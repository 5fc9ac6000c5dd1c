// Drawing with Plotly, in the colours of the page's theme.

const touch = matchMedia("(pointer: coarse)").matches;
const PLOT_OPTIONS = { responsive: true, displayModeBar: false, showTips: false };

// The colour that one of the style sheet's variables has now.
function ink(name) {
  const probe = document.body.appendChild(document.createElement("i"));
  probe.style.color = `var(--${name})`;
  const { color } = getComputedStyle(probe);
  probe.remove();
  return color;
}

function chartTemplate() {
  const [text, soft, rule, line, card] = ["ink", "soft", "rule", "line", "card"].map(ink);
  const axis = { automargin: true, linecolor: line, zerolinecolor: line };
  const layout = {
    font: { family: getComputedStyle(document.body).fontFamily, size: 11.5, color: soft },
    margin: { l: 8, r: 12, t: 8, b: 8 },
    paper_bgcolor: card,
    plot_bgcolor: card,
    xaxis: { ...axis, showgrid: false, showline: true, zeroline: false, ticks: "outside", tickcolor: line },
    yaxis: { ...axis, gridcolor: rule, ticklabelstandoff: 6 },
    legend: { orientation: "h", traceorder: "normal", x: 0, y: 1.01, yanchor: "bottom" },
    hovermode: "x unified",
    hoverlabel: { bgcolor: card, bordercolor: line, font: { color: text }, namelength: -1 },
    dragmode: touch ? false : "zoom", // a finger on a chart scrolls the page
  };
  return { layout, data: { heatmap: [{ textfont: { color: text } }] } };
}

// Plotly reads markup in its labels.
function plainLabel(text) {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

// Draws the figure that a chart's place, or the picker beside it, names.
function draw(chart, figures) {
  const number = chart.dataset.figure ?? chart.closest(".card").querySelector("select").value;
  const { traces, layout } = structuredClone(figures[number]);
  chart.redraw = () => draw(chart, figures);
  const settings = { ...layout, template: chartTemplate(), uirevision: `figure ${number}` };
  return Plotly.react(chart, traces, settings, PLOT_OPTIONS);
}

// Calls `move` with the share of a chart's width that a finger drags it by. Plotly's own dragging would trap scrolling.
function onSwipe(chart, move) {
  let start, from, isBusy;
  chart.style.touchAction = "pan-y pinch-zoom";
  chart.ontouchstart = ({ touches: [finger] }) => ([start, from] = [finger, finger.clientX]);
  chart.ontouchmove = async ({ touches: [finger, second] }) => {
    const isSideways = Math.abs(finger.clientX - start.clientX) > 8 + Math.abs(finger.clientY - start.clientY);
    if (isBusy || second || !isSideways) return;
    const distance = from - finger.clientX;
    [from, isBusy] = [finger.clientX, true];
    await move(distance / chart.clientWidth);
    isBusy = false;
  };
}

// Zooms a chart over time about its middle, and moves it by a share of its width, for a reader with no mouse.
function zoom(chart, factor, shift = 0) {
  const time = (text) => Date.parse(`${`${text} 00:00`.slice(0, 16).replace(" ", "T")}Z`);
  const [from, to] = chart.layout.xaxis.range.map(time);
  const ends = chart.data.flatMap(({ x }) => [x[0], x.at(-1)]).map(time);
  const [first, last, half] = [Math.min(...ends), Math.max(...ends), ((to - from) / 2) * factor];
  if (2 * half >= last - first) return Plotly.relayout(chart, { "xaxis.autorange": true, "yaxis.autorange": true });
  const middle = Math.max(first + half, Math.min((from + to) / 2 + shift * (to - from), last - half));
  const values = chart.data.flatMap(({ x, y }) => y.filter((v, at) => v !== null && Math.abs(time(x[at]) - middle) <= half));
  const change = { "xaxis.range": [middle - half, middle + half].map((each) => new Date(each).toISOString().slice(0, 19)) };
  if (values.length && !chart.data[0].stackgroup) change["yaxis.range"] = padded(Math.min(...values), Math.max(...values));
  if (!chart.ontouchmove) onSwipe(chart, (share) => zoom(chart, 1, share));
  return Plotly.relayout(chart, change);
}

document.addEventListener("click", ({ target }) => {
  if (target.dataset.zoom) zoom(target.closest(".card").querySelector(".chart"), +target.dataset.zoom);
});

function padded(low, high) {
  const margin = (high - low || Math.abs(high) / 50 || 1) * 0.06;
  return [low - margin, high + margin];
}

