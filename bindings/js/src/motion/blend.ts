// What lies a fraction of the way from one value to another. A fraction above 1 extrapolates.

export function blendLinear(from: number, to: number, fraction: number): number {
  if (!Number.isFinite(to - from)) return fraction < 1 ? from : to;
  return from + (to - from) * fraction;
}

/**
 * An angle that crosses the end of its range wraps. That range starts at 0, or is centred on 0 if
 * either angle is negative. With `whole`, the result is a whole number.
 */
export function blendAngle(
  from: number,
  to: number,
  fraction: number,
  fullTurn: number,
  whole: boolean,
): number {
  if (!Number.isFinite(to - from)) return fraction < 1 ? from : to;
  const turns = Math.floor((to - from) / fullTurn + 0.5);
  let angle = from + (to - from - turns * fullTurn) * fraction;
  if (whole) angle = Math.floor(angle + 0.5);
  if (turns === 0 && fraction <= 1) return angle;
  const least = from < 0 || to < 0 ? -fullTurn / 2 : 0;
  return angle - fullTurn * Math.floor((angle - least) / fullTurn);
}

const dot = (a: number[], b: number[]) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3];

/** Turns at a steady rate along the shorter arc. Four zeros are no rotation, and are stepped. */
export function blendRotation(from: number[], to: number[], fraction: number): number[] {
  const [fromLength, toLength] = [Math.sqrt(dot(from, from)), Math.sqrt(dot(to, to))];
  const cosine = dot(from, to) / (fromLength * toLength);
  if (!Number.isFinite(cosine)) return fraction < 1 ? from : to;
  let [fromWeight, toWeight] = [1 - fraction, fraction];
  // Any nearer, and the sines are too small to divide by.
  if (Math.abs(cosine) < 1 - 1e-9) {
    const arc = Math.acos(Math.abs(cosine));
    fromWeight = Math.sin(fromWeight * arc) / Math.sin(arc);
    toWeight = Math.sin(toWeight * arc) / Math.sin(arc);
  }
  if (cosine < 0) toWeight = -toWeight;
  return from.map((part, i) => (part * fromWeight) / fromLength + (to[i] * toWeight) / toLength);
}
