// Runs one input's changes over a copy of an entity, as the authority's setters would.
import { invalid, MirrorbusError } from "../base/errors.js";
import { decodeField } from "../schema/decode.js";
import { encodeField } from "../schema/encode.js";
import type { AnyEntity } from "../schema/entity-type.js";
import type { Type } from "../schema/type.js";
import { changedCopy } from "../state/entity-identity.js";

/** Each value is rounded as it would be stored, and one that is out of range changes nothing. */
export function withRoundedChanges(type: Type, entity: AnyEntity, changes: object): AnyEntity {
  const rounded: Record<string, unknown> = {};
  for (const [name, value] of Object.entries(changes)) {
    const field = type.fields.find((each) => each.name === name);
    if (!field) throw invalid(`${type.name} has no field ${name}`);
    if (value === undefined || value === entity[name]) continue;
    if (field === type.key) throw invalid(`the key of a ${type.name} cannot change`);
    try {
      rounded[name] = decodeField(field, encodeField(field, value, `${type.name}.${name}`));
    } catch (error) {
      if (!(error instanceof MirrorbusError && error.code === "OutOfRange")) throw error;
    }
  }
  return changedCopy(entity, rounded);
}
