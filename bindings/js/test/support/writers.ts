// What the tests of writes share: an authority, a link to it, and short forms of outcomes.
import { execFileSync } from "node:child_process";
import { mkdtempSync } from "node:fs";
import { join } from "node:path";
import type { Mirror, Outcome, SubscribeOptions } from "mirrorbus";
import { connect } from "./clients.js";
import { Move, Shape, Visitor } from "../generated/whiteboard_mirrorbus.js";
import { bin, Broker, eventually, patience, Program, scratchFolder } from "./programs.js";
import type { Scope } from "./programs.js";
import { LinkProxy } from "./proxy.js";

export const secret = "s";

export const codeOf = (outcome: Outcome) =>
  outcome.fate === "rejected" ? outcome.reason.code : outcome.fate;

const stores = scratchFolder({ after: (cleanUp) => process.once("exit", cleanUp) });

/** A folder that outlasts its test, since a store is still written to as it closes. */
export const newStore = () => mkdtempSync(join(stores, "store-"));

/** The path of a new secret key, which a broker with users needs. */
export function makeKey(scope: Scope): string {
  const name = join(scratchFolder(scope), "broker");
  execFileSync(join(bin, "mirrorbus"), ["keygen", name], { stdio: "pipe" });
  return `${name}.key`;
}

/** The topic is "room", whose maps the broker hosts and stores. `open` goes through the proxy. */
export async function startRoom(scope: Scope) {
  const broker = await new Broker(scope, ["--data", newStore()]).start();
  const proxy = await new LinkProxy().start(scope, broker.url);
  const open = (options?: SubscribeOptions) =>
    connect(scope, proxy.url).subscribe("room", { maps: true, ...options });
  /** The map "m" as the broker has it now. */
  const truth = async () => {
    const bus = connect(scope, broker.url);
    const mirror = bus.subscribe("room", { maps: true });
    await mirror.waitVerified(patience);
    const entries = Object.fromEntries(mirror.map("m"));
    await bus.close();
    return entries;
  };
  return { broker, proxy, open, truth };
}

/** The whiteboard's authority, which is a process that a test can freeze or replace. */
export async function startBoard(scope: Scope) {
  const broker = await new Broker(scope).start();
  const proxy = await new LinkProxy().start(scope, broker.url);
  const startAuthority = (accepted = secret) => {
    const program = new Program(scope, join(bin, "mirrorbus-whiteboard"), [broker.endpoint], {
      WHITEBOARD_SECRET: accepted,
    });
    scope.after(() => program.stop());
    return program;
  };
  const open = (options?: SubscribeOptions) => {
    const mirror = connect(scope, proxy.url).subscribe("whiteboard", {
      types: [Shape, Visitor],
      join: true,
      credential: secret,
      ...options,
    });
    mirror.addMutator("add", Shape, (tx, shape) => {
      tx.put(Shape, shape);
    });
    mirror.addMutator("move", Move, (tx, { id, x, y }) => tx.edit(Shape, id, { x, y }));
    return mirror;
  };
  return { broker, proxy, startAuthority, open };
}

export const shapesOf = (mirror: Mirror) =>
  Array.from(mirror.collection(Shape), ({ id }) => id).sort();

export async function cut(proxy: LinkProxy, mirror: Mirror): Promise<void> {
  proxy.cut();
  await eventually("the mirror to go stale", () => mirror.state === "stale");
}

export const allSent = (mirror: Mirror) =>
  eventually("every write to be sent", () => mirror.pendingWrites.every(({ sent }) => sent));
