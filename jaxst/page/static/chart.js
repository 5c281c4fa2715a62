// The accuracy and its interval, by the number of labels.

const WIDTH = 420, HEIGHT = 150, LEFT = 38, RIGHT = 410, TOP = 8, BOTTOM = 126;

function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  element.append(...children);
  return element;
}

// Each point is [labels, accuracy, low, high].
export function accuracyChart(points) {
  const first = points[0][0], last = points.at(-1)[0];
  const floor = Math.min(Math.floor(5 * Math.min(...points.map((p) => p[2]))) / 5, 0.8);
  const x = (labels) => LEFT + ((RIGHT - LEFT) * (labels - first)) / (last - first);
  const y = (share) => BOTTOM - ((BOTTOM - TOP) * (share - floor)) / (1 - floor);
  const along = (column) => points.map((p) => `${x(p[0])},${y(p[column])}`);
  const ticks = [floor, (floor + 1) / 2, 1].flatMap((share) => [
    svg("line", { class: "grid", x1: LEFT, x2: RIGHT, y1: y(share), y2: y(share) }),
    svg("text", { x: LEFT - 6, y: y(share) + 4, "text-anchor": "end" }, `${Math.round(100 * share)}%`),
  ]);
  return svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": "The accuracy by the number of labels" },
    ...ticks,
    svg("polygon", { class: "band", points: [...along(3), ...along(2).reverse()].join(" ") }),
    svg("polyline", { class: "line", points: along(1).join(" ") }),
    svg("circle", { class: "dot", cx: x(last), cy: y(points.at(-1)[1]), r: 3.5 }),
    svg("text", { x: LEFT, y: HEIGHT - 6 }, `${first}`),
    svg("text", { x: RIGHT, y: HEIGHT - 6, "text-anchor": "end" }, `${last.toLocaleString("en")} labels`),
  );
}
