//! V8's tables from an offset in code to a position in a script. See its `source-position-table.cc`.

use emberline_shared::formats::binary::Reader;
use foldhash::{HashMap, HashSet};

/// From this version on, an entry's flags are the low bits of its step. Before, the sign of the step was the flag.
const FIRST_VERSION_WITH_FLAG_BITS: (u64, u64) = (13, 9);
const FLAG_BITS: u32 = 2;
/// One expression seldom makes so many entries in a row.
const LEAST_STUCK_ENTRIES: usize = 16;

/// A position as V8 packs it. Both of its parts are one too high, so that zero can stand for none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Position(pub u64);

impl Position {
    pub fn script_offset(self) -> Option<u32> {
        let is_in_a_script = self.0 & 1 == 0;
        if !is_in_a_script {
            return None;
        }
        let offset_plus_one = (self.0 >> 1) as u32 & ((1 << 30) - 1);
        offset_plus_one.checked_sub(1)
    }

    /// Which inlined call it is in.
    pub fn inlining(self) -> Option<usize> {
        usize::from((self.0 >> 31) as u16).checked_sub(1)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Entry {
    code_offset: i64,
    position: Position,
}

#[derive(Debug, Default, PartialEq)]
pub struct Positions(Vec<Entry>);

impl Positions {
    pub fn decode(table: &[u8], version: (u64, u64)) -> Option<Self> {
        let signed = |zigzag: u64| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64);
        let mut reader = Reader::at(table, 0);
        // The offset before the first stands for the function's entry.
        let mut entry = Entry { code_offset: -1, position: Position(0) };
        let mut entries = Vec::new();
        while !reader.rest().is_empty() {
            let flagged_step = reader.varint()?;
            let step = flagged_step >> if version >= FIRST_VERSION_WITH_FLAG_BITS { FLAG_BITS } else { 1 };
            entry.code_offset = entry.code_offset.checked_add(step as i64)?;
            entry.position = Position(entry.position.0.checked_add_signed(signed(reader.varint()?))?);
            entries.push(entry);
        }
        Some(Self(entries))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn at(&self, code_offset: u64) -> Option<Position> {
        let after = self.0.partition_point(|entry| entry.code_offset <= code_offset as i64);
        Some(self.0[..after].last()?.position)
    }

    /// Maglev compiles a loop's first turn apart, and then gives all of the loop proper the position of its end. These
    /// are the positions at which it seems to have stuck so.
    pub fn stuck(&self) -> HashSet<Position> {
        let mut runs = HashMap::default();
        let mut stuck = HashSet::default();
        for &Entry { position, .. } in &self.0 {
            let (last, count) = runs.entry(position.inlining()).or_insert((position, 0));
            *count = if *last == position { *count + 1 } else { 1 };
            *last = position;
            if *count == LEAST_STUCK_ENTRIES {
                stuck.insert(position);
            }
        }
        stuck
    }

    /// The positions of baseline code, from those of its bytecodes. `lengths` has how many bytes of instructions the
    /// prologue and then each bytecode became.
    pub fn of_baseline(&self, bytecodes: &[u8], sizes: &[Vec<u8>; 3], lengths: &[u8]) -> Option<Self> {
        let mut lengths = Reader::at(lengths, 0);
        let mut code_offset = i64::try_from(lengths.varint()?).ok()?;
        let mut bytecode_offset = 0;
        let mut entries = Vec::new();
        while let Some(length) = lengths.varint() {
            entries.extend(self.at(bytecode_offset as u64).map(|position| Entry { code_offset, position }));
            code_offset = code_offset.checked_add_unsigned(length)?;
            bytecode_offset += size_of_first(bytecodes.get(bytecode_offset..)?, sizes)?;
        }
        (bytecode_offset == bytecodes.len()).then_some(Self(entries))
    }
}

/// The first four bytecodes are prefixes, which by turns double and quadruple the operands of the next.
fn size_of_first(bytecodes: &[u8], sizes: &[Vec<u8>; 3]) -> Option<usize> {
    let size = |row: usize, bytecode: u8| sizes[row].get(usize::from(bytecode)).copied().map(usize::from);
    match *bytecodes {
        [0 | 2, bytecode, ..] => Some(1 + size(1, bytecode)?),
        [1 | 3, bytecode, ..] => Some(1 + size(2, bytecode)?),
        [bytecode, ..] => size(0, bytecode),
        [] => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn offsets(positions: &Positions, code_offsets: &[u64]) -> Vec<Option<u32>> {
        code_offsets.iter().map(|&offset| positions.at(offset).and_then(Position::script_offset)).collect()
    }

    #[test]
    fn a_position_holds_until_the_next() {
        // At 2 a statement at offset 10, then at 5 an expression at offset 7.
        let old = Positions::decode(&[6, 44, 7, 11], (11, 3)).unwrap();
        assert_eq!(offsets(&old, &[1, 2, 4, 5, 99]), [None, Some(10), Some(10), Some(7), Some(7)]);
        assert_eq!(Positions::decode(&[15, 44, 14, 11], (14, 6)), Some(old));
    }

    #[test]
    fn baseline_code_takes_the_positions_of_its_bytecodes() {
        let of_bytecodes = Positions::decode(&[2, 44, 12, 11], (11, 3)).unwrap();
        let sizes = [vec![1, 1, 1, 1, 2], vec![1, 1, 1, 1, 3], vec![1, 1, 1, 1, 5]];
        let bytecodes = [4, 9, 0, 4, 9, 9, 4, 9];
        let positions = of_bytecodes.of_baseline(&bytecodes, &sizes, &[20, 5, 5, 5]).unwrap();
        assert_eq!(offsets(&positions, &[19, 20, 29, 30]), [None, Some(10), Some(10), Some(7)]);
        assert_eq!(of_bytecodes.of_baseline(&bytecodes, &sizes, &[20, 5, 5]), None, "a bytecode is left over");
    }

    #[test]
    fn a_long_run_of_one_position_is_stuck_whatever_is_inlined_in_between() {
        let inlined = 1 << 31;
        let mut all = vec![2, 2, 2, 4];
        for turn in 0..LEAST_STUCK_ENTRIES as u64 {
            all.extend([6, inlined + 2 * turn]);
        }
        let positions =
            Positions(all.into_iter().map(|raw| Entry { code_offset: 0, position: Position(raw) }).collect());
        assert_eq!(Vec::from_iter(positions.stuck()), [Position(6)]);
    }

    #[test]
    fn any_bytes_are_read_or_refused() {
        let mut random = fastrand::Rng::with_seed(1);
        let sizes = [vec![1; 200], vec![3; 200], vec![5; 200]];
        for _ in 0..5000 {
            let mut bytes = vec![0; random.usize(..40)];
            random.fill(&mut bytes);
            if let Some(positions) = Positions::decode(&bytes, (random.u64(10..15), 0)) {
                assert!(positions.0.is_sorted_by_key(|entry| entry.code_offset));
                positions.of_baseline(&bytes, &sizes, &bytes);
            }
        }
    }
}
