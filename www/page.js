wasm_bindgen({ module_or_path: "emberline-viewer_bg.wasm" });
