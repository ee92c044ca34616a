//! What the terminal view shows, and the moves within it.

use super::theme::Theme;
use emberline_shared::analysis::{Filter, Order, Spot, TreeKind};
use emberline_shared::query::*;
use emberline_shared::view::{Extras, Fold};
use std::ops::Range;
use std::rc::Rc;

/// The first selection is the last frame of the trunk, which is where this share of the samples passes through.
const TRUNK_SHARE: f64 = 0.9;
const MOST_TRUNK_FRAMES: usize = 300;

/// What covers the graph or the table.
#[derive(Clone, Copy, PartialEq)]
pub enum Cover {
    Source,
    Findings,
    Verdict,
    Help,
}

pub struct State {
    pub session: Session,
    pub view: View,
    pub extras: Extras,
    pub theme: Theme,
    pub cover: Option<Cover>,
    pub is_typing: bool,
    /// Said in the bottom line until the next key.
    pub notice: Option<String>,
    /// The first row in view of the graph or the table, and of a cover.
    pub top: u32,
    pub cover_top: u32,
    /// How many rows the last frame had for them.
    pub height: u32,
    /// The row that the cursor is on among callers and callees, or among findings.
    pub cursor: usize,
    pub next_match: usize,
    /// Whether the user has chosen a frame yet.
    pub has_moved: bool,
    last_reading: Option<(DetailsQuery, Option<Rc<Reading>>)>,
}

impl State {
    pub fn new(session: Session, mut view: View, extras: &Extras) -> Self {
        if !matches!(view.tab, Tab::Flame | Tab::Tree | Tab::Functions | Tab::Sandwich) {
            view.tab = Tab::Flame;
        }
        view.window = None;
        let mut state = Self {
            cover: extras.is_panel_wide.then_some(Cover::Source),
            session,
            extras: extras.clone(),
            theme: Theme::of_terminal(),
            is_typing: false,
            notice: None,
            top: 0,
            cover_top: 0,
            height: 1,
            cursor: 0,
            next_match: 0,
            has_moved: view.selection.is_some(),
            last_reading: None,
            view,
        };
        if state.view.selection.is_none() {
            state.select_end_of_trunk();
        }
        state
    }

    /// The fragment of the page's address for the same view.
    pub fn fragment(&mut self) -> String {
        self.extras.is_panel_wide = self.cover == Some(Cover::Source);
        if self.cover == Some(Cover::Findings) {
            self.view.panel = Panel::Findings;
        }
        let names_ids = self.extras.name_ids(&self.view);
        self.extras.owner = names_ids.then(|| self.session.profile.identity().of_ids);
        self.extras.to_fragment(&self.view)
    }

    pub fn filter(&self) -> Filter {
        self.view.filter.clone()
    }

    /// A table's tree is always by weight.
    pub fn order(&self) -> Order {
        if self.view.tab == Tab::Flame { self.view.order } else { Order::Heaviest }
    }

    /// Unlike a click in the page, it leaves a closed panel closed.
    pub fn select(&mut self, target: Target) {
        let was_closed = self.view.panel == Panel::Closed;
        self.view.select(target);
        if was_closed {
            self.view.panel = Panel::Closed;
        }
    }

    /// The selected frame in full. `None` if nothing is selected, or the filter has taken it away.
    pub fn reading(&mut self) -> Option<Rc<Reading>> {
        let query =
            DetailsQuery { filter: self.filter(), target: self.view.selection?, order: self.order(), whole: true };
        if self.last_reading.as_ref().is_none_or(|(last, _)| *last != query) {
            let reading = ReadingQuestion(query.clone()).answer(&mut self.session);
            self.last_reading = Some((query, reading.map(Rc::new)));
        }
        self.last_reading.as_ref()?.1.clone()
    }

    /// Moves in the graph. Says whether there was a frame that way.
    pub fn step(&mut self, step: Step) -> bool {
        let kind = self.view.tree_kind();
        let query = StepQuery { filter: self.filter(), kind, order: self.order(), from: self.view.selection, step };
        let Some(spot) = query.answer(&mut self.session) else { return false };
        self.select(Target { spot, tree: Some(kind) });
        true
    }

