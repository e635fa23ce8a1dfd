// Draws figures across commits. Positions are percentages, so the plot fits any width and its text keeps its size.

/** About how many figures label the vertical axis, and the most commits that label the other. */
const [PLOT_TICKS, PLOT_LABELS] = [4, 10];
/** With more points than this, only those that are over the limit get a dot. */
const DOTTED_POINTS = 60;

function shape(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children.flat()) element.append(child);
  return element;
}

/** Round figures that enclose the values. The axis spans at least 2%, so that a trifle looks like one. */
function ticksAround(values, leastSpan) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const rough = Math.max(high - low, leastSpan) / PLOT_TICKS;
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find((it) => unit * it >= rough);
  const first = Math.floor(low / step);
  const count = Math.max(Math.ceil(high / step) - first, Math.ceil(leastSpan / step));
  return Array.from({ length: count + 1 }, (_, at) => Number(((first + at) * step).toPrecision(12)) || 0);
}

function plot({ points, curves, relative }) {
  // A curve that starts at 0 has no change in percent.
  const start = (curve) => curve.figures.find((it) => it !== null);
  curves = curves.filter((it) => (relative ? start(it) : start(it) !== undefined));
  if (!curves.length) return [];
  const value = (curve, at) => (relative ? 100 * (curve.figures[at] / start(curve) - 1) : curve.figures[at]);
  const counted = (curve) => points.map((_, at) => at).filter((at) => curve.figures[at] !== null);
  const values = curves.flatMap((curve) => counted(curve).map((at) => value(curve, at)));
  const ticks = ticksAround(values, relative ? 2 : Math.max(...values) / 50 || 1);
  const x = (at) => `${(100 * (at + 0.5)) / points.length}%`;
  const y = (figure) => `${(100 * (ticks.at(-1) - figure)) / (ticks.at(-1) - ticks[0])}%`;

  const tickLabels = ticks.map((it) => (relative ? `${signed(it)}%` : quantity(it)));
  const grid = ticks.flatMap((it, at) => [
    shape("line", { class: "grid", x1: 0, x2: "100%", y1: y(it), y2: y(it) }),
    shape("text", { x: -6, y: y(it), dy: ".35em", "text-anchor": "end" }, tickLabels[at]),
  ]);
  const marked = new Set(curves.flatMap((it) => it.marked));
  const stride = Math.ceil(points.length / PLOT_LABELS);
  const labelled = [];
  for (const at of [...marked, ...points.keys()]) {
    if (labelled.every((it) => Math.abs(it - at) >= stride)) labelled.push(at);
  }
  const labels = labelled.map((at) => {
    const place = { class: marked.has(at) ? "over" : "", x: x(at), y: "100%", dy: "1.5em", "text-anchor": "middle" };
    return shape("text", place, strings[points[at][0]].slice(-13));
  });
  const lines = curves.map((curve, colour) => {
    const own = counted(curve);
    const segments = own.slice(1).map((to, before) => {
      const from = own[before];
      const ends = { x1: x(from), y1: y(value(curve, from)), x2: x(to), y2: y(value(curve, to)) };
      return shape("line", { class: to - from > 1 ? "gap" : "", ...ends });
    });
    const dots = own.flatMap((at) => {
      const [isOver, centre] = [curve.marked.includes(at), { cx: x(at), cy: y(value(curve, at)) }];
      const ring = isOver ? [shape("circle", { class: "over", r: 7, ...centre })] : [];
      return isOver || own.length <= DOTTED_POINTS ? [...ring, shape("circle", { r: 3, ...centre })] : [];
    });
    return shape("g", { class: `curve${colour}` }, segments, dots);
  });

  const cursor = shape("line", { class: "cursor", y1: 0, y2: "100%" });
  const [caption, legend] = [make("p", { role: "status" }), make("p", { className: "legend" })];
  const readings = curves.map(() => make("span"));
  const entry = (curve, at) => make("span", { className: `curve${at}` }, relative ? text(curve.name) : [], " ", readings[at]);
  legend.append(...curves.map(entry));
  let chosen;
  const choose = (at) => {
    chosen = Math.max(0, Math.min(points.length - 1, at));
    for (const end of ["x1", "x2"]) cursor.setAttribute(end, x(chosen));
    caption.replaceChildren(make("code", {}, strings[points[chosen][0]]), " ", strings[points[chosen][1]]);
    curves.forEach(({ figures, marked }, at) => {
      const remark = marked.includes(chosen) ? ", over the limit" : "";
      readings[at].textContent = figures[chosen] === null ? "no figure" : quantity(figures[chosen]) + remark;
    });
  };
  choose(marked.size ? Math.min(...marked) : points.length - 1);

  const description = relative ? "The change in the benchmarks that moved most" : "The count at each commit";
  const attributes = { role: "img", tabindex: 0, "aria-label": `${description}; the arrow keys move` };
  const graph = shape("svg", attributes, grid, cursor, labels, lines.reverse());
  graph.onpointermove = graph.onpointerdown = ({ clientX }) => {
    const { left, width } = graph.getBoundingClientRect();
    choose(Math.floor((points.length * (clientX - left)) / width));
  };
  graph.onkeydown = (press) => {
    const step = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity }[press.key];
    if (!step) return;
    press.preventDefault();
    choose(chosen + step);
  };
  const frame = make("div", { className: "axes" }, graph);
  frame.style.paddingLeft = `calc(${Math.max(...tickLabels.map((it) => it.length))}ch + 8px)`;
  return make("div", { className: "plot" }, frame, caption, legend);
}
