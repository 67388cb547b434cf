// Numbers for people.

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const count = (number) => whole.format(number);
export const brief = (number) => compact.format(number).replace("K", "k");
export const plural = (number, one, many = `${one}s`) =>
  `${count(number)} ${number === 1 ? one : many}`;

export function bytes(number) {
  const units = ["B", "kB", "MB", "GB", "TB"];
  for (; number >= 999.5 && units.length > 1; number /= 1000) units.shift();
  return `${Number(number.toPrecision(3))} ${units[0]}`;
}

export function delay(micros) {
  if (micros < 999500) return `${Number((micros / 1e3).toPrecision(3))} ms`;
  return micros < 120e6 ? `${Number((micros / 1e6).toPrecision(3))} s` : duration(micros / 1e6);
}

// A link's times and rates are 0 until they have been measured.
export const roundTrip = (link) => (link.round_trip_us ? delay(link.round_trip_us) : "–");
export const byteRate = (rate) => (rate ? `${bytes(rate)}/s` : "–");

export function duration(seconds) {
  const [size, unit] = [
    [86400, "d"],
    [3600, "h"],
    [60, "min"],
  ].find(([s]) => seconds >= 2 * s) ?? [1, "s"];
  return `${Math.floor(seconds / size)} ${unit}`;
}