    fn select_end_of_trunk(&mut self) {
        let tree = self.session.tree(&self.view.filter, self.view.tree_kind(), self.order());
        let tree = &mut *tree.borrow_mut();
        let mut node = emberline_shared::analysis::Tree::root();
        let least = TRUNK_SHARE * tree.nodes[node].total.weight;
        for depth in 0..MOST_TRUNK_FRAMES {
            let children = Vec::from_iter(tree.children(node));
            let heaviest =
                children.into_iter().max_by(|&a, &b| tree.nodes[a].total.weight.total_cmp(&tree.nodes[b].total.weight));
            match heaviest {
                Some(child) if depth == 0 || tree.nodes[child].total.weight >= least => node = child,
                _ => break,
            }
        }
        if let Some(spot) = tree.spot(node) {
            self.select(Target { spot, tree: Some(tree.kind) });
            // A row or two of the trunk stay in view, for the bearings.
            self.top = if self.view.tab == Tab::Flame { tree.nodes[node].depth.saturating_sub(2) } else { 0 };
        }
    }

    /// Of the function table or of the call tree.
    pub fn table(&mut self, rows: Range<u32>) -> TableRows {
        let kind = match self.view.tab {
            Tab::Tree => TableKind::Tree(self.view.tree_kind(), Vec::new()),
            _ => TableKind::Functions(self.view.sort),
        };
        let query = TableQuery {
            filter: self.filter(),
            kind,
            search: self.view.search.clone(),
            selection: self.view.selection,
            rows,
        };
        RowsQuestion(query, self.extras.folds.clone()).answer(&mut self.session)
    }

    pub fn move_in_table(&mut self, rows: i64) {
        let table = self.table(0..0);
        let Some(last) = table.count.checked_sub(1) else { return };
        let row = table.selected.map_or(0, |row| (i64::from(row) + rows).clamp(0, last.into()) as u32);
        if let Some(found) = self.table(row..row + 1).rows.first() {
            self.select(found.target);
        }
    }

    /// Opens or closes the selected row of the call tree. One that is so already leads on to its child or its parent.
    pub fn fold(&mut self, fold: Fold) {
        let Some(row) = self.table(0..0).selected else { return };
        let Some(found) = self.table(row..row + 1).rows.pop() else { return };
        if found.open == Some(fold == Fold::Closed) {
            self.extras.add_fold(found.target.spot, fold);
        } else {
            self.step(if fold == Fold::Closed { Step::Parent } else { Step::Child });
        }
    }

    /// The callers of the selected function, and its callees.
    pub fn neighbours(&mut self) -> Option<[Drill; 2]> {
        let function = self.reading()?.function;
        let filter = self.view.filter.grouped_by(emberline_shared::analysis::GroupBy::Function);
        let functions = [self.session.scope(&filter).shape.paths.canonical[function]];
        let question = DrillQuestion::new(Arrangement::Callers(String::new()), 0.0);
        Some([
            question.callers_of(&mut self.session, &filter, &functions),
            question.callees_of(&mut self.session, &filter, &functions),
        ])
    }

    pub fn matches(&mut self) -> Matches {
        let by_function = matches!(self.view.tab, Tab::Functions | Tab::Sandwich) || self.view.inverted;
        MatchQuery { filter: self.filter(), search: self.view.search.clone(), by_function }.answer(&mut self.session)
    }

    /// Goes to the match that lies some steps on from the last one visited.
    pub fn visit_match(&mut self, steps: isize) {
        let spots = if self.view.search.is_empty() { Vec::new() } else { self.matches().spots };
        if spots.is_empty() {
            self.notice = Some("Nothing matches. / starts a search.".into());
            return;
        }
        self.has_moved = true;
        self.next_match = (self.next_match as isize + steps).rem_euclid(spots.len() as isize) as usize;
        self.notice = Some(format!("Match {} of {}", self.next_match + 1, spots.len()));
        self.select(Target { spot: spots[self.next_match], tree: self.tree_of_tab() });
    }

    pub fn tree_of_tab(&self) -> Option<TreeKind> {
        matches!(self.view.tab, Tab::Flame | Tab::Tree).then(|| self.view.tree_kind())
    }

    /// After a change of tab or direction, puts the selection where that view has it, so that the figures below are
    /// those of the row or the box that is marked.
    pub fn settle_selection(&mut self) {
        let Some(target) = self.view.selection else { return };
        let Some(kind) = self.tree_of_tab() else {
            self.view.selection = Some(Target { spot: Spot::at(target.spot.stack), tree: None });
            return;
        };
        let order = self.order();
        let spot = locate(&mut self.session, &self.view.filter, kind, order, target);
        self.view.selection = spot.map(|spot| Target { spot, tree: Some(kind) });
    }

    /// Scrolls no further than brings a row into view.
    pub fn reveal(&mut self, row: u32) {
        self.top = self.top.clamp((row + 1).saturating_sub(self.height.max(1)), row);
    }
}
