//! Which sampled allocations were live when the most bytes were, and which the program never freed.

use super::recording::Recording;
use emberline_shared::profile::{MetricName, Stream};
use std::ops::Range;

struct Block {
    lifetime_ns: Range<u64>,
    bytes: f64,
    is_leaked: bool,
}

/// The streams of `live-at-peak` and `live-at-exit`.
pub fn streams(allocations: &Stream, recording: &Recording) -> [Stream; 2] {
    let blocks = blocks_of(allocations, recording);
    let peak_ns = time_of_peak(&blocks);
    let subset = |name: MetricName, is_live: &dyn Fn(&Block) -> bool| {
        let rows: Vec<_> = (0..blocks.len()).filter(|&row| is_live(&blocks[row])).collect();
        let mut stream = allocations.clone();
        stream.keep_rows(&rows);
        stream.metrics[0].name = name.to_string();
        stream
    };
    [
        subset(MetricName::LiveAtPeak, &|block| block.lifetime_ns.contains(&peak_ns)),
        subset(MetricName::LiveAtExit, &|block| block.is_leaked),
    ]
}

fn blocks_of(allocations: &Stream, recording: &Recording) -> Vec<Block> {
    let mut blocks = Vec::new();
    for (row, &time_ns) in allocations.time_ns.iter().flatten().enumerate() {
        let bytes = allocations.weight(&allocations.metrics[0], row);
        blocks.push(Block { lifetime_ns: time_ns..u64::MAX, bytes, is_leaked: true });
    }
    for free in &recording.frees {
        let block = &mut blocks[free.allocation];
        // A block lasts a moment at least, although its time was rounded.
        block.lifetime_ns.end = recording.since_start_ns(free.time_ns).max(block.lifetime_ns.start + 1);
        block.is_leaked = free.at_exit;
    }
    blocks
}

fn time_of_peak(blocks: &[Block]) -> u64 {
    /// Ordered by time. At one time, frees come before allocations.
    #[derive(PartialEq, Eq, PartialOrd, Ord)]
    struct Change {
        time_ns: u64,
        is_allocation: bool,
        block: usize,
    }
    let mut changes = Vec::new();
    for (block, Block { lifetime_ns, .. }) in blocks.iter().enumerate() {
        changes.push(Change { time_ns: lifetime_ns.start, is_allocation: true, block });
        changes.push(Change { time_ns: lifetime_ns.end, is_allocation: false, block });
    }
    changes.sort_unstable();
    let mut live_bytes = 0.0;
    let mut peak_bytes = 0.0;
    let mut peak_ns = 0;
    for change in changes {
        let bytes = blocks[change.block].bytes;
        live_bytes += if change.is_allocation { bytes } else { -bytes };
        if live_bytes > peak_bytes {
            peak_bytes = live_bytes;
            peak_ns = change.time_ns;
        }
    }
    peak_ns
}
