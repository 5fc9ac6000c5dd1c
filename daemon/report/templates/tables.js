// Tables that sort and filter. Cells are only ever given text, never markup.

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const numbers = (options) => new Intl.NumberFormat("en-US", options).format;
const decimals = (count) => ({ minimumFractionDigits: count, maximumFractionDigits: count });
const UNITS = { maximumFractionDigits: 6 }; // all that the ledger keeps: a part of a coin can be worth much
const FORMATS = {
  text: String,
  count: numbers(UNITS),
  units: numbers({ ...UNITS, signDisplay: "exceptZero" }),
  price: numbers({ maximumSignificantDigits: 7 }),
  amount: numbers(decimals(2)),
  money: numbers({ ...decimals(2), signDisplay: "exceptZero" }),
  share: numbers({ style: "percent" }),
  change: numbers({ style: "percent", ...decimals(2), signDisplay: "exceptZero" }),
  day: (seconds) => new Date(seconds * 1000).toISOString().slice(0, 10),
  time: (seconds) => new Date(seconds * 1000).toISOString().slice(0, 16).replace("T", " "),
  span: (seconds) => {
    const [size, unit] = seconds < 3600 ? [60, "min"] : seconds < 172800 ? [3600, "h"] : [86400, "days"];
    return `${+(seconds / size).toFixed(1)} ${unit}`;
  },
};
const shown = (format, value) => (value == null ? "-" : FORMATS[format](value));
const toneOf = (amount) => (amount > 0 ? "good" : amount < 0 ? "bad" : "");

// Empty cells go last, whichever way the rest are sorted.
function inOrder(a, b, direction) {
  return a == null || b == null ? (a == null) - (b == null) : direction * (a < b ? -1 : a > b ? 1 : 0);
}

// Marks a heading as the one that its table is sorted by, or turns it round. Returns 1 for ascending, or -1.
function sortBy(heading) {
  const isAscending = heading.ariaSort ? heading.ariaSort === "descending" : heading.matches(".words");
  for (const each of heading.parentNode.children) each.ariaSort = null;
  heading.ariaSort = isAscending ? "ascending" : "descending";
  return isAscending ? 1 : -1;
}

// Any number of rows, a page at a time. A column is {name, key, format, minor}; a minor one is left out on a phone.
class DataTable {
  constructor(place, columns, { onChoose, pageSize = 10 } = {}) {
    Object.assign(this, { columns, onChoose, pageSize, rows: [], listed: [], page: 0, order: null, chosen: null });
    this.search = element("input", { type: "search", placeholder: "Filter", ariaLabel: `Filter ${place.ariaLabel}` });
    this.search.oninput = () => this.list();
    this.count = element("span", { className: "note" });
    this.turners = [["‹", "Previous page", -1], ["›", "Next page", 1]].map(([text, ariaLabel, step]) =>
      element("button", { ariaLabel, onclick: () => this.turnTo(this.page + step) }, text),
    );
    this.body = element("tbody");
    const headings = columns.map((column) => {
      const heading = element("th", { className: this.classOf(column) }, element("button", {}, column.name));
      heading.onclick = () => {
        this.order = [column.key, sortBy(heading)];
        this.list();
      };
      return heading;
    });
    const table = element("table", { className: "data" }, element("thead", {}, element("tr", {}, ...headings)), this.body);
    this.tools = element("div", { className: "tools" }, this.search, this.count, ...this.turners);
    place.replaceChildren(element("div", { className: "scroll" }, table), this.tools);
  }

  classOf({ format, minor }) {
    return `${["text", "time", "day"].includes(format) ? "words" : ""} ${format} ${minor ? "minor" : ""}`;
  }

  show(rows) {
    this.rows = rows;
    this.list();
  }

  list() {
    const wanted = this.search.value.trim().toLowerCase();
    const formats = /^\d{4}/.test(wanted) ? ["text", "time", "day"] : ["text"];
    const searched = this.columns.filter(({ format }) => formats.includes(format));
    const matches = (row) => searched.some(({ key, format }) => shown(format, row[key]).toLowerCase().includes(wanted));
    this.listed = wanted ? this.rows.filter(matches) : [...this.rows];
    if (this.order) {
      const [key, direction] = this.order;
      this.listed.sort((a, b) => inOrder(a[key], b[key], direction));
    }
    this.turnTo(0);
  }

  turnTo(page) {
    const [first, all] = [page * this.pageSize, this.listed.length];
    const rows = this.listed.slice(first, first + this.pageSize);
    this.page = page;
    this.body.replaceChildren(...rows.map((row) => this.rowOf(row)));
    this.count.textContent = all ? `${FORMATS.count(first + 1)} to ${FORMATS.count(first + rows.length)} of ${FORMATS.count(all)}` : "None.";
    [this.turners[0].disabled, this.turners[1].disabled] = [!page, first + rows.length >= all];
    this.tools.hidden = this.rows.length <= this.pageSize && !this.search.value;
  }

  rowOf(row) {
    const cells = this.columns.map((column) => {
      const [value, text] = [row[column.key], shown(column.format, row[column.key])];
      const className = `${this.classOf(column)} ${column.format === "money" ? toneOf(value) : ""}`;
      return element("td", { className, title: column.format === "text" ? text : "" }, text);
    });
    const made = element("tr", { className: row === this.chosen ? "chosen" : "" }, ...cells);
    if (this.onChoose) {
      made.tabIndex = 0;
      made.onclick = () => this.onChoose(row);
      made.onkeydown = ({ key }) => key === "Enter" && made.click();
    }
    return made;
  }

  // Highlights a row, on whichever page it is.
  mark(row) {
    const [place, hadFocus] = [this.listed.indexOf(row), this.body.contains(document.activeElement)];
    this.chosen = row;
    this.turnTo(place < 0 ? this.page : Math.floor(place / this.pageSize));
    if (hadFocus) this.body.querySelector(".chosen")?.focus({ preventScroll: true });
  }
}

// The tables that come as HTML are sorted and filtered by what their cells say.
function cellValue({ textContent: text }) {
  const figure = Number(text.replace(/[,%]/g, ""));
  return text === "-" || !text ? null : Number.isNaN(figure) ? text : figure;
}

document.addEventListener("click", ({ target }) => {
  const heading = target.closest("table.sortable th");
  if (!heading) return;
  const [direction, body] = [sortBy(heading), heading.closest("table").tBodies[0]];
  const valueIn = (row) => cellValue(row.cells[heading.cellIndex].querySelector("strong") ?? row.cells[heading.cellIndex]);
  body.append(...[...body.rows].sort((a, b) => inOrder(valueIn(a), valueIn(b), direction)));
});

document.addEventListener("input", ({ target }) => {
  for (const row of target.matches("input.filter") ? target.closest(".card").querySelectorAll("tbody tr") : []) {
    row.hidden = !row.textContent.toLowerCase().includes(target.value.trim().toLowerCase());
  }
});

