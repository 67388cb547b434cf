// Builds dist/. It needs flatc, for the wire's code.
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import process from "node:process";
import { buildSync } from "esbuild";

process.chdir(import.meta.dirname);
const generated = "src/generated";
for (const folder of [generated, "dist"]) rmSync(folder, { recursive: true, force: true });

const flatc = process.env.FLATC ?? "flatc";
try {
  const schemas = ["../../schemas/wire.fbs", "../../schemas/descriptor.fbs"];
  execFileSync(flatc, ["--ts", "--gen-object-api", "-o", generated, ...schemas], {
    stdio: "inherit",
  });
} catch (error) {
  if (error.code !== "ENOENT") throw error;
  process.stderr.write(`cannot run ${flatc}: install FlatBuffers' compiler, or set FLATC\n`);
  process.exit(1);
}
for (const name of readdirSync(generated, { recursive: true })) {
  const path = `${generated}/${name}`;
  if (name.endsWith(".ts")) writeFileSync(path, `// @ts-nocheck\n${readFileSync(path, "utf8")}`);
}

const hashWasm = (path) => readFileSync(`node_modules/hash-wasm/${path}`, "utf8");
const [, xxh3] = /name:"xxhash3",data:"([^"]+)"/.exec(hashWasm("dist/xxhash3.umd.min.js"));
writeFileSync(`${generated}/xxh3.ts`, `export const xxh3Module: string = "${xxh3}";\n`);

buildSync({
  entryPoints: ["src/index.ts", "src/local/file-storage.ts", "src/local/browser-storage.ts"],
  entryNames: "[name]",
  outdir: "dist",
  bundle: true,
  // The "imports" of package.json choose the storage, so that a page gets none of Node's modules.
  external: ["#storage"],
  packages: "external",
  platform: "neutral",
  target: "es2022",
});
const [xxh3Notice] = /\/\*[^]*?\*\//.exec(hashWasm("src/xxhash3.c"));
writeFileSync(
  "dist/LICENSE",
  [
    readFileSync("../../LICENSE", "utf8"),
    "index.js holds the XXH3 module of hash-wasm, under these terms.",
    hashWasm("LICENSE"),
    xxh3Notice,
  ].join("\n\n"),
);
execFileSync(process.execPath, ["node_modules/typescript/bin/tsc"], { stdio: "inherit" });
rmSync("dist/generated", { recursive: true });
