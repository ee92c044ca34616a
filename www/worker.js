importScripts("emberline-viewer.js");
// The page's first message is its compiled module, whose `main` takes over the messages.
onmessage = (event) => wasm_bindgen.initSync({ module: event.data });
