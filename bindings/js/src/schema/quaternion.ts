// A rotation stored as its three smallest components. docs/reference/encoding.md has the rules, and
// every operation here is in the order given there, so that the codes are those of C++.
import { Kind, type Composite, type Quantiser } from "./type.js";

export interface Component {
  /** In the struct's plain form. */
  offset: number;
  isDouble: boolean;
}

/** The floats of a struct that holds nothing else, in order. */
export function componentsOf(struct: Composite, start = 0): Component[] {
  return struct.fields.flatMap(({ kind, composite, offset, size, arrayLength }) =>
    Array.from({ length: arrayLength || 1 }, (_, i) => start + offset + i * size).flatMap((at) =>
      composite ? componentsOf(composite, at) : [{ offset: at, isDouble: kind === Kind.Double }],
    ),
  );
}

/** In steps. */
const leadOverEarlierComponents = 0.125;

const sumOfSquares = ([a, b, c]: number[]) => a * a + b * b + c * c;

/** `value` has four finite numbers, and `out` has zeros from `at` on. */
export function packQuaternion(
  { scale, lowest, size }: Quantiser,
  value: number[],
  out: DataView,
  at: number,
): void {
  let omitted = 0;
  for (let i = 1; i < 4; i++) if (Math.abs(value[i]) > Math.abs(value[omitted])) omitted = i;
  if (value[omitted] === 0) return;
  const ratios = value.filter((_, i) => i !== omitted).map((kept) => kept / value[omitted]);
  const factor = scale / Math.sqrt(sumOfSquares(ratios) + 1);
  const steps = ratios.map((ratio) => Math.floor(ratio * factor + 0.5));
  // The omitted component stays the largest, so that a value that is read packs to the same bytes.
  for (let i = 0; i < 3; i++) {
    for (;;) {
      const least = Math.abs(steps[i]) + (i < omitted ? leadOverEarlierComponents : 0);
      if (least * least <= scale * scale - sumOfSquares(steps)) break;
      steps[i] -= Math.sign(steps[i]);
    }
  }
  out.setUint8(at++, omitted);
  for (const step of steps)
    for (let i = 0; i < size; i++) out.setUint8(at++, (step - lowest) >>> (8 * i));
}

export function unpackQuaternion(
  { scale, lowest, size }: Quantiser,
  bytes: Uint8Array,
  at: number,
): number[] {
  const omitted = bytes[at++] % 4;
  const steps = [lowest, lowest, lowest];
  for (let i = 0; i < 3; i++) for (let j = 0; j < size; j++) steps[i] += bytes[at++] << (8 * j);
  const square = scale * scale - sumOfSquares(steps);
  // No rotation has such codes. Those of zero bytes are among them.
  if (square < 0) return [0, 0, 0, 0];
  steps.splice(omitted, 0, Math.sqrt(square));
  return steps.map((step) => step / scale);
}
