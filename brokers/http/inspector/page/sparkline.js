// A recent history as a small line.

const svgElement = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);

export function makeSparkline() {
  const svg = svgElement("svg");
  svg.setAttribute("class", "sparkline");
  svg.setAttribute("viewBox", "0 0 100 100");
  svg.setAttribute("preserveAspectRatio", "none");
  svg.setAttribute("aria-hidden", "true");
  svg.append(svgElement("polygon"), svgElement("polyline"));
  return svg;
}

// The values fill the width, with the newest at the right. The bottom is 0.
export function drawSparkline(svg, values) {
  const top = 1.15 * Math.max(...values, 1);
  const step = 100 / Math.max(values.length - 1, 1);
  const line = values
    .map((value, i) => `${(i * step).toFixed(1)},${(100 - (100 * value) / top).toFixed(1)}`)
    .join(" ");
  svg.firstChild.setAttribute("points", values.length < 2 ? "" : `0,100 ${line} 100,100`);
  svg.lastChild.setAttribute("points", line);
}
