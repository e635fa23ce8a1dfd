// Draws the screens that data.rs has encoded. Strings only ever become text nodes.

const { title, strings } = JSON.parse(document.getElementById("index").textContent);
const screens = document.querySelectorAll("script.screen");
const main = document.querySelector("main");
/** A table of benchmarks gets a filter, and so does any other with more rows than this. */
const FEW_ROWS = 10;
/** A table shows this many rows until all are asked for, as laying out thousands takes seconds. */
const FIRST_ROWS = 200;
const UNITS = { ns: 1, "µs": 1e3, ms: 1e6, s: 1e9, KiB: 2 ** 10, MiB: 2 ** 20, GiB: 2 ** 30 };

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  for (const child of children.flat()) element.append(child);
  return element;
}

const wholeFormat = new Intl.NumberFormat("en");
const meanFormat = new Intl.NumberFormat("en", { minimumFractionDigits: 2, maximumFractionDigits: 2, roundingMode: "halfEven" });
const smallFormat = new Intl.NumberFormat("en", { maximumSignificantDigits: 2 });

function quantity(number) {
  if (Number.isInteger(number)) return wholeFormat.format(number);
  return (Math.abs(number) < 0.01 ? smallFormat : meanFormat).format(number);
}

const signed = (number) => (number > 0 ? "+" : "") + quantity(number);
const direction = (figure) => (/^\+/.test(figure) ? "rise" : /^-\d/.test(figure) ? "fall" : "");

/** A background whose strength shows a share from -1 to 1: red for a rise, and blue for a fall. */
function heat(share, compares, base) {
  const colour = !compares ? "warm" : share > 0 ? "hot" : "cold";
  return `color-mix(in srgb, var(--${colour}) ${100 * Math.min(1, Math.abs(share)) ** 0.7}%, ${base})`;
}

function text(parts) {
  if (!Array.isArray(parts)) return strings[parts];
  return parts.map(([kind, string, benchmark]) => {
    if (kind === "indent") return make("span", { className: "indent" });
    if (kind === "a") return make("a", { href: `#${benchmark + 1}` }, make("code", {}, strings[string]));
    return make(kind, {}, strings[string]);
  });
}

const plain = (parts) => (Array.isArray(parts) ? parts.map((it) => strings[it[1]] ?? "").join("") : strings[parts]);

/** The last number in a cell, as in `+1,200`, `≥3.5 ms` or `2 → 3`. */
function valueOf(cell) {
  const [, digits, unit] = /(-?\d[\d,.]*)%? ?(\p{L}*)$/u.exec(cell) ?? [];
  return digits ? Number(digits.replaceAll(",", "")) * (UNITS[unit] ?? 1) : null;
}

function table({ groups, titles, figures, rows, sums }) {
  const style = (column) => (!figures[column] ? "" : ["old", "new"].includes(plain(titles[column])) ? "figure side" : "figure");
  const cell = (parts, column) => {
    const className = figures[column] ? `${style(column)} ${direction(plain(parts))}` : "";
    return make("td", { className }, text(parts));
  };
  const row = (cells) => make("tr", {}, cells.map(cell));
  // An indented row stays below the one that it is a part of.
  const entries = [];
  for (const cells of rows.slice(0, rows.length - sums)) {
    if (cells.some((it) => it[0]?.[0] === "indent")) entries.at(-1).rows.push(cells);
    else entries.push({ rows: [cells], cells: cells.map(plain) });
  }
  const body = make("tbody");
  const filter = make("input", { type: "search", placeholder: "Filter (/)", ariaLabel: "Filter the rows" });
  const status = make("span", { role: "status" });
  const more = make("button", { onclick: () => fill(Infinity) }, "Show all");
  const fill = (most = FIRST_ROWS) => {
    const words = filter.value.toLowerCase().split(/\s+/);
    const named = (entry) => entry.cells.filter((_, column) => !figures[column]).join(" ").toLowerCase();
    const found = entries.filter((entry) => words.every((word) => named(entry).includes(word)));
    const shown = found.slice(0, most);
    body.replaceChildren(...shown.flatMap((it) => it.rows.map(row)));
    status.textContent = shown.length < entries.length ? `${quantity(shown.length)} of ${quantity(entries.length)}` : "";
    more.hidden = shown.length === found.length;
  };
  const sort = (column) => {
    const first = figures[column] ? "descending" : "ascending";
    const order = heads[column].ariaSort === first ? (figures[column] ? "ascending" : "descending") : first;
    heads.forEach((head, at) => (head.ariaSort = at === column ? order : null));
    const sign = order === "ascending" ? 1 : -1;
    const words = new Intl.Collator("en", { numeric: true }).compare;
    entries.sort(({ cells: one }, { cells: other }) => {
      if (!figures[column]) return sign * words(one[column], other[column]);
      const [a, b] = [valueOf(one[column]), valueOf(other[column])];
      return (a === null) - (b === null) || sign * (a - b);
    });
    fill();
  };
  const heads = titles.map((parts, column) => {
    const button = make("button", { onclick: () => sort(column) }, text(parts));
    return make("th", { className: style(column) }, plain(parts) ? button : []);
  });
  const spans = [];
  for (const parts of groups) {
    if (plain(parts) || !spans.length) spans.push(make("th", {}, text(parts)));
    else spans.at(-1).colSpan += 1;
  }
  filter.oninput = () => fill();
  fill();
  const head = make("thead", {}, spans.length ? make("tr", {}, spans) : [], make("tr", {}, heads));
  const foot = make("tfoot", {}, rows.slice(rows.length - sums).map(row));
  const hasLinks = rows[0]?.[0]?.[0]?.[0] === "a";
  return [
    make("div", { className: "controls", hidden: entries.length <= FEW_ROWS && !hasLinks }, filter, status, more),
    make("div", { className: "scroll" }, make("table", {}, head, body, sums ? foot : [])),
  ];
}

