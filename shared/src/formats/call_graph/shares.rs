//! Splits whole numbers in proportion, so that nothing is gained or lost by rounding.

use crate::sorting::{Arrange, order_of};

fn part_of(amount: u64, share: u64, whole: u128) -> u64 {
    (u128::from(amount) * u128::from(share)).checked_div(whole).unwrap_or(0) as u64
}

fn sum(values: &[u64]) -> u128 {
    values.iter().copied().map(u128::from).sum()
}

/// Parts that add up to `amount`, in the proportions of `shares`. If all shares are zero, so are the parts.
pub fn apportion(amount: u64, shares: &[u64]) -> Vec<u64> {
    let whole = sum(shares);
    let mut parts = Vec::from_iter(shares.iter().map(|&share| part_of(amount, share, whole)));
    if whole == 0 {
        return parts;
    }
    let left_over = (u128::from(amount) - sum(&parts)) as usize;
    let remainder = |index: usize| u128::from(amount) * u128::from(shares[index]) % whole;
    for index in order_of(shares.len(), &|a, b| remainder(b).cmp(&remainder(a))).into_iter().take(left_over) {
        parts[index] += 1;
    }
    parts
}

#[derive(Clone, Copy)]
pub struct Cell {
    pub row: usize,
    pub column: usize,
    pub amount: u64,
}

/// The cells of a table whose rows and columns have these sums, which must add up alike. Cells of at least `least` are
/// in proportion to both. The rest is put in no more cells than there are rows and columns.
pub fn spread(rows: &[u64], columns: &[u64], least: u64) -> Vec<Cell> {
    let whole = sum(rows);
    let row_order = order_of(rows.len(), &|a, b| rows[b].cmp(&rows[a]));
    let column_order = order_of(columns.len(), &|a, b| columns[b].cmp(&columns[a]));
    let mut left_in_row = rows.to_vec();
    let mut left_in_column = columns.to_vec();
    let mut cells = Vec::new();
    for &row in &row_order {
        for &column in &column_order {
            let amount = part_of(rows[row], columns[column], whole);
            if amount < least.max(1) {
                break;
            }
            left_in_row[row] -= amount;
            left_in_column[column] -= amount;
            cells.push(Cell { row, column, amount });
        }
    }

    let mut unfilled = column_order.into_iter().peekable();
    for row in row_order {
        while left_in_row[row] > 0
            && let Some(&column) = unfilled.peek()
        {
            let amount = left_in_row[row].min(left_in_column[column]);
            left_in_row[row] -= amount;
            left_in_column[column] -= amount;
            if amount > 0 {
                cells.push(Cell { row, column, amount });
            }
            if left_in_column[column] == 0 {
                unfilled.next();
            }
        }
    }

    cells.arrange_by_key(|cell| (cell.row, cell.column));
    cells.dedup_by(|later, kept| {
        let is_same = (later.row, later.column) == (kept.row, kept.column);
        if is_same {
            kept.amount += later.amount;
        }
        is_same
    });
    cells
}
