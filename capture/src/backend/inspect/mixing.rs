//! Puts a script's frames in their true places among the native ones.

use crate::model::{Frame, ScriptFrame};

/// Whose code a native frame is.
#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    Interpreter,
    /// The C library and the loader.
    System,
    Other,
}

/// Both lists are innermost first, and so is the result.
///
/// The interpreter's own frames between the script's say nothing, and go. Those under the innermost stay, since they
/// can show a garbage collection. Above the outermost, only a program that embeds the interpreter is worth showing.
pub fn mix(native: Vec<(Frame, Owner)>, script: Vec<ScriptFrame>) -> Vec<Frame> {
    let innermost = script.first().map_or(usize::MAX, |frame| frame.native_depth);
    let outermost = script.last().map_or(usize::MAX, |frame| frame.native_depth);
    let is_embedded = native.iter().skip(outermost).any(|&(_, owner)| owner == Owner::Other);
    let mut script = script.into_iter().peekable();
    let mut frames = Vec::new();
    for (depth, (frame, owner)) in native.into_iter().enumerate() {
        while let Some(run_here) = script.next_if(|frame| frame.native_depth <= depth) {
            frames.push(Frame::Script(run_here.site));
        }
        if depth < innermost || owner != Owner::Interpreter && (depth < outermost || is_embedded) {
            frames.push(frame);
        }
    }
    frames.extend(script.map(|cut_off| Frame::Script(cut_off.site)));
    frames
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Site;

    /// Each letter is a native frame, innermost first: of the interpreter, the system or other code.
    #[track_caller]
    fn check(native: &str, script: &[(&str, usize)], expected: &str) {
        let owner_of = |letter| match letter {
            'i' => Owner::Interpreter,
            's' => Owner::System,
            _ => Owner::Other,
        };
        let frames = native.chars().map(|letter| (Frame::Native(letter.into()), owner_of(letter))).collect();
        let script =
            script.iter().map(|&(name, native_depth)| ScriptFrame { site: Site::named(name).into(), native_depth });
        let name_of = |frame| match frame {
            Frame::Script(site) => site.name.clone(),
            Frame::Native(letter) | Frame::Generated { address: letter, .. } => char::from(letter as u8).into(),
            Frame::Managed(_) | Frame::Await { .. } => unreachable!(),
        };
        let names: Vec<_> = mix(frames, script.collect()).into_iter().map(name_of).collect();
        assert_eq!(names.join(" "), expected);
    }

    #[test]
    fn a_callback_stands_under_the_native_code_that_called_it() {
        check("iiisxiiis", &[("compare", 1), ("sort", 6), ("main", 6)], "i compare s x sort main");
    }

    #[test]
    fn an_embedding_program_keeps_its_frames() {
        check("iixs", &[("hook", 0)], "hook x s");
    }

    #[test]
    fn a_cut_native_stack_leaves_the_script_whole() {
        check("xi", &[("inner", 1), ("outer", 2)], "x inner outer");
    }

    #[test]
    fn without_a_script_nothing_changes() {
        check("iis", &[], "i i s");
    }
}
