// Makes the plain objects that applications see, from rows.
import { fromUtf8 } from "../base/bytes.js";
import { decodeFixed } from "../schema/decode.js";
import { handleBytes, Kind, type Field, type Type } from "../schema/type.js";
import { identityKey } from "./entity-identity.js";
import type { RowMemory } from "./row-memory.js";

const identityProperty = { value: 0n, configurable: true };

/** How one field is read. */
interface FieldStep {
  name: string;
  field: Field;
  /** In the row. */
  offset: number;
  /** A scalar's or a string's kind, `Struct` for any other fixed form, and otherwise `Table`. */
  form: Kind;
}

function stepOf(field: Field, own: Field | undefined): FieldStep {
  let form = Kind.Table;
  if (own?.storage === "string") form = Kind.String;
  else if (own?.storage === "fixed" && own.absenceOffset === 0)
    form = own.optional || own.quantiser ? Kind.Struct : own.kind;
  return { name: field.name, field, offset: own?.offset ?? 0, form };
}

type Members = Record<string, unknown>;

/**
 * Its objects are as plain as `{}`, but have room inside for more members: V8 sizes them by the
 * constructor's assignments, even ones that never run. A spread copy of a blank entity would have
 * the room too, but V8 gives each such copy a shape of its own when the identity is added.
 */
function plainConstructor(): new () => Members {
  // With a name, it would show in a debugger as the entities' class.
  return Object.assign(
    function (this: Members, never?: boolean) {
      if (never) this.a = this.b = this.c = this.d = this.e = this.f = this.g = this.h = null;
    },
    { prototype: Object.prototype },
  ) as unknown as new () => Members;
}

export class EntityBuilder {
  static readonly #known = new WeakMap<Type, EntityBuilder>();

  readonly #steps: FieldStep[];
  readonly #Entity = plainConstructor();
  /** While this lives, the engine keeps one shape for all entities, however many fields they have. */
  readonly sample: object;

  private constructor(
    stored: Type,
    readonly type: Type,
  ) {
    this.#steps = type.fields.map((field) => stepOf(field, stored.byId.get(field.id)));
    const members = Object.fromEntries(type.fields.map(({ name }) => [name, null]));
    this.sample = Object.assign(this.#start(0n), members);
  }

  /** For rows of the type `stored`, read as `type`. */
  static of(stored: Type, type: Type): EntityBuilder {
    let builder = this.#known.get(stored);
    if (builder?.type !== type) this.#known.set(stored, (builder = new this(stored, type)));
    return builder;
  }

  /** `row` decodes the fields that are not simply in its bytes. */
  build(
    { bytes, view }: RowMemory,
    start: number,
    identity: bigint,
    row: { decode(field: Field): unknown },
  ): object {
    const entity = this.#start(identity);
    for (const { name, field, offset, form } of this.#steps) {
      const at = start + offset;
      let value: unknown;
      switch (form) {
        case Kind.Bool:
          value = bytes[at] !== 0;
          break;
        case Kind.Int8:
          value = view.getInt8(at);
          break;
        case Kind.Uint8:
          value = bytes[at];
          break;
        case Kind.Int16:
          value = view.getInt16(at, true);
          break;
        case Kind.Uint16:
          value = view.getUint16(at, true);
          break;
        case Kind.Int32:
          value = view.getInt32(at, true);
          break;
        case Kind.Uint32:
          value = view.getUint32(at, true);
          break;
        case Kind.Float:
          value = view.getFloat32(at, true);
          break;
        case Kind.Double:
          value = view.getFloat64(at, true);
          break;
        case Kind.Int64:
        case Kind.Uint64:
        case Kind.Struct:
          value = decodeFixed(field, bytes, at);
          break;
        default:
          value =
            form === Kind.String && bytes[at] > 0 && bytes[at] <= handleBytes
              ? fromUtf8(bytes, at + 1, at + bytes[at])
              : row.decode(field);
      }
      entity[name] = value;
    }
    return entity;
  }

  #start(identity: bigint): Members {
    identityProperty.value = identity;
    return Object.defineProperty(new this.#Entity(), identityKey, identityProperty);
  }
}
