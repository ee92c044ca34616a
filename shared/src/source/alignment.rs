//! Which lines of two versions of a file are the same line.

use super::SourceText;
use foldhash::HashSet;
use similar::{Algorithm, DiffTag};

/// The work of aligning grows with the square of the differences. Past this many, the versions share no line.
const MOST_DIFFERENCES: usize = 10_000;

/// One line's number before and after. An added line has none before, and a removed one none after.
pub(crate) type Numbers = [Option<u32>; 2];

pub(crate) struct Alignment {
    /// In the order of a unified diff.
    pub rows: Vec<Numbers>,
    /// For each side, the row of each of its lines.
    row_of_line: [Vec<usize>; 2],
}

impl Alignment {
    pub fn new(texts: [Option<&SourceText>; 2]) -> Self {
        let [old, new] = texts.map(|text| text.map(SourceText::bare_lines).unwrap_or_default());
        let old_set = HashSet::from_iter(&old);
        let new_set = HashSet::from_iter(&new);
        let operations = if old_set.symmetric_difference(&new_set).count() > MOST_DIFFERENCES {
            vec![(DiffTag::Replace, 0..old.len(), 0..new.len())]
        } else {
            let operations = similar::capture_diff_slices(Algorithm::Patience, &old, &new);
            operations.iter().map(similar::DiffOp::as_tag_tuple).collect()
        };
        let mut rows = Vec::new();
        for (tag, old_range, new_range) in operations {
            let [old_numbers, new_numbers] =
                [old_range, new_range].map(|range| range.map(|index| Some(index as u32 + 1)));
            if tag == DiffTag::Equal {
                rows.extend(old_numbers.zip(new_numbers).map(Numbers::from));
            } else {
                rows.extend(old_numbers.map(|number| [number, None]));
                rows.extend(new_numbers.map(|number| [None, number]));
            }
        }
        let row_of_line = [0, 1].map(|side| (0..rows.len()).filter(|&row| rows[row][side].is_some()).collect());
        Self { rows, row_of_line }
    }

    pub fn row_of(&self, side: usize, line: u32) -> Option<usize> {
        self.row_of_line[side].get((line as usize).checked_sub(1)?).copied()
    }

    pub fn is_changed(&self, row: usize) -> bool {
        self.rows[row].contains(&None)
    }

    /// The share of the longer version's lines that the other has too.
    pub fn likeness(&self) -> f64 {
        let same = (0..self.rows.len()).filter(|&row| !self.is_changed(row)).count();
        same as f64 / self.row_of_line[0].len().max(self.row_of_line[1].len()).max(1) as f64
    }

    /// The line that an old one has become. Where as many lines were added as removed, each was edited in its place.
    pub fn line_after(&self, line_before: u32) -> Option<u32> {
        let row = self.row_of(0, line_before)?;
        if !self.is_changed(row) {
            return self.rows[row][1];
        }
        let is_removed = |numbers: &&Numbers| numbers[1].is_none();
        let first = row - self.rows[..row].iter().rev().take_while(is_removed).count();
        let removed = self.rows[first..].iter().take_while(is_removed).count();
        let added = self.rows[first + removed..].iter().take_while(|numbers| numbers[0].is_none()).count();
        if added == removed { self.rows[row + removed][1] } else { None }
    }
}
