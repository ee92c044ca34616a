//! Frames of native code, as the tools that print stacks name them.

use crate::profile::*;
use crate::text::{base_name, demangle::demangle};

/// Any part may be empty.
#[derive(Clone, Copy, Default)]
pub struct Symbol<'a> {
    /// A bare address or question marks count as no name.
    pub name: &'a str,
    pub module: &'a str,
    /// `file:line`, or `file:line:column`.
    pub place: &'a str,
    pub is_kernel: bool,
    pub is_inlined: bool,
}

impl Symbol<'_> {
    pub fn frame(self, builder: &mut ProfileBuilder) -> FrameId {
        self.frame_at(builder, file_and_line(self.place))
    }

    /// For a format that gives the file and the line apart.
    pub fn frame_at(self, builder: &mut ProfileBuilder, place: Option<(&str, Line)>) -> FrameId {
        let has_module = !self.module.is_empty();
        let module = has_module.then(|| builder.module(Module { path: self.module.into(), ..Module::default() }));
        let space = if self.is_kernel { Space::Kernel } else { Space::User };
        let function = if is_nameless(self.name) {
            let shown = if has_module { base_name(self.module).trim_matches(['[', ']']) } else { "unknown" };
            builder.nameless(&format!("[{shown}]"), module, space)
        } else {
            let function = Function { module, space, ..builder.named(&demangle(self.name)) };
            builder.function(function)
        };
        let (file, line) = place.map(|(path, line)| (builder.file(path), line)).unzip();
        builder.frame(Frame { function, file, line, address: None, inlined: self.is_inlined })
    }
}

fn is_nameless(name: &str) -> bool {
    ["", "??", "???", "[unknown]", "<Unknown Address>"].contains(&name) || is_address(name)
}

pub fn is_address(text: &str) -> bool {
    text.strip_prefix("0x").is_some_and(|digits| !digits.is_empty() && digits.bytes().all(|b| b.is_ascii_hexdigit()))
}

/// `read` of `read+0x1c` or `read+28`.
pub fn without_offset(symbol: &str) -> &str {
    match symbol.rsplit_once('+') {
        Some((name, offset)) if is_address(offset) || offset.parse::<u64>().is_ok() => name,
        _ => symbol,
    }
}

fn file_and_line(place: &str) -> Option<(&str, Line)> {
    let (mut path, mut number) = place.rsplit_once(':')?;
    if let Some((shorter, earlier)) = path.rsplit_once(':')
        && earlier.parse::<u32>().is_ok()
    {
        (path, number) = (shorter, earlier);
    }
    if ["", "??", "???"].contains(&path) || path.ends_with('>') {
        return None;
    }
    Some((path, number.parse().ok()?))
}
