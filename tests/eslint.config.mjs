const given = { wasm_bindgen: "readonly", importScripts: "readonly", onmessage: "writable" };

export default [
  { files: ["www/*.js"], languageOptions: { sourceType: "script", globals: given } },
  { rules: { "no-undef": "error", "no-unused-vars": "error", "no-eval": "error", eqeqeq: "error" } },
];
