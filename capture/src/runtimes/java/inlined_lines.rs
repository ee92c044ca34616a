//! Kotlin copies an `inline` function into its caller, and numbers those lines on from the end of the file. The class
//! then says which call each came from, in a source map of JSR 45.
//!
//! ```text
//! *S KotlinDebug
//! *F
//! + 1 Cart.kt
//! CartKt
//! *L
//! 12#1:45,3        lines 45 to 47 are from the call in line 12
//! ```

use std::ops::Range;

#[derive(Default)]
pub struct InlinedLines(Vec<Call>);

struct Call {
    line: u32,
    copies: Range<u32>,
}

impl InlinedLines {
    pub fn parse(map: &str) -> Self {
        let section = map.lines().skip_while(|&line| line != "*S KotlinDebug").skip_while(|&line| line != "*L").skip(1);
        Self(section.map_while(parse_call).collect())
    }

    /// The line that somebody wrote.
    pub fn written(&self, line: u32) -> u32 {
        self.0.iter().find(|call| call.copies.contains(&line)).map_or(line, |call| call.line)
    }
}

/// Either side may end in a count.
fn parse_call(entry: &str) -> Option<Call> {
    let (input, output) = entry.split_once(':')?;
    let count_of = |side: &str| side.split_once(',').map_or(Some(1), |(_, count)| count.parse::<u32>().ok());
    let start_of = |side: &str| side.split(['#', ',']).next()?.parse::<u32>().ok();
    let first = start_of(output)?;
    let count = count_of(input)?.checked_mul(count_of(output)?)?;
    Some(Call { line: start_of(input)?, copies: first..first.checked_add(count)? })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copied_line_counts_for_its_call() {
        let map = "SMAP\nCart.kt\nKotlin\n*S Kotlin\n*L\n1#1,44:1\n1557#2,4:45\n\
                   *S KotlinDebug\n*F\n+ 1 Cart.kt\nCartKt\n*L\n12#1:45,3\n20#1:48\n*E\n";
        let lines = InlinedLines::parse(map);
        assert_eq!([44, 45, 47, 48, 49].map(|line| lines.written(line)), [44, 12, 12, 20, 49]);
        for end in 0..map.len() {
            assert_eq!(InlinedLines::parse(&map[..end]).written(1), 1);
        }
    }
}
