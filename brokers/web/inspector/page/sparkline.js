// A recent history as a small line.

export const SAMPLES = 60;

const svgElement = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);

export function makeSparkline() {
  const svg = svgElement("svg");
  svg.setAttribute("class", "sparkline");
  svg.setAttribute("viewBox", `0 0 ${SAMPLES - 1} 100`);
  svg.setAttribute("preserveAspectRatio", "none");
  svg.setAttribute("aria-hidden", "true");
  svg.append(svgElement("polygon"), svgElement("polyline"));
  return svg;
}

// The newest value is at the right, and the bottom is 0.
export function drawSparkline(svg, values) {
  const top = 1.15 * Math.max(...values, 1);
  const left = SAMPLES - values.length;
  const line = values.map((value, i) => `${left + i},${(100 - (100 * value) / top).toFixed(1)}`).join(" ");
  svg.firstChild.setAttribute("points", line && `${left},100 ${line} ${SAMPLES - 1},100`);
  svg.lastChild.setAttribute("points", line);
}
