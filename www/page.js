globalThis.emberlineFile = async (name) => {
  const response = await fetch(name);
  if (!response.ok) throw new Error(`${name}: ${response.status}`);
  return response.arrayBuffer();
};
wasm_bindgen({ module_or_path: emberlineFile("emberline-viewer_bg.wasm") });
