// Imports point down this list only, and folders on one line do not import each other.
const layers = [
  ["cli", "index.ts"],
  ["commands"],
  ["inspect"],
  ["report", "serve"],
  ["audit", "critic"],
  ["policy", "steps"],
  ["reward", "latent", "selector"],
  ["data"],
  ["training", "jobs", "grading"],
  ["inference"],
  ["models"],
  ["runs"],
  ["tensor", "formats", "stats"],
  ["base"],
];

const layerRules = layers.flatMap((layer, depth) =>
  layer.map((folder) => ({
    name: `layer-${folder}`,
    severity: "error",
    from: { path: `^src/${folder}` },
    to: { path: "^src/", pathNot: `^src/(${[folder, ...layers.slice(depth + 1).flat()].join("|")})` },
  })),
);

module.exports = {
  forbidden: [
    ...layerRules,
    { name: "unlisted-folder", severity: "error", from: { pathNot: `^src/(${layers.flat().join("|")})` }, to: {} },
    { name: "koffi-in-tensor-only", severity: "error", from: { pathNot: "^src/tensor" }, to: { path: "koffi" } },
    {
      name: "ggml-in-tensor-only",
      severity: "error",
      from: { pathNot: "^src/tensor" },
      to: { path: "^src/tensor/ggml" },
    },
    {
      name: "no-cycles",
      severity: "error",
      from: {},
      to: { circular: true },
    },
  ],
  options: { doNotFollow: { path: "node_modules" }, tsPreCompilationDeps: true },
};
