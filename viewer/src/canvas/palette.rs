//! The colours of the charts. The user's own code is warm and everything else is muted.
//!
//! The kinds lie apart on the blue–yellow axis and in lightness, which red–green colour blindness spares.

use emberline_shared::analysis::Kind;

pub const SHADES: usize = 3;
pub const TRENDS: usize = 7;

pub struct Palette {
    pub ground: &'static str,
    pub ink: &'static str,
    pub quiet: &'static str,
    pub accent: &'static str,
    /// For each kind: its shades, and the text on them.
    kinds: [([&'static str; SHADES], &'static str); Kind::ALL.len()],
    /// In a comparison, from much better to much worse. All take `ink`.
    trends: [&'static str; TRENDS],
}

const LIGHT: Palette = Palette {
    ground: "#ffffff",
    ink: "#1f2328",
    quiet: "#666d76",
    accent: "#e8590c",
    trends: ["#6aa9ee", "#93c2f4", "#bcd9f8", "#e2e4e7", "#fbc9c2", "#f8a398", "#f47c6e"],
    kinds: [
        (["#ffa94d", "#ff9a47", "#ffb866"], "#2e1500"),
        (["#a3cdf2", "#98c5ee", "#aed4f5"], "#0f2438"),
        (["#dfe2e6", "#d8dce1", "#e5e8eb"], "#2b3138"),
        (["#6f63bd", "#675ab5", "#7367c0"], "#ffffff"),
        (["#3d7f62", "#37785c", "#408165"], "#ffffff"),
        (["#aaa69f", "#aaa69f", "#aaa69f"], "#1f1d1a"),
    ],
};

const DARK: Palette = Palette {
    ground: "#16181c",
    ink: "#eceef1",
    quiet: "#9aa1ab",
    accent: "#ff922b",
    trends: ["#1f66c1", "#28558f", "#2c4667", "#363a41", "#6b3531", "#922f28", "#bd2a20"],
    kinds: [
        (["#f59f45", "#f08f3c", "#f7ae5c"], "#231000"),
        (["#33679b", "#2f6193", "#376ca1"], "#f1f7fd"),
        (["#343941", "#30353c", "#393e47"], "#d3d7dd"),
        (["#b3a6f0", "#ab9dec", "#bbaff3"], "#1b1440"),
        (["#a9dcc0", "#a0d6b8", "#b2e1c7"], "#0c2619"),
        (["#69655e", "#69655e", "#69655e"], "#f6f4f0"),
    ],
};

impl Palette {
    pub fn of(dark: bool) -> &'static Self {
        if dark { &DARK } else { &LIGHT }
    }

    pub fn fill(&self, kind: Kind, shade: u8) -> &'static str {
        self.kinds[kind as usize].0[usize::from(shade) % SHADES]
    }

    pub fn trend(&self, trend: i8) -> &'static str {
        self.trends[(trend.clamp(-3, 3) + 3) as usize]
    }

    pub fn text(&self, kind: Kind) -> &'static str {
        self.kinds[kind as usize].1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The relative luminance of `#rrggbb`, as WCAG 2 defines it.
    fn luminance(colour: &str) -> f64 {
        let channel = |start: usize| {
            let value = f64::from(u8::from_str_radix(&colour[start..start + 2], 16).unwrap()) / 255.0;
            if value <= 0.04045 { value / 12.92 } else { ((value + 0.055) / 1.055).powf(2.4) }
        };
        0.2126 * channel(1) + 0.7152 * channel(3) + 0.0722 * channel(5)
    }

    #[track_caller]
    fn assert_legible(text: &str, fill: &str) {
        let lighter = luminance(text).max(luminance(fill));
        let darker = luminance(text).min(luminance(fill));
        let contrast = (lighter + 0.05) / (darker + 0.05);
        assert!(contrast >= 4.5, "{text} on {fill} has a contrast of {contrast:.2}");
    }

    /// The browser tests check the contrast of the page's elements, but cannot look into a canvas.
    #[test]
    fn every_label_has_the_contrast_that_wcag_asks_of_small_text() {
        for palette in [&LIGHT, &DARK] {
            assert_legible(palette.quiet, palette.ground);
            for kind in Kind::ALL {
                for shade in 0..SHADES as u8 {
                    assert_legible(palette.text(kind), palette.fill(kind, shade));
                }
            }
            for trend in -3..=3 {
                assert_legible(palette.ink, palette.trend(trend));
            }
        }
    }
}
