//! Follows a suspended coroutine along what it awaits, which is on top of its stack of values.
//!
//! The offsets are those that `offsetof` gives with each version's headers, for builds with the global lock.

use super::codes::Codes;
use super::frames;
use super::interpreter::Interpreter;
use super::layout::TAG_BITS;
use super::objects::Types;
use crate::model::Frame;
use crate::runtimes::outside::{CycleGuard, Pages};

/// The size of `PyObject`. Up to 3.10 a coroutine begins with its frame, and in any version a wrapper with what it wraps.
pub const FIRST_FIELD: u64 = 16;

#[derive(Default)]
pub struct Coroutines {
    codes: Codes,
    pub types: Types,
}

/// A frame that is suspended.
struct Paused {
    frame: u64,
    /// The address after the last of its values.
    end_of_values: u64,
}

impl Coroutines {
    /// Innermost first. `None` if the coroutine runs, has not started or has ended.
    pub fn stack(&mut self, coroutine: u64, interpreter: &Interpreter, pages: &mut Pages) -> Option<Vec<Frame>> {
        let layout = &interpreter.layout;
        let mut stack = Vec::new();
        let mut guard = CycleGuard::default();
        let mut next = Some(coroutine);
        while let Some(coroutine) = next
            && let Some(paused) = paused(coroutine, interpreter.version.minor, pages)
        {
            guard.visit(coroutine)?;
            let frame = frames::Frame::read(paused.frame, &layout.frames, pages)?;
            stack.push(Frame::Script(self.codes.site_of(&frame, layout, pages)?));
            next = self.awaited(&paused, interpreter, pages);
        }
        stack.reverse();
        (!stack.is_empty()).then_some(stack)
    }

    /// `None` for a future, or anything else that has no frame.
    fn awaited(&mut self, paused: &Paused, interpreter: &Interpreter, pages: &mut Pages) -> Option<u64> {
        // From 3.15 on, the index that a sequence would have lies over it.
        let depth = if interpreter.version.minor >= 15 { 16 } else { 8 };
        let object = pages.word(paused.end_of_values.checked_sub(depth)?)? & !TAG_BITS;
        match self.types.name_of(object, interpreter, pages)? {
            b"coroutine" | b"generator" => Some(object),
            b"coroutine_wrapper" | b"async_generator_asend" | b"async_generator_athrow" => {
                pages.field(object, FIRST_FIELD)
            }
            _ => None,
        }
    }
}

fn paused(coroutine: u64, minor: u8, pages: &mut Pages) -> Option<Paused> {
    if minor <= 10 {
        return paused_object(pages.field(coroutine, FIRST_FIELD)?, minor, pages);
    }
    // `gi_frame_state` and `gi_iframe`
    let (state, frame) = if minor == 11 { (75, coroutine + 80) } else { (67, coroutine + 72) };
    let suspended = match minor {
        11 | 12 => -1..=-1,
        13 | 14 => -2..=-1,
        _ => 1..=3,
    };
    if !suspended.contains(&pages.byte(coroutine, state)?.cast_signed()) {
        return None;
    }
    // `stacktop`, which counts from `localsplus`, became `stackpointer`.
    let end_of_values = match minor {
        ..=13 => frame + 72 + 8 * u64::try_from(pages.int(frame, 64)?).ok()?,
        _ => pages.field(frame, 64)?,
    };
    Some(Paused { frame, end_of_values })
}

fn paused_object(frame: u64, minor: u8, pages: &mut Pages) -> Option<Paused> {
    let values = pages.field(frame, 64)?;
    let end_of_values = if minor == 10 {
        // `f_state` and `f_stackdepth`
        pages.byte(frame, 108).filter(|state| state.cast_signed() == -1)?;
        values.checked_add(8 * u64::try_from(pages.int(frame, 80)?).ok()?)?
    } else {
        // `f_stacktop`, which is null while it runs
        pages.field(frame, 72)?
    };
    (end_of_values > values).then_some(Paused { frame, end_of_values })
}
