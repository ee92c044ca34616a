//! Disassembles the hot functions while the binary is at hand, so that the page needs no disassembler.

use super::table::SymbolTable;
use super::{Image, Listing};
use emberline_shared::text::{demangle::demangle, names};
use foldhash::HashMap;
use iced_x86::{Decoder, DecoderOptions, FlowControl, Formatter, IntelFormatter};
use object::{Architecture, Object};
use std::collections::BTreeMap;
use std::ops::Range;
use yaxpeax_arch::{Decoder as _, U8Reader};

/// Of a longer function, only the code near its samples is kept.
const LONGEST_WHOLE_BYTES: u64 = 16 * 1024;
const NEAR_BYTES: u64 = 256;
/// A longer function is not disassembled at all.
const LONGEST_BYTES: u64 = 4 << 20;
const AARCH64_INSTRUCTION_BYTES: usize = 4;

/// The samples in one function.
#[derive(Default)]
struct Hits {
    samples: u64,
    addresses: Vec<u64>,
}

pub fn list_hot_functions(
    image: &Image,
    table: &SymbolTable,
    addresses: &HashMap<u64, u64>,
    hot_samples: u64,
    extent: impl Fn(u64) -> Option<Range<u64>>,
) -> Vec<Listing> {
    let mut functions = BTreeMap::<(u64, u64), Hits>::new();
    for (&address, &samples) in addresses {
        if let Some(range) = extent(address).filter(|range| range.end - range.start <= LONGEST_BYTES) {
            let hits = functions.entry((range.start, range.end)).or_default();
            hits.samples += samples;
            hits.addresses.push(address);
        }
    }
    let architecture = image.object().map(|object| object.architecture());
    let mut listings = Vec::new();
    for ((start, end), hits) in functions {
        if hits.samples < hot_samples {
            continue;
        }
        let Some(code) = image.bytes_at(&(start..end)) else { continue };
        let mut instructions = match architecture {
            Some(Architecture::X86_64) => x86_64(code, start, table),
            Some(Architecture::Aarch64) => aarch64(code, start),
            _ => continue,
        };
        if end - start > LONGEST_WHOLE_BYTES {
            keep_near(&mut instructions, hits.addresses);
        }
        listings.push(Listing { symbol_address: start, instructions });
    }
    listings
}

fn keep_near(instructions: &mut Vec<(u64, u8, String)>, mut sampled: Vec<u64>) {
    sampled.sort_unstable();
    instructions.retain(|&(address, ..)| {
        let next = sampled.get(sampled.partition_point(|&other| other + NEAR_BYTES < address));
        next.is_some_and(|&other| other < address + NEAR_BYTES)
    });
}

fn x86_64(code: &[u8], start: u64, table: &SymbolTable) -> Vec<(u64, u8, String)> {
    let mut formatter = IntelFormatter::new();
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    options.set_show_branch_size(false);
    options.set_space_after_operand_separator(true);
    options.set_first_operand_char_index(8);
    let format = |instruction: iced_x86::Instruction| {
        let mut text = String::new();
        formatter.format(&instruction, &mut text);
        let leaves = matches!(instruction.flow_control(), FlowControl::Call | FlowControl::UnconditionalBranch);
        if leaves
            && let Some(symbol) = table.find(instruction.near_branch_target())
            && symbol.range.start != start
        {
            text += &format!(" <{}>", names::short(&demangle(&symbol.name)));
        }
        (instruction.ip(), instruction.len() as u8, text)
    };
    Decoder::with_ip(64, code, start, DecoderOptions::NONE).into_iter().map(format).collect()
}

fn aarch64(code: &[u8], start: u64) -> Vec<(u64, u8, String)> {
    let decoder = yaxpeax_arm::armv8::a64::InstDecoder::default();
    let text = |word| {
        decoder.decode(&mut U8Reader::new(word)).map_or("(unknown)".into(), |instruction| instruction.to_string())
    };
    let addresses = (start..).step_by(AARCH64_INSTRUCTION_BYTES);
    let words = code.chunks_exact(AARCH64_INSTRUCTION_BYTES);
    words.zip(addresses).map(|(word, address)| (address, word.len() as u8, text(word))).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn aarch64_words_are_decoded_one_by_one() {
        let listed = super::aarch64(b"\x00\x00\x01\x8b\xff\xff\xff\xff\xc0\x03\x5f\xd6", 0x400);
        let expected = [(0x400, "add x0, x0, x1"), (0x404, "(unknown)"), (0x408, "ret")];
        assert_eq!(listed, expected.map(|(address, text)| (address, 4, text.to_string())));
    }
}
