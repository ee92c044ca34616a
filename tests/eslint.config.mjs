const given = { wasm_bindgen: "readonly", onmessage: "writable", fetch: "readonly", emberlineFile: "readonly" };

export default [
  { files: ["www/*.js"], languageOptions: { sourceType: "script", globals: given } },
  { files: ["tests/workloads/*.js"], languageOptions: { globals: { process: "readonly" } } },
  { rules: { "no-undef": "error", "no-unused-vars": "error", "no-eval": "error", eqeqeq: "error" } },
];
