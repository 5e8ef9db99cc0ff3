// Generates the TypeScript types from the JSON Schema of the Rust types, and prints them.
// `make types` runs this, and writes the output to `ts/types.ts`.
import { readFileSync } from "node:fs";
import { compile } from "json-schema-to-typescript";

const schema = JSON.parse(readFileSync(new URL("../core/schema/types.json", import.meta.url), "utf8"));
const root = { ...schema, anyOf: Object.keys(schema.$defs).map((name) => ({ $ref: `#/$defs/${name}` })) };
// A path may be a `file:` URL too.
schema.$defs.FilePath.tsType = "string | URL";
const bannerComment = "// The objects that kuberefit takes and gives. `make types` writes this from the Rust types.";
const types = await compile(root, "Root", { bannerComment });
// The root type exists only to make the generator visit every definition.
const withoutRoot = types.replace(/export type Root =[^;]*;\n/, "");
// Lists are read-only, so that a list written `as const` is accepted.
const withReadonlyLists = withoutRoot.replace(/: (\w+)\[\]/g, ": readonly $1[]");
process.stdout.write(withReadonlyLists);
