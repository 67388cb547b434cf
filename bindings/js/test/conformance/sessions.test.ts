// The vectors of tests/conformance/sessions: one client's whole exchange with a broker.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Bus, cellOf, JsonText } from "mirrorbus";
import type { MapOptions, MapValue, Mirror, Mutator, SharedMap, Tier } from "mirrorbus";
import { InputsT, NoteBody, RequestKind, SubscribeT, ViewT } from "../../src/generated/wire.js";
import type { EnvelopeT, NoteT } from "../../src/generated/wire.js";
import { Account, Transfer } from "../generated/accounts_mirrorbus.js";
import { ScriptedBroker } from "../support/scripted-broker.js";
import { vectorsIn } from "../support/vectors.js";

type TaggedValue = Record<string, string | number | boolean> | null;

interface SubscribeStep {
  opener: string;
  token?: string;
  view?: number[];
  tiers?: Tier[];
  maps?: Record<string, MapOptions>;
}

type CallStep =
  | { in: "subscribe" | "baseline" }
  | { in: "view"; cells?: number[] }
  | { in: "tiers"; tiers: Tier[] }
  | { in: "transfer"; payer: string; payee: string; amount: number }
  | { in: "cancel"; write: number }
  | {
      in: "get" | "set" | "increment" | "swap" | "clear";
      map: string;
      key: string;
      value?: TaggedValue;
      expected?: TaggedValue;
    };

type SessionStep = { out: object } & (
  CallStep | { in: "message"; envelope: string; piece?: string } | { in: "wait"; ms: number }
);

function untagged(tagged: TaggedValue | undefined): MapValue | undefined {
  if (!tagged) return undefined;
  const [[kind, value]] = Object.entries(tagged);
  if (kind === "integer") return BigInt(value);
  if (kind === "json") return new JsonText(String(value));
  return kind === "bytes" ? Buffer.from(String(value)) : value;
}

function tagged(value: MapValue | undefined): TaggedValue {
  if (value === undefined) return null;
  if (typeof value === "boolean") return { bool: value };
  if (typeof value === "number") return { double: value === Infinity ? "Infinity" : value };
  if (typeof value === "bigint") return { integer: String(value) };
  if (typeof value === "string") return { string: value };
  return value instanceof JsonText
    ? { json: value.text }
    : { bytes: Buffer.from(value).toString() };
}

const transfer: Mutator<Transfer> = (tx, { payer, payee, amount }) => {
  const [from, to] = [payer ?? "", payee ?? ""];
  tx.put(Account, { name: to, balance: (tx.get(Account, to)?.balance ?? 0) + amount });
  const left = (tx.get(Account, from)?.balance ?? 0) - amount;
  if (left < 0) throw new Error("the payer has too little");
  if (left === 0) tx.remove(Account, from);
  else tx.edit(Account, from, { balance: left });
};

class ScriptedClient {
  readonly #mirror: Mirror;
  readonly #maps = new Map<string, SharedMap>();
  readonly #events: { key: string; [more: string]: unknown }[] = [];
  readonly #outcomes: object[] = [];
  readonly #emitted: string[] = [];

