// The flame graph. Callers are above what they call, and a click or Enter zooms in on a frame.

const FRAME_HEIGHT = 20;
/** Frames that are narrower than this share of the graph are drawn only after zooming in. */
const NARROWEST = 0.002;

/** A function's name with less of its path, so that a narrow frame shows the part that tells it apart. */
function shortName(name) {
  const bare = name.replace(/(?:\b[a-z_][a-z0-9_]*::)+(?=[A-Z]|<impl)/g, "").replace(/^<(.+?) as .+>::/, "$1::");
  return bare.replace(/^(?:\w+::)+(?=\w+::\w+(?:::\{.*)?$)/, "");
}

/**
 * Builds the tree from frames in depth-first order. Folding leaves out the library's frames that lead to
 * the user's, and those inside a library that only pass their cost on.
 */
function treeOf(frames, folds) {
  const stack = [];
  for (const [depth, name, isOwn, ...counts] of frames) {
    stack.length = depth;
    stack.push({ name: strings[name], isOwn, counts, children: [] });
    stack[depth - 1]?.children.push(stack[depth]);
  }
  const mark = (frame) => (frame.leadsToOwn = frame.children.map(mark).includes(true) || Boolean(frame.isOwn));
  const passesOn = ({ counts, children }) => children.length === 1 && String(children[0].counts) === String(counts);
  const copy = (frame, into) => {
    for (const child of frame.children) {
      const isInside = into.parent && !into.isOwn;
      if (folds && !child.isOwn && (child.leadsToOwn || (isInside && passesOn(child)))) {
        copy(child, into);
        continue;
      }
      let twin = into.children.find((it) => it.name === child.name);
      if (!twin) into.children.push((twin = { ...child, counts: [0, 0], children: [], parent: into }));
      twin.counts = twin.counts.map((count, side) => count + child.counts[side]);
      copy(child, twin);
    }
    return into;
  };
  mark(stack[0]);
  return copy(stack[0], { ...stack[0], children: [] });
}

function flame({ compares, frames }) {
  const hasOwn = frames.some((it) => it[2]);
  const option = (words, checked, isOffered) => {
    const box = make("input", { type: "checkbox", checked, onchange: rebuild });
    return Object.assign(box, { label: make("label", { hidden: !isOffered }, box, ` ${words}`) });
  };
  const folds = option("Fold library frames", hasOwn, hasOwn);
  const showsOld = option("Widths of the old counts", false, compares);
  const graph = make("div", { className: "flame", role: "group", ariaLabel: "Flame graph; the arrow keys move" });
  const details = make("p", { className: "frame" });
  const change = ({ counts: [old, now] }) => now - old;
  const width = (frame) => frame.counts[showsOld.checked ? 0 : 1];
  let root;

  function describe(frame) {
    const [old, now] = frame.counts;
    const share = root.counts[1] ? `, ${((100 * now) / root.counts[1]).toFixed(1)}% of all` : "";
    const figures = compares ? `${quantity(old)} → ${quantity(now)} (${signed(now - old)})` : quantity(now);
    return `${frame.name}: ${figures}${share}`;
  }

  function draw(top) {
    const placed = [];
    const place = (frame, depth, left, share) => {
      placed.push({ frame, depth, left, share });
      for (const child of [...frame.children].sort((a, b) => width(b) - width(a))) {
        const its = width(child) / width(top);
        if (its >= NARROWEST) place(child, depth + 1, left, its);
        left += its;
      }
    };
    for (let caller = top.parent; caller; caller = caller.parent) placed.unshift({ frame: caller, left: 0, share: 1 });
    placed.forEach((it, depth) => (it.depth = depth));
    place(top, placed.length, 0, 1);
    const largest = placed.reduce((most, it) => Math.max(most, Math.abs(change(it.frame))), 1);
    const buttons = new Map();
    for (const { frame, depth, left, share } of placed) {
      const words = describe(frame);
      const properties = { className: frame.isOwn ? "own" : "", tabIndex: frame === top ? 0 : -1, title: words, ariaLabel: words };
      const button = make("button", properties, share > 0.02 ? (hasOwn ? shortName(frame.name) : frame.name) : "");
      const base = frame.isOwn || !hasOwn ? "var(--own)" : "var(--library)";
      const background = heat(change(frame) / largest, compares, base);
      Object.assign(button.style, { top: `${depth * FRAME_HEIGHT}px`, left: `${100 * left}%`, width: `${100 * share}%`, background });
      button.onfocus = button.onpointerenter = () => (details.textContent = words);
      button.onclick = () => draw(frame).focus({ preventScroll: true });
      button.onkeydown = (press) => {
        const row = placed.filter((it) => it.depth === depth).map((it) => it.frame);
        const next = buttons.get({
          ArrowUp: frame.parent,
          ArrowDown: placed.find((it) => it.frame.parent === frame)?.frame,
          ArrowLeft: row[row.indexOf(frame) - 1],
          ArrowRight: row[row.indexOf(frame) + 1],
        }[press.key]);
        if (!next) return;
        press.preventDefault();
        [button.tabIndex, next.tabIndex] = [-1, 0];
        next.focus();
      };
      buttons.set(frame, button);
    }
    graph.replaceChildren(...buttons.values());
    graph.style.height = `${placed.reduce((most, it) => Math.max(most, it.depth + 1), 0) * FRAME_HEIGHT}px`;
    details.textContent = describe(top);
    return buttons.get(top);
  }

  function rebuild() {
    draw((root = treeOf(frames, folds.checked)));
  }

  rebuild();
  const legend = `${compares ? "Red rose and blue fell. " : ""}${hasOwn ? "Your functions are bold. " : ""}Click to zoom.`;
  return [make("div", { className: "controls" }, make("span", {}, legend), folds.label, showsOld.label), graph, details];
}
