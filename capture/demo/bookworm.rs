//! Bookworm invents a library, indexes it and answers searches.
//! It is slow in the ways that real programs are, so there is something to find.

use std::collections::HashMap;

const SYLLABLES: [&str; 12] = ["an", "be", "cor", "da", "el", "fi", "gu", "ho", "is", "ka", "lu", "mo"];

struct Random(u64);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        (self.0 % limit as u64) as usize
    }
}

fn invent_word(random: &mut Random) -> String {
    let length = 1 + random.below(4);
    (0..length).map(|_| SYLLABLES[random.below(SYLLABLES.len())]).collect()
}

#[inline(never)]
fn write_book(random: &mut Random, words: usize) -> String {
    let mut text = String::new();
    for count in 1..=words {
        let stop = if count % 11 == 0 { "." } else { "" };
        text += &format!("{}{stop} ", invent_word(random));
    }
    text
}

#[inline(never)]
fn split_words(text: &str) -> Vec<String> {
    let words = text.split(|c: char| !c.is_alphabetic());
    words.filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
}

/// The different words of a book, in order of appearance.
#[inline(never)]
fn vocabulary(words: &[String]) -> Vec<&String> {
    let mut seen = Vec::new();
    for word in words {
        // A set would answer this at once. A list is searched from the start.
        if !seen.contains(&word) {
            seen.push(word);
        }
    }
    seen
}

#[derive(Default)]
struct Index {
    books_by_word: HashMap<String, Vec<usize>>,
}

impl Index {
    #[inline(never)]
    fn add_book(&mut self, number: usize, text: &str) {
        let words = split_words(text);
        for word in vocabulary(&words) {
            self.books_by_word.entry(word.clone()).or_default().push(number);
        }
    }

    /// The known word that is closest to a misspelt one.
    #[inline(never)]
    fn suggest(&self, query: &str) -> Option<&String> {
        self.books_by_word.keys().min_by_key(|word| edit_distance(query, word))
    }

    #[inline(never)]
    fn most_common(&self) -> Option<&String> {
        let mut words: Vec<_> = self.books_by_word.iter().collect();
        words.sort_by(|a, b| b.1.len().cmp(&a.1.len()).then(a.0.cmp(b.0)));
        words.first().map(|(word, _)| *word)
    }
}

#[inline(never)]
fn edit_distance(from: &str, to: &str) -> usize {
    let mut row: Vec<usize> = (0..=to.len()).collect();
    for (i, a) in from.bytes().enumerate() {
        let mut diagonal = std::mem::replace(&mut row[0], i + 1);
        for (j, b) in to.bytes().enumerate() {
            let cost = (diagonal + usize::from(a != b)).min(row[j] + 1).min(row[j + 1] + 1);
            diagonal = std::mem::replace(&mut row[j + 1], cost);
        }
    }
    row[to.len()]
}

#[inline(never)]
fn build_index(random: &mut Random) -> Index {
    let mut index = Index::default();
    for number in 0..400 {
        let text = write_book(random, 3000);
        index.add_book(number, &text);
    }
    index
}

#[inline(never)]
fn answer_searches(index: &Index, random: &mut Random) -> usize {
    let mut answered = 0;
    for search in 0..150 {
        let typo = invent_word(random) + "x";
        answered += usize::from(index.suggest(&typo).is_some());
        if search % 4 == 0 {
            answered += usize::from(index.most_common().is_some());
        }
    }
    answered
}

fn main() {
    let mut random = Random(0x2545_f491_4f6c_dd1d);
    let index = build_index(&mut random);
    let answered = answer_searches(&index, &mut random);
    eprintln!("bookworm: {} words indexed, {answered} searches answered", index.books_by_word.len());
}
