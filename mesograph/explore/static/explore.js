// Shows the page's Bokeh figure, and adds keys. All else is links, which the server has written.
"use strict";

const bokehAddress = document.currentScript.dataset.bokeh;
const NAME_HEIGHT = 14;
const MOST_NAMES = 60;

async function showFigure(place) {
  const status = place.querySelector("p");
  const script = Object.assign(document.createElement("script"), { src: bokehAddress });
  const loaded = new Promise((resolve) => script.addEventListener("load", resolve));
  document.head.append(script);
  let answer;
  do {
    answer = await fetch(place.dataset.source)
      .then((response) => response.json())
      .catch(() => ({ message: "The figure could not be fetched. Is `mesograph explore` still running?" }));
    if (answer.message) status.textContent = answer.message;
  } while (answer.again);
  if (!answer.figure) return;
  await loaded;
  await Bokeh.embed.embed_item(answer.figure, place);
  status.remove();

  const [plot, discs] = ["plot", "discs"].map((name) => Bokeh.documents[0].get_model_by_name(name));
  discs.selected.properties.indices.change.connect(() => {
    const [chosen] = discs.selected.indices;
    if (chosen !== undefined) location.assign(discs.data.address[chosen]);
  });
  addEventListener("pagehide", () => (discs.selected.indices = []));
  discs.inspect.connect(() => (place.style.cursor = discs.inspected.is_empty() ? "" : "pointer"));
  const rename = () => nameDiscs(plot, discs);
  for (const changing of [plot.x_range, plot.y_range, plot.properties.inner_width]) changing.change.connect(rename);
  rename();
  place.dataset.drawn = discs.get_length();
}

// Which names fit depends on the window and the zoom. The marked disc's comes first, and then the larger ones'.
// A name goes on its disc, or else below or above it, wherever it covers no other name and no larger disc.
function nameDiscs(plot, discs) {
  const { x, y, radius, label, marked } = discs.data;
  const pixels = plot.inner_width / (plot.x_range.end - plot.x_range.start);
  const pen = Object.assign(document.createElement("canvas").getContext("2d"), { font: "11px system-ui" });
  const [shown, drop] = [label.map(() => ""), label.map(() => 0)];
  const taken = [];
  let named = 0;
  const meet = (a, b) => Math.abs(a.x - b.x) < a.across + b.across && Math.abs(a.y - b.y) < a.up + b.up;
  for (const at of [...label.keys()].sort((a, b) => marked[b] - marked[a] || radius[b] - radius[a])) {
    const reach = radius[at] * pixels;
    const disc = { x: x[at] * pixels, y: -y[at] * pixels, across: 0.7 * reach, up: 0.7 * reach };
    const across = pen.measureText(label[at]).width / 2 + 3;
    const fromEdge = Math.min(x[at] - plot.x_range.start, plot.x_range.end - x[at]) * pixels;
    if (fromEdge < across || y[at] < plot.y_range.start || y[at] > plot.y_range.end) continue;
    const name = (offset) => ({ x: disc.x, y: disc.y + offset, across, up: NAME_HEIGHT / 2 });
    const beside = reach + NAME_HEIGHT / 2;
    const offsets = reach > NAME_HEIGHT ? [0, beside, -beside] : [beside, -beside];
    const offset = offsets.find((each) => !taken.some((other) => meet(name(each), other)));
    taken.push(disc);
    if (offset === undefined || ++named > MOST_NAMES) continue;
    taken.push(name(offset));
    [shown[at], drop[at]] = [label[at], Math.round(offset)];
  }
  if (`${[shown, drop]}` !== `${[discs.data.shown, discs.data.drop]}`) discs.data = { ...discs.data, shown, drop };
}

function moveFocus(step) {
  const row = document.activeElement.closest("li, tbody tr");
  const next = (step > 0 ? row?.nextElementSibling : row?.previousElementSibling)?.querySelector("a");
  next?.focus();
  return next;
}

const KEYS = {
  "/": () => document.querySelector("input[type=search]").select() ?? true,
  u: () => document.querySelector("a[rel=up]")?.click(),
  m: () => document.querySelector("#members tbody a")?.focus(),
  ArrowDown: () => moveFocus(1),
  ArrowUp: () => moveFocus(-1),
};

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input")) return;
  if (KEYS[event.key]?.()) event.preventDefault();
});

// A link that sorts, pages or switches the drawing keeps the focus, so that Enter can be pressed again.
addEventListener("click", (event) => (sessionStorage.focus = event.target.closest("a")?.id ?? ""));
addEventListener("load", () => document.getElementById(sessionStorage.focus)?.focus({ preventScroll: true }));

const place = document.querySelector("#figure[data-source]");
if (place) showFigure(place);
