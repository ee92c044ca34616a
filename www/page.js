// One of the viewer's own files: from its site, or from this page if it holds them all.
globalThis.emberlineFile = async (name) => {
  if (document.querySelector("[data-file]")) {
    const held = document.querySelector(`[data-file="${name}"]`);
    const { body } = await fetch(`data:;base64,${held.textContent}`);
    return new Response(held.type.endsWith("gzip") ? body.pipeThrough(new DecompressionStream("gzip")) : body).arrayBuffer();
  }
  const response = await fetch(name);
  if (!response.ok) throw new Error(`${name}: ${response.status}`);
  return response.arrayBuffer();
};
wasm_bindgen({ module_or_path: emberlineFile("emberline-viewer_bg.wasm") }).catch((error) => {
  const cure = document.querySelector("[data-file]") ? "This file may be damaged: ask for it again." : "Check the connection.";
  document.body.textContent = `Emberline could not start (${error.message}). ${cure}`;
});
