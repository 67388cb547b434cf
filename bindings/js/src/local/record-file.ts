// A file of checksummed records, for Node. A crash can cut its last record short and harm no other.
import { createHash } from "node:crypto";
import { constants, open, readFile, rename } from "node:fs/promises";
import { dirname } from "node:path";
import process from "node:process";
import { deserialize, serialize } from "node:v8";

const signature = Buffer.from("mirrorbus node store 1\n");
/** A record starts with its body's size, that size's complement, and the body's checksum. */
const headerBytes = 16;

const checksum = (body: Buffer) => createHash("sha256").update(body).digest().subarray(0, 8);

function encode(record: unknown): Buffer {
  const body = serialize(record);
  const sizes = Buffer.alloc(8);
  sizes.writeInt32LE(body.length, 0);
  sizes.writeInt32LE(~body.length, 4);
  return Buffer.concat([sizes, checksum(body), body]);
}

async function writeDurably(path: string, flags: string | number, bytes: Buffer): Promise<void> {
  const file = await open(path, flags, 0o600);
  try {
    await file.writeFile(bytes);
    await file.datasync();
  } finally {
    await file.close();
  }
}

export async function readRecords(path: string): Promise<unknown[]> {
  const bytes = await readFile(path);
  if (!bytes.subarray(0, signature.length).equals(signature))
    throw new Error(`${path} is not a store of this version of mirrorbus`);
  const records: unknown[] = [];
  for (let at = signature.length; at + headerBytes <= bytes.length;) {
    const size = bytes.readInt32LE(at);
    const sized = size >= 0 && bytes.readInt32LE(at + 4) === ~size;
    const end = at + headerBytes + (sized ? size : 0);
    const body = bytes.subarray(at + headerBytes, end);
    if (!sized || !checksum(body).equals(bytes.subarray(at + 8, at + headerBytes))) {
      // An append that was cut short is followed by nothing, or by zeros.
      if (bytes.subarray(end).every((byte) => byte === 0)) break;
      throw new Error(`${path} is damaged at byte ${at}`);
    }
    records.push(deserialize(body));
    at = end;
  }
  return records;
}

/** Fails if the file has gone. Returns the bytes written. */
export async function appendRecord(path: string, record: unknown): Promise<number> {
  const bytes = encode(record);
  await writeDurably(path, constants.O_WRONLY | constants.O_APPEND, bytes);
  return bytes.length;
}

/** Makes this the file's only record, by way of `scratch`. Returns the bytes written. */
export async function replaceRecords(
  path: string,
  scratch: string,
  record: unknown,
): Promise<number> {
  const bytes = Buffer.concat([signature, encode(record)]);
  await writeDurably(scratch, "w", bytes);
  await rename(scratch, path);
  // Windows cannot sync a folder.
  if (process.platform !== "win32") {
    const folder = await open(dirname(path));
    await folder.sync().finally(() => folder.close());
  }
  return bytes.length;
}
