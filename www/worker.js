// Follows a worker's bindings in one script. The page's first message holds the bytes of the module, whose `main` takes over.
onmessage = (event) => wasm_bindgen.initSync({ module: event.data });
