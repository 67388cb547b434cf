/** Which fields to read in the past, and how. Each is a scalar or a struct, or a vector of either. */
export interface MotionOptions<T> {
  /** Numbers that move in straight lines, and are together held to `maxSpeed`. */
  position?: readonly (keyof T & string)[];
  /** Other numbers that move in straight lines. */
  linear?: readonly (keyof T & string)[];
  /** Numbers that wrap at `fullTurn`, by default 2π. */
  angles?: readonly (keyof T & string)[];
  /** Quaternions. */
  rotations?: readonly (keyof T & string)[];
  /** These keep each value until the moment of the next. */
  stepped?: readonly (keyof T & string)[];
  /** An entity jumps, and does not slide, when this field changes. */
  teleports?: keyof T & string;
  /** It also jumps when its position would move by more than this in a second. */
  maxSpeed?: number;
  fullTurn?: number;
  /**
   * While a frame is late, a moving entity goes on for this many milliseconds, and then returns to
   * its last known place. By default 50, and at most 1,000.
   */
  maxExtrapolation?: number;
}
