//! A tree that is written one node a line, each indented further than its parent.

/// The nodes from the root down to the one that was read last.
pub struct Outline<T>(Vec<(usize, T)>);

impl<T> Default for Outline<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Copy> Outline<T> {
    /// The parent of the next node, which is indented so far.
    pub fn parent_at(&mut self, indent: usize) -> Option<T> {
        while self.0.pop_if(|(known, _)| *known >= indent).is_some() {}
        self.0.last().map(|&(_, node)| node)
    }

    pub fn add(&mut self, indent: usize, node: T) {
        self.0.push((indent, node));
    }
}
