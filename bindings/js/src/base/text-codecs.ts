// Jest's jsdom hides TextEncoder and TextDecoder, though it runs in Node.
// The build injects these into flatbuffers too.
type Codecs = Pick<typeof globalThis, "TextEncoder" | "TextDecoder">;
interface Platform extends Partial<Codecs> {
  process: { getBuiltinModule(name: "node:util"): Codecs };
}

const platform = globalThis as unknown as Platform;
export const TextEncoder =
  platform.TextEncoder ?? platform.process.getBuiltinModule("node:util").TextEncoder;
export const TextDecoder =
  platform.TextDecoder ?? platform.process.getBuiltinModule("node:util").TextDecoder;
