// Lets the objects that applications keep work behind a Proxy, as reactive frameworks make them.
// A proxy has none of its target's private fields, and must not come to wrap the client's insides.

const selfKey = Symbol("mirrorbus.self");

/** The handle behind a proxy. Any other value is returned as it is. @internal */
export const unproxied = <T>(value: T): T =>
  value instanceof Handle ? (value as unknown as Record<symbol, () => T>)[selfKey]() : value;

/** A subclass calls `forwardFromProxies` in a static block. */
// eslint-disable-next-line @typescript-eslint/no-extraneous-class
export abstract class Handle {
  protected constructor() {
    // It is kept in a function, since a deep proxy would wrap an object.
    Object.defineProperty(this, selfKey, { value: () => this, configurable: true });
  }
}

type Member = (this: object, ...args: unknown[]) => unknown;
type Descriptor = Partial<Record<"get" | "value", Member>>;

const forwarding = (member: Member): Member =>
  function (...args) {
    return member.apply(unproxied(this), args.map(unproxied));
  };

/** Gives each method and getter of a class the handles themselves, as `this` and as arguments. @internal */
export function forwardFromProxies({ prototype }: { prototype: Handle }, name: string): void {
  for (const key of Reflect.ownKeys(prototype)) {
    if (key === "constructor") continue;
    const { get, value } = Object.getOwnPropertyDescriptor(prototype, key) as Descriptor;
    if (get) Object.defineProperty(prototype, key, { get: forwarding(get) });
    if (value) Object.defineProperty(prototype, key, { value: forwarding(value) });
  }
  // Vue makes no proxy of an object that has this, so there a handle also keeps its identity.
  Object.defineProperty(prototype, Symbol.toStringTag, { value: name, configurable: true });
}