  constructor(bus: Bus, { token, view, tiers, maps }: SubscribeStep) {
    const mirror = (this.#mirror = bus.subscribe("vectors", {
      token,
      view,
      tiers,
      join: Boolean(token),
      maps: Boolean(maps),
      types: maps ? [] : [Account],
    }));
    mirror.onSettled(({ number }, outcome) => {
      const code = outcome.fate === "rejected" ? outcome.reason.code : "Ok";
      this.#outcomes.push({
        write: number,
        code: code.replace(/\B[A-Z]/g, "_$&").toUpperCase(),
        result: outcome.fate === "confirmed" ? tagged(outcome.result) : null,
      });
    });
    if (!maps) {
      mirror.addMutator("transfer", Transfer, transfer);
      mirror.onEvent(Account, ({ name, padding }, { commit }) => {
        this.#emitted.push(`${name} of commit ${commit}, with ${padding?.length ?? 0} bytes`);
      });
      mirror.onEventsMissed((count) => this.#emitted.push(`${count} missed`));
      mirror.collection(Account).onChange(({ entity, kind, leftView }) => {
        this.#events.push({ key: entity.name, kind: leftView ? "left view" : kind });
      });
      return;
    }
    for (const [name, options] of Object.entries(maps))
      this.#maps.set(name, mirror.map(name, options));
    mirror.onAnyMapChange(({ map, key, kind, before, after, client }) => {
      const by = client === undefined ? "nobody" : client === mirror.clientId ? "self" : "other";
      this.#events.push({
        key: `${map}/${key}`,
        kind,
        before: tagged(before),
        after: tagged(after),
        by,
      });
    });
  }

  call(step: CallStep): void {
    const mirror = this.#mirror;
    if (step.in === "baseline") mirror.requestBaseline();
    if (step.in === "cancel") mirror.cancel(step.write);
    if (step.in === "view" && step.cells) mirror.setView(step.cells);
    else if (step.in === "view") mirror.viewAll();
    if (step.in === "tiers") mirror.setTiers(step.tiers);
    if (step.in === "transfer") {
      const { payer, payee, amount } = step;
      void mirror.mutate("transfer", Transfer, { payer, payee, amount });
    }
    if (!("map" in step)) return;
    const map = this.#maps.get(step.map);
    assert.ok(map);
    const value = untagged(step.value);
    if (step.in === "get") map.get(step.key);
    if (step.in === "set")
      void (value === undefined ? map.delete(step.key) : map.set(step.key, value));
    if (step.in === "increment") void map.increment(step.key, value as bigint | number);
    if (step.in === "swap") void map.compareAndSet(step.key, untagged(step.expected), value);
    if (step.in === "clear") void map.clear();
  }

  observe(): object {
    const mirror = this.#mirror;
    const shown: Record<string, unknown> = {};
    for (const account of this.#maps.size === 0 ? mirror.collection(Account) : [])
      shown[account.name] = { balance: account.balance, cell: Number(cellOf(account)) };
    for (const [name, map] of this.#maps) {
      shown[name] = map.size;
      for (const [key, value] of map) shown[`${name}/${key}`] = tagged(value);
    }
    const cells = [0, 1, 2, 3, 4, 5, 6, 7].filter((cell) => mirror.hasCell(cell));
    const tiers = mirror.tiers.map(({ commit }, tier) => ({
      commit: String(commit.number),
      cells: cells.filter((cell) => mirror.tierOf(cell) === tier),
    }));
    return {
      ...(tiers.length > 1 && { tiers }),
      state: mirror.state,
      commit: String(mirror.lastCommit.number),
      cells,
      pending: mirror.pendingMutations,
      shown,
      events: this.#events.splice(0).sort((a, b) => Number(a.key > b.key) - Number(a.key < b.key)),
      outcomes: this.#outcomes.splice(0),
      ...(this.#emitted.length > 0 && { emitted: this.#emitted.splice(0) }),
    };
  }
}

function describeNote({ body, bodyType }: NoteT): string {
  if (body instanceof ViewT) return `View ${body.cells.join()}`;
  if (body instanceof SubscribeT && body.view) return `Subscribe ${body.view.cells.join()}`;
  if (!(body instanceof InputsT)) return NoteBody[bodyType];
  return `Inputs first ${body.first} acked ${body.acked} entries ${Buffer.from(body.entries).toString("hex")}`;
}

function describeSent({ notes, acks, requests }: EnvelopeT): string[] {
  return [
    ...notes.map(describeNote),
    ...acks.map(({ commit, digest }) => `Ack ${commit} digest ${digest}`),
    ...requests.map(({ kind, base, ranges, held }) =>
      [
        `Request ${RequestKind[kind]} base ${base}`,
        ...ranges.map(({ collection, first, end }) => `range ${collection}:${first}-${end}`),
        ...held.map(({ bytes }) => `held ${bytes}`),
      ].join(" "),
    ),
  ];
}

for (const [file, steps] of vectorsIn("sessions")) {
  await test(`a client passes ${file}`, async (t) => {
    // Time passes only where a step says so.
    let now = 1000;
    t.mock.method(performance, "now", () => now);
    const broker = new ScriptedBroker();
    const bus = Bus.viaBroker(await broker.start(t), { timeout: 600_000 });
    t.after(() => bus.close({ linger: 0 }));

    // The opener is the one random number that `subscribe` draws when it is given a token.
    const subscribe = steps[0] as SubscribeStep;
    const random = t.mock.method(crypto, "getRandomValues", (bytes: Uint8Array) => {
      new DataView(bytes.buffer).setBigUint64(0, BigInt(subscribe.opener));
      return bytes;
    });
    const client = new ScriptedClient(bus, subscribe);
    random.mock.restore();

    for (const [i, step] of (steps as SessionStep[]).entries()) {
      if (step.in === "message")
        broker.deliver(
          Buffer.from(step.envelope, "base64"),
          Buffer.from(step.piece ?? "", "base64"),
        );
      else if (step.in === "wait") now += step.ms;
      else client.call(step);
      const sent = (await broker.takeReceived()).flatMap(describeSent).sort();
      assert.deepEqual({ line: i + 1, ...client.observe(), sent }, { line: i + 1, ...step.out });
    }
  });
}