function listing(caption, { compares, divisors, files, rest }) {
  const change = ([old, now]) => now / divisors[1] - old / divisors[0];
  const lines = files.flatMap(([, hunks]) => hunks.flat());
  // An edited line answers for all that was inlined through it.
  const weight = (mark, counts, inclusive) => change((mark && inclusive) || counts);
  const largest = lines.reduce((most, [, mark, , ...counts]) => Math.max(most, Math.abs(weight(mark, ...counts))), 0) || 1;
  const hasInclusive = lines.some((line) => line[4]);
  const figure = (counts, className, words) => make("td", { className: `figure ${className}` }, counts.some(Boolean) ? words : "");
  const result = (counts) => {
    const words = (compares ? signed : quantity)(change(counts));
    return figure(counts, direction(words), words);
  };
  const figures = (counts, inclusive = [0, 0]) => [
    ...(compares ? counts.map((count, side) => figure(counts, "side", quantity(count / divisors[side]))) : []),
    result(counts),
    ...(hasInclusive ? [result(inclusive)] : []),
  ];
  const titles = [...(compares ? ["old", "new", "change"] : ["count"]), ...(hasInclusive ? ["with inlined"] : []), "line"];
  const heads = titles.map((it, at) => make("th", { className: compares && at < 2 ? "figure side" : "figure" }, it));
  const rows = files.flatMap(([name, hunks]) => {
    const line = ([number, mark, source, counts, inclusive], startsHunk) => {
      const className = { "": "", "-": "edited removed" }[mark] ?? "edited";
      const code = make("td", { className }, strings[source]);
      code.style.background = heat(weight(mark, counts, inclusive) / largest, compares, "transparent");
      const meaning = { "+": "added", "~": "rewritten", "-": "removed" }[mark] ?? "";
      return make("tr", { className: startsHunk ? "hunk" : "" }, figures(counts, inclusive),
        make("td", { className: "figure number" }, String(number)),
        make("td", { className: "figure mark", title: meaning }, mark), code);
    };
    const heading = make("th", { colSpan: titles.length + 2 }, make("code", {}, strings[name]));
    const numbered = hunks.flatMap((hunk, later) => hunk.map((it, at) => line(it, later && !at)));
    return [make("tr", { className: "file" }, heading), ...numbered];
  });
  const sums = rest.map(([words, counts]) => make("tr", {}, figures(counts), make("td", { colSpan: 3 }, strings[words])));
  const head = make("thead", {}, make("tr", {}, heads, make("th", { colSpan: 2 })));
  const whole = make("table", {}, head, make("tbody", {}, rows), make("tfoot", {}, sums));
  return [kinds.heading(caption), make("div", { className: "scroll listing" }, whole)];
}

const kinds = {
  heading: (parts) => make("h2", {}, text(parts)),
  line: (parts) => make("p", {}, text(parts)),
  passage: (parts) => parts.flatMap(([kind, part]) => kinds[kind](part)),
  preformatted: (lines) => make("pre", { className: "scroll" }, lines.map(plain).join("\n")),
  remarks: (heading, list) =>
    list.length ? [make("h2", {}, heading), make("ul", {}, list.map((it) => make("li", {}, plain(it))))] : [],
  table,
  listing,
  flame,
  plot,
};

let chosenEvent = null;
/** Screens are kept once they are drawn, so that going back finds the same filter, order and place. */
const drawn = new Map();
let current = null;

function show() {
  const position = screens[location.hash.slice(1)] instanceof Element ? Number(location.hash.slice(1)) : 0;
  const elements = JSON.parse(screens[position].textContent);
  const events = [...new Set(elements.map((it) => it[0]).filter((it) => it !== null))];
  chosenEvent ??= events[0];
  const event = events.includes(chosenEvent) ? chosenEvent : events[0];
  const choose = (it) => {
    chosenEvent = it;
    show();
    document.querySelector("#events [aria-pressed=true]").focus();
  };
  const tab = (it) => make("button", { ariaPressed: it === event, onclick: () => choose(it) }, strings[it]);
  document.getElementById("events").replaceChildren(...events.map(tab));
  document.getElementById("back").hidden = position === 0;

  const key = `${position} ${event}`;
  if (!drawn.has(key)) {
    const shown = elements.filter((it) => it[0] === null || it[0] === event);
    drawn.set(key, { view: make("div", {}, shown.flatMap(([, kind, ...rest]) => kinds[kind](...rest))), top: 0 });
  }
  if (current) Object.assign(current, { top: scrollY, focused: document.activeElement });
  const isFirst = !current;
  current = drawn.get(key);
  main.replaceChildren(current.view);
  if (!isFirst) (main.contains(current.focused) ? current.focused : main).focus({ preventScroll: true });
  scrollTo(0, current.top);
}

document.querySelector("h1").append(...[text(title)].flat());
document.title = `${plain(title)} – pmcount`;
addEventListener("hashchange", show);
addEventListener("keydown", (press) => {
  if (press.target.type === "search" || press.ctrlKey || press.metaKey || press.altKey) return;
  if (press.key === "Escape" && location.hash) location.hash = "";
  if (press.key === "/") {
    press.preventDefault();
    main.querySelector(".controls:not([hidden]) [type=search]")?.focus();
  }
});
show();
