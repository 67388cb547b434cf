// Records what a real publisher sends through a real broker, to replay it with no network.
import { MirrorCore } from "../src/client/mirror-core.js";
import { Mirror } from "../src/client/mirror.js";
import { BrokerSession } from "../src/session/broker-session.js";
import { Broker, patience } from "../test/support/programs.js";

const rounds = 9;
const idle = { wake: () => undefined, remove: () => undefined };

type Commit = (lines: object[]) => Promise<void>;

export interface Replay {
  /** It has the first commit. */
  mirror: Mirror;
  /** Gives it the others. */
  play: () => void;
}

/** `script` commits lines of `mirrorbus pub`. Returns the function that starts a replay. */
export async function record(
  schema: string,
  script: (commit: Commit) => Promise<void>,
): Promise<() => Replay> {
  const calls: ((to: MirrorCore) => void)[] = [];
  class Recorder extends MirrorCore {
    override onNote(...args: Parameters<MirrorCore["onNote"]>): void {
      calls.push((to) => {
        to.onNote(...args);
      });
      super.onNote(...args);
    }
    override onPiece(...args: Parameters<MirrorCore["onPiece"]>): void {
      calls.push((to) => {
        if (args[0].request !== 0) to.replica.takeRequest(args[1], 0, () => false);
        to.onPiece(...args);
      });
      super.onPiece(...args);
    }
  }

  const cleanUps: (() => unknown)[] = [];
  const broker = await new Broker({ after: (cleanUp) => cleanUps.unshift(cleanUp) }).start();
  const connection = new BrokerSession([new URL(broker.url + "/ws")], "", 60_000);
  try {
    const commit = broker.publish("bench", schema);
    const core = connection.add((channel) => new Recorder(channel, "bench", {}, connection));
    const recorded = new Mirror(core, false, undefined);
    let firstCommitEnd: number | undefined;
    await script(async (lines) => {
      await recorded.waitVerified({ commit: commit(lines), ...patience });
      firstCommitEnd ??= calls.length;
    });
    return () => {
      const core = new MirrorCore(1, "bench", {}, idle);
      const [first, others] = [calls.slice(0, firstCommitEnd), calls.slice(firstCommitEnd)];
      for (const replay of first) replay(core);
      const play = () => {
        for (const replay of others) replay(core);
      };
      return { mirror: new Mirror(core, false, undefined), play };
    };
  } finally {
    connection.close();
    for (const cleanUp of cleanUps) await cleanUp();
  }
}

/** In microseconds a tick. */
export function timed(ticks: number, run: () => void): number {
  const start = performance.now();
  run();
  return ((performance.now() - start) * 1000) / ticks;
}

/** Takes the measurements in turn, several times, and gives the median of each. */
export function medians(...measurements: (() => number)[]): number[] {
  const times = Array.from({ length: rounds }, () => measurements.map((measure) => measure()));
  return measurements.map(
    (_, i) => times.map((round) => round[i]).sort((a, b) => a - b)[rounds >> 1],
  );
}
