const browser = `addEventListener caches DecompressionStream document fetch location navigator PerformanceObserver setTimeout
  Request Response URL URLSearchParams wasm_bindgen emberlineFile`;
const given = { ...Object.fromEntries(browser.split(/\s+/).map((name) => [name, "readonly"])), onmessage: "writable" };

export default [
  { files: ["www/*.js"], languageOptions: { sourceType: "script", globals: given } },
  { files: ["tests/workloads/*.{js,mjs}"], languageOptions: { globals: { process: "readonly", setTimeout: "readonly" } } },
  {
    files: ["capture/src/**/*.js"],
    languageOptions: { sourceType: "commonjs", globals: { process: "readonly", __filename: "readonly", __dirname: "readonly" } },
  },
  { files: ["editors/**/*.js"], languageOptions: { sourceType: "commonjs" } },
  { rules: { "no-undef": "error", "no-unused-vars": "error", "no-eval": "error", eqeqeq: "error" } },
];
