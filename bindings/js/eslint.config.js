import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import ts from "typescript-eslint";

// Each folder of src/ may import only those before it.
const layers = "base schema state sync link session rows motion writes local maps client".split(
  " ",
);
const importsGoOneWay = layers.map((layer, place) => {
  const regex = `^\\.\\./(${[...layers.slice(place + 1), "index"].join("|")})\\b`;
  return {
    files: [`**/src/${layer}/*.ts`],
    rules: { "no-restricted-imports": ["error", { patterns: [{ regex }] }] },
  };
});

export default defineConfig(
  { ignores: ["**/dist/", "**/.build/", "**/generated/", "**/*_mirrorbus.ts"] },
  js.configs.recommended,
  {
    files: ["**/*.ts"],
    extends: [ts.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      "@typescript-eslint/restrict-template-expressions": [
        "error",
        { allowNumber: true, allowNullish: true },
      ],
    },
  },
  importsGoOneWay,
  { files: ["**/*.cjs"], languageOptions: { sourceType: "commonjs" } },
  // Its types are checked against the installed package.
  { files: ["tests/released/**/*.ts"], extends: [ts.configs.disableTypeChecked] },
);
