// `performance.now()` may stand still while the device sleeps, and a state grows old all the same.

/** A smaller step of the wall clock is taken for a correction. */
const leastSleep = 1000;

let wallLead: number | undefined;
let total = 0;

/**
 * The milliseconds that `performance.now()` has missed so far. A large step forwards of the wall
 * clock counts too, and makes a state look older only until the next heartbeat.
 */
export function timeAsleep(): number {
  const lead = Date.now() - performance.now();
  if (wallLead !== undefined && lead - wallLead >= leastSleep) total += lead - wallLead;
  wallLead = lead;
  return total;
}
