//! Finds the line of an instruction.
//!
//! Ruby keeps an entry for each place where the line changes, and a bit for each word of bytecode that says whether an
//! entry starts there. The number of set bits up to a word, its rank, is thus the number of its entry. The
//! `succ_index_table` stores these bits with running totals, so that a rank takes three reads at most.

use super::layout::Layout;
use super::objects::WORD_BYTES;
use crate::runtimes::outside::Pages;
use emberline_shared::profile::{Line, line};

/// `iseq_insn_info.body`, `size` and `succ_index_table`
const ENTRIES: u64 = 0;
const ENTRY_COUNT: u64 = 16;
const RANK_TABLE: u64 = 24;

/// The table starts with the ranks themselves for the first positions, nine to a word.
const DIRECT_POSITIONS: u64 = 54;
const DIRECT_RANKS_PER_WORD: u64 = 9;
const DIRECT_RANK_BITS: u64 = 7;
/// Blocks follow. Each has the rank before it, a word of the ranks before each of its parts but the first, and then
/// its parts, which are words of bits.
const BLOCK_POSITIONS: u64 = 512;
const BLOCK_WORDS: u64 = 10;
const PART_POSITIONS: u64 = 64;
const PART_RANK_BITS: u64 = 9;

/// `position` counts words of bytecode.
pub fn line_at(body: u64, position: u64, layout: &Layout, pages: &mut Pages) -> Option<Line> {
    let info = body + layout.line_info;
    let count = u64::try_from(pages.int(info, ENTRY_COUNT)?).ok()?;
    let table = pages.field(info, RANK_TABLE)?;
    let rank = if count == 1 { 1 } else { rank(position, |index| pages.field(table, index * WORD_BYTES))? };
    if !(1..=count).contains(&rank) {
        return None;
    }
    let entries = pages.field(info, ENTRIES)?;
    line(pages.int(entries, (rank - 1) * layout.line_entry_bytes)?.into())
}

/// The line of code that is all on one, as many blocks are. It is right wherever in that code a thread is.
pub fn only_line(body: u64, layout: &Layout, pages: &mut Pages) -> Option<Line> {
    const MOST_ENTRIES: u64 = 1000;
    let info = body + layout.line_info;
    let count = u64::try_from(pages.int(info, ENTRY_COUNT)?).ok().filter(|count| (1..=MOST_ENTRIES).contains(count))?;
    let entries = pages.field(info, ENTRIES)?;
    let first = pages.int(entries, 0)?;
    let is_alone = (1..count).all(|index| pages.int(entries, index * layout.line_entry_bytes) == Some(first));
    if is_alone { line(first.into()) } else { None }
}

/// `word` gives a word of the table by its index.
fn rank(position: u64, mut word: impl FnMut(u64) -> Option<u64>) -> Option<u64> {
    let Some(rest) = position.checked_sub(DIRECT_POSITIONS) else {
        let ranks = word(position / DIRECT_RANKS_PER_WORD)?;
        return Some(packed(ranks, position % DIRECT_RANKS_PER_WORD, DIRECT_RANK_BITS));
    };
    let block = DIRECT_POSITIONS / DIRECT_RANKS_PER_WORD + rest / BLOCK_POSITIONS * BLOCK_WORDS;
    let part = rest % BLOCK_POSITIONS / PART_POSITIONS;
    let before_block = word(block)? & u64::from(u32::MAX);
    let before_part = if part == 0 { 0 } else { packed(word(block + 1)?, part - 1, PART_RANK_BITS) };
    let bits_so_far = word(block + 2 + part)? << (PART_POSITIONS - 1 - rest % PART_POSITIONS);
    Some(before_block + before_part + u64::from(bits_so_far.count_ones()))
}

fn packed(word: u64, index: u64, bits: u64) -> u64 {
    (word >> (index * bits)) & ((1 << bits) - 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn count(bits: &[bool]) -> u64 {
        bits.iter().filter(|&&bit| bit).count() as u64
    }

    fn table_of(bits: &[bool]) -> Vec<u64> {
        let mut table = vec![0; 6];
        for position in 0..54 {
            table[position / 9] |= count(&bits[..=position]) << (position % 9 * 7);
        }
        for start in (54..bits.len()).step_by(512) {
            let mut block = [0; 10];
            // The upper half of the word is padding, which can hold anything.
            block[0] = count(&bits[..start]) | 0xdead << 32;
            for (offset, &bit) in bits[start..].iter().take(512).enumerate() {
                if offset > 0 && offset % 64 == 0 {
                    block[1] |= count(&bits[start..start + offset]) << ((offset / 64 - 1) * 9);
                }
                block[2 + offset / 64] |= u64::from(bit) << (offset % 64);
            }
            table.extend(block);
        }
        table
    }

    #[test]
    fn a_rank_is_the_number_of_entries_so_far() {
        for seed in 0..30 {
            let mut random = fastrand::Rng::with_seed(seed);
            let sparseness = random.u8(1..10);
            let bits: Vec<_> = (0..random.usize(54..1800)).map(|_| random.u8(..sparseness) == 0).collect();
            let table = table_of(&bits);
            for position in 0..bits.len() {
                let found = rank(position as u64, |index| table.get(index as usize).copied());
                assert_eq!(found, Some(count(&bits[..=position])), "seed {seed}, position {position}");
            }
        }
    }
}
