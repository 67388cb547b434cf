// Builds dist/. It needs flatc, for the wire's code.
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import process from "node:process";
import { buildSync } from "esbuild";

process.chdir(import.meta.dirname);
const manifest = JSON.parse(readFileSync("package.json", "utf8"));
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
// flatc writes a file for each type, and what else it writes depends on its version.
const wireFiles = readdirSync(`${generated}/mirrorbus/fb`);
const reexports = wireFiles.map(
  (name) => `export * from "./mirrorbus/fb/${name.slice(0, -3)}.js";\n`,
);
writeFileSync(`${generated}/wire.ts`, reexports.join(""));

const hashWasm = (path) => readFileSync(`node_modules/hash-wasm/${path}`, "utf8");
const [, xxh3] = /name:"xxhash3",data:"([^"]+)"/.exec(hashWasm("dist/xxhash3.umd.min.js"));
writeFileSync(`${generated}/xxh3.ts`, `export const xxh3Module: string = "${xxh3}";\n`);

const options = {
  entryPoints: ["src/index.ts", "src/local/file-storage.ts", "src/local/browser-storage.ts"],
  entryNames: "[name]",
  outdir: "dist",
  bundle: true,
  // The "imports" of package.json choose the storage, so that a page gets none of Node's modules.
  // Two packages are bundled: flatbuffers needs the injection, and @noble/hashes has no CommonJS.
  external: ["#storage", "node:*", ...Object.keys(manifest.dependencies)],
  inject: ["src/base/text-codecs.ts"],
  mainFields: ["module", "main"],
  platform: "neutral",
  target: "es2022",
};
buildSync(options);
// For loaders that cannot require an ES module, such as Jest's.
buildSync({
  ...options,
  format: "cjs",
  outExtension: { ".js": ".cjs" },
  supported: { "dynamic-import": false },
});
const [xxh3Notice] = /\/\*[^]*?\*\//.exec(hashWasm("src/xxhash3.c"));
writeFileSync(
  "dist/LICENSE",
  [
    readFileSync("../../LICENSE", "utf8"),
    ...["flatbuffers", "@noble/hashes"].flatMap((name) => [
      `The package holds parts of ${name}, under these terms.`,
      readFileSync(`node_modules/${name}/LICENSE`, "utf8"),
    ]),
    "The package holds the XXH3 module of hash-wasm, under these terms.",
    hashWasm("LICENSE"),
    xxh3Notice,
  ].join("\n\n"),
);
execFileSync(process.execPath, ["node_modules/typescript/bin/tsc"], { stdio: "inherit" });
rmSync("dist/generated", { recursive: true });
// Vue's type for an object in a ref has only its public members, and has to pass for the class.
for (const name of readdirSync("dist", { recursive: true })) {
  const path = `dist/${name}`;
  if (name.endsWith(".d.ts"))
    writeFileSync(path, readFileSync(path, "utf8").replace(/^ *#private;\n/gm, ""));
}
