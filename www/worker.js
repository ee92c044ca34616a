// Follows a worker's bindings in one script. The page's first message is the compiled module, whose `main` takes over.
onmessage = (event) => wasm_bindgen.initSync({ module: event.data });
