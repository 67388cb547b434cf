// The commits of one tier of a view: how often and how late they come, and so which moment to show.
// Times are whole microseconds, on the publisher's clock.

export const second = 1_000_000;

const firstInterval = second / 20;
/** A longer time between frames is a pause or an outage, and nothing is taken to move through it. */
const longestGap = 2 * second;
/** The interval is the median of this many gaps. */
const gapsKept = 15;
/** The delay covers this many frames, none older than `frameMemory`, but for the latest 1 in 32. */
const framesKept = 64;
const framesPerOutlier = 32;
const frameMemory = 10 * second;
/** A later frame has waited out an outage, and says nothing of the link. */
const mostLateness = 5 * second;
/** The most delay, beyond the median lateness. */
const mostBuffer = 2 * second;
// An error in the moment shrinks with these time constants. Running out of frames is the worse
// fault, so the moment slows down sooner than it speeds up. A larger error than the last is jumped.
const timeToSlowDown = second / 2;
const timeToCatchUp = 2 * second;
const mostError = 3 * second;

const atRank = (values: readonly number[], rank: number) => Float64Array.from(values).sort()[rank];

interface LateFrame {
  time: number;
  /** From its commit to its arrival. */
  lateness: number;
  /** Since the frame before, or 0 if no entity moved through both. */
  gap: number;
}

export class Timeline {
  /** The usual time between frames. */
  interval = firstInterval;
  /** How far in the past it aims to be. */
  delay: number;
  moment: number | undefined;
  /** When its last commit arrived. */
  #arrived = 0;
  readonly #gaps: number[] = [];
  readonly #frames: LateFrame[] = [];
  // Of the commit that is being taken.
  #changed = false;
  #moving = false;

  /** `age` is that of the first state. It stands for the frames' lateness until that is measured. */
  constructor(
    private commit: number,
    /** The time of its last commit. */
    public newest: number,
    age: number,
  ) {
    this.delay = Math.min(Math.max(age, 0), longestGap) + 2 * firstInterval;
  }

  /** For a tier that starts at this time, beside this one. */
  sibling(time: number): Timeline {
    const { interval, delay, moment } = this;
    return Object.assign(new Timeline(this.commit, time, 0), { interval, delay, moment });
  }

  /**
   * Notes that an entity has changed in the commit that is being taken, and returns when it began
   * to. It was last known to be unchanged at `known`, and `moving` if it changed then too.
   */
  onChange(commit: number, time: number, known: number, moving: boolean): number {
    this.#changed = true;
    this.#moving ||= moving;
    const gap = time - known;
    // A long gap hides movement only if commits were merged in it, and the entity was on its way.
    const merged = moving && commit > this.commit + 1 && gap <= longestGap;
    return 2 * gap <= 3 * this.interval || merged ? known : time - this.interval;
  }

  /** Ends a commit, which has brought the tier up to `time`, or left it alone if that is not new. */
  onCommit(commit: number, time: number, now: number | undefined): void {
    const [changed, moving] = [this.#changed, this.#moving];
    this.#changed = this.#moving = false;
    if (time <= this.newest) return;
    // Where nothing moves, a view gets few frames, so those gaps are not its rate.
    const gap = moving && time - this.newest <= longestGap ? time - this.newest : 0;
    // Frames that come in a bunch were held up with its first, so one stall counts only once.
    const bunched = now !== undefined && 2 * (now - this.#arrived) < time - this.newest;
    this.#arrived = now ?? this.#arrived;
    this.newest = time;
    this.commit = commit;
    if (gap !== 0) {
      if (this.#gaps.push(gap) > gapsKept) this.#gaps.shift();
      this.interval = atRank(this.#gaps, (this.#gaps.length - 1) >> 1);
    }
    if (!changed || now === undefined || bunched || Math.abs(now - time) > mostLateness) return;
    const frames = this.#frames;
    frames.push({ time, lateness: now - time, gap });
    while (frames.length > framesKept || frames[0].time < time - frameMemory) frames.shift();
    this.#chooseDelay();
  }

  /** Moves the moment on by `elapsed`, and by a little more or less until it has the right delay. */
  advance(elapsed: number, now: number): void {
    const target = now - this.delay;
    const error = this.moment === undefined ? 0 : target - this.moment - elapsed;
    if (this.moment === undefined || Math.abs(error) > mostError) {
      this.moment = target;
      return;
    }
    const [constant, most] =
      error > 0 ? [timeToCatchUp, elapsed / 4] : [timeToSlowDown, elapsed / 2];
    const correction = Math.min((Math.abs(error) * Math.min(elapsed, constant)) / constant, most);
    this.moment += elapsed + Math.sign(error) * Math.floor(correction);
  }

  /** A frame is in time if it arrives before the moment passes the frame before it. */
  #chooseDelay(): void {
    const { interval } = this;
    const latenesses = this.#frames.map(({ lateness }) => lateness);
    const needs = this.#frames.map(
      ({ lateness, gap }) => lateness + (gap !== 0 ? Math.min(gap, 4 * interval) : interval),
    );
    const last = needs.length - 1;
    this.delay = Math.min(
      atRank(needs, last - Math.floor(last / framesPerOutlier)) + Math.floor(interval / 4),
      atRank(latenesses, last >> 1) + mostBuffer,
    );
  }
}
