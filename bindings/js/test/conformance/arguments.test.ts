// What a client sends for an input or a mutation, against what C++ sends.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { encodeTable } from "../../src/schema/encode.js";
import type { Type } from "../../src/schema/type.js";
import { encodeArguments } from "../../src/writes/arguments.js";
import { Deep } from "../generated/arguments_mirrorbus.js";
import { source } from "../support/programs.js";
import { fromJson } from "../support/vectors.js";

await test("arguments and their outline are the bytes that C++ sends", () => {
  const { type } = Deep as unknown as { type: Type };
  const text = readFileSync(join(source, "tests/conformance/arguments.jsonl"), "utf8");
  const lines = text.trim().split("\n");
  assert.ok(lines.length > 1);
  for (const line of lines) {
    const { value, fields } = JSON.parse(line) as { value: unknown; fields: string };
    const encoded = encodeArguments(type, encodeTable(type, fromJson(type, value)));
    assert.equal(Buffer.from(encoded).toString("hex"), fields, JSON.stringify(value));
  }
});
