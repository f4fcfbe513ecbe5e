/** Which top-level folders each may import. Nothing imports lab, test or bench. */
const MAY_IMPORT = {
  core: [],
  components: ["core"],
  "policy-packs": ["core"],
  stacks: ["components", "policy-packs", "core"],
  review: ["policy-packs", "core", "stacks"],
  runtime: ["components", "policy-packs", "core", "stacks"],
  scripts: ["runtime", "review", "policy-packs", "core"],
};
/** Each folder of runtime/ imports only those before it. */
const RUNTIME_ORDER = [
  "system",
  "contract",
  "pulumi",
  "drivers",
  "runs",
  "probes",
  "evidence",
  "life-cycle",
  "inspect",
];
const FOLDERS = [...Object.keys(MAY_IMPORT), "lab", "test", "bench"];
const atRunTime = { dependencyTypesNot: ["type-only", "type-import"] };

module.exports = {
  forbidden: [
    ...Object.entries(MAY_IMPORT).map(([folder, allowed]) => ({
      name: `${folder}-imports-one-way`,
      severity: "error",
      from: { path: `^${folder}/` },
      to: { path: `^(${FOLDERS.filter((other) => other !== folder && !allowed.includes(other)).join("|")})/` },
    })),
    ...RUNTIME_ORDER.map((folder, place) => ({
      name: `runtime-${folder}-imports-in-order`,
      severity: "error",
      from: { path: `^runtime/${folder}/` },
      to: { path: "^runtime/", pathNot: `^runtime/(${RUNTIME_ORDER.slice(0, place + 1).join("|")})/` },
    })),
    {
      name: "runtime-files-are-in-an-ordered-folder",
      severity: "error",
      from: {},
      to: { path: "^runtime/", pathNot: `^runtime/(${RUNTIME_ORDER.join("|")})/` },
    },
    {
      name: "only-drivers-import-components",
      severity: "error",
      from: { path: "^runtime/", pathNot: "^runtime/drivers/" },
      to: { path: "^components/" },
    },
    {
      name: "drivers-keep-to-their-own-back-end",
      severity: "error",
      from: { path: "^runtime/drivers/([^/]+)/" },
      to: {
        path: "^(components|runtime/drivers)/[^/]+/",
        pathNot: "^(components|runtime/drivers)/($1|shared|gateway)/",
      },
    },
    {
      name: "runtime-loads-stacks-lazily",
      severity: "error",
      from: { path: "^(review|runtime)/" },
      to: { path: "^stacks/", pathNot: "^stacks/admission/", dynamic: false, ...atRunTime },
    },
    {
      // The guard and `check --under` share it, and neither should wait for the SDK.
      name: "admission-loads-no-pulumi",
      severity: "error",
      from: { path: "^stacks/admission/" },
      to: { path: "^stacks/|node_modules/@pulumi/", pathNot: "^stacks/admission/", ...atRunTime },
    },
    {
      name: "core-and-rules-are-pure",
      severity: "error",
      from: { path: "^(core|policy-packs/rules)/" },
      to: { path: "^(node:)?(fs|child_process|http|https|dns|dgram|os)(/|$)|node_modules/@pulumi/" },
    },
    { name: "no-cycles", severity: "error", from: {}, to: { circular: true, viaOnly: atRunTime } },
    { name: "every-import-resolves", severity: "error", from: {}, to: { couldNotResolve: true } },
  ],
  options: {
    doNotFollow: { path: "node_modules" },
    tsPreCompilationDeps: true,
    enhancedResolveOptions: {
      exportsFields: ["exports"],
      conditionNames: ["import", "require", "node", "default", "types"],
    },
  },
};
