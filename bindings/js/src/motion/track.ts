// The recent values of one entity's chosen fields.
import type { AnyEntity } from "../schema/entity-type.js";
import { sameValues, type ChosenFields, type FieldValues } from "./chosen-fields.js";
import { second, type Timeline } from "./timeline.js";

/** The time of a sample whose own is unknown, or no longer matters. */
export const longAgo = -(2 ** 52);
/** Beyond this many, the oldest go early, and are counted. */
const maxSamples = 4096;

interface TrackSample {
  /** When the entity left the sample before. For a jump, the same as `time`. */
  start: number;
  time: number;
  /** It is not the entity's first. */
  changed: boolean;
  /** It slid here, and had slid to the sample before with no pause. */
  continues: boolean;
  /** There are none once it is gone. */
  values: FieldValues | undefined;
}

export class Track {
  /** In order of time. */
  readonly #samples: TrackSample[] = [];

  get lastTime(): number {
    return this.#samples.at(-1)?.time ?? longAgo;
  }

  get gone(): boolean {
    return !this.#samples.at(-1)?.values;
  }

  /** The entity comes into being or into view, with nothing to slide from; or, with no values, goes. */
  jump(at: number, values: FieldValues | undefined): void {
    const time = Math.max(at, this.lastTime);
    this.#samples.push({ start: time, time, changed: false, continues: false, values });
  }

  /** Does nothing if the values are as they were. `timeline` has yet to end this commit. */
  change(
    fields: ChosenFields,
    timeline: Timeline,
    commit: number,
    time: number,
    values: FieldValues,
  ): void {
    const last = this.#samples.at(-1);
    if (last?.values && sameValues(values, last.values)) return;
    const known = Math.max(this.lastTime, timeline.newest);
    if (!last?.values || time <= known) {
      this.jump(time, values);
      return;
    }
    let start = timeline.onChange(commit, time, known, last.changed && last.time === known);
    if (fields.isTeleport(last.values, values, (time - start) / second)) start = time;
    const continues = start === last.time && last.start < last.time;
    this.#samples.push({ start, time, changed: true, continues, values });
  }

  /** Drops samples that no moment from `horizon` on needs. Returns how many others had to go. */
  prune(horizon: number): number {
    const samples = this.#samples;
    // Samples go a quarter at a time, so that each is moved only a few times.
    const count = samples.length >> 2;
    const needed = samples[count].time > horizon;
    if (count === 0 || (needed && samples.length < maxSamples)) return 0;
    samples.splice(0, count);
    samples[0].start = samples[0].time = longAgo;
    return needed ? count : 0;
  }

  /** The chosen fields, or nothing if the entity did not exist then. */
  read(
    fields: ChosenFields,
    timeline: Timeline,
    moment: number,
    maxExtrapolation: number,
  ): AnyEntity | undefined {
    const samples = this.#samples;
    let place = samples.length - 1;
    while (place >= 0 && samples[place].time > moment) place--;
    const [last, next] = [place >= 0 ? samples[place] : undefined, samples.at(place + 1)];
    if (!last?.values) return undefined;
    if (next?.values && moment > next.start)
      return fields.blend(
        last.values,
        next.values,
        (moment - next.start) / (next.time - next.start),
      );
    // An entity that has stopped may get no further frame, so it must come back by itself.
    const overdue = moment - last.time;
    const reach = Math.min(overdue, 2 * maxExtrapolation - overdue);
    const before = !next && last.continues ? samples[place - 1].values : undefined;
    if (!before || last.time < timeline.newest || reach <= 0)
      return fields.blend(last.values, last.values, 0);
    const span = Math.max(last.time - last.start, timeline.interval);
    return fields.blend(before, last.values, 1 + reach / span);
  }
}
