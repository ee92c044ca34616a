//! Painting. Nothing here knows more of a profile than the answer that it is handed.

pub mod chart;
pub mod palette;
pub mod viewport;

use wasm_bindgen::JsCast;
use web_sys::{CanvasRenderingContext2d, HtmlCanvasElement};
use yew::NodeRef;

/// A canvas with one pixel for each of the screen's. All drawing is in those device pixels.
pub struct Surface {
    pub context: CanvasRenderingContext2d,
    pub width: f64,
    pub height: f64,
    /// Device pixels in a CSS pixel.
    pub ratio: f64,
}

impl Surface {
    /// Sizes the canvas and fills it with one colour.
    pub fn prepare(node: &NodeRef, (css_width, css_height): (f64, f64), ground: &str) -> Option<Self> {
        let canvas: HtmlCanvasElement = node.cast()?;
        let ratio = gloo::utils::window().device_pixel_ratio();
        let (width, height) = ((css_width * ratio).floor(), (css_height * ratio).floor());
        if (canvas.width(), canvas.height()) != (width as u32, height as u32) {
            canvas.set_width(width as u32);
            canvas.set_height(height as u32);
        }
        // Exactly that many device pixels, so that the browser never resamples it.
        canvas.style().set_css_text(&format!("width:{}px;height:{}px", width / ratio, height / ratio));
        let context: CanvasRenderingContext2d = canvas.get_context("2d").ok()??.unchecked_into();
        context.set_global_alpha(1.0);
        context.set_fill_style_str(ground);
        context.fill_rect(0.0, 0.0, width, height);
        (width > 0.0 && height > 0.0).then_some(Self { context, width, height, ratio })
    }

    pub fn device(&self, css: f64) -> f64 {
        device_px(css, self.ratio)
    }

    pub fn font(&self, style: &str, css_size: f64) {
        self.context
            .set_font(&format!("{style} {}px system-ui, -apple-system, 'Segoe UI', sans-serif", css_size * self.ratio));
        self.context.set_text_baseline("middle");
    }
}

/// A length in CSS pixels as a whole number of device pixels, at least one.
fn device_px(css: f64, ratio: f64) -> f64 {
    (css * ratio).round().max(1.0)
}
