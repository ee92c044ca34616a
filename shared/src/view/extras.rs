//! What the page's address holds besides a [`View`], which was released and cannot grow.

use super::View;
use super::url::{parse_spot, spot_text};
use crate::analysis::{FunctionRef, Spot, Transform};
use serde::{Deserialize, Serialize};

/// Older ones are forgotten, so that a link stays short enough to pass on.
const MOST_FOLDS: usize = 200;
const FOLDS: [(char, Fold); 3] = [('o', Fold::Opened), ('c', Fold::Closed), ('r', Fold::Revealed)];

#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Extras {
    /// The [identity](crate::profile::Identity::of_ids) of the profile whose ids the view names.
    pub owner: Option<String>,
    /// What was done to the rows of the call tree, the latest last.
    pub folds: Vec<(Spot, Fold)>,
    /// The tracks that are not as they start: pools opened, processes closed.
    pub toggled_tracks: Vec<u32>,
    /// Of the heat map's columns.
    pub period_ns: Option<u64>,
    /// Whether the side panel fills the page.
    pub is_panel_wide: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Fold {
    Opened,
    Closed,
    /// All the rows that lead to it were opened.
    Revealed,
}

impl Extras {
    pub fn add_fold(&mut self, spot: Spot, fold: Fold) {
        let is_overruled = |earlier: Fold| (earlier == Fold::Revealed) == (fold == Fold::Revealed);
        self.folds.retain(|&(other, earlier)| other != spot || !is_overruled(earlier));
        self.folds.push((spot, fold));
        if self.folds.len() > MOST_FOLDS {
            self.folds.remove(0);
        }
    }

    /// Whether these or the view name something by a number that would mean something else in another profile.
    pub fn name_ids(&self, view: &View) -> bool {
        let has_id = |transform: &Transform| match transform {
            Transform::FocusFunction(function) | Transform::Merge(function) | Transform::Drop(function) => {
                matches!(function, FunctionRef::Id(_))
            }
            other => matches!(other, Transform::FocusSubtree(_)),
        };
        view.filter.shape.transforms.iter().any(has_id)
            || !view.filter.samples.threads.is_empty()
            || view.zoom.is_some()
            || view.selection.is_some()
            || view.time_thread.is_some()
            || !self.folds.is_empty()
            || !self.toggled_tracks.is_empty()
    }

    /// The fragment of a view together with these.
    pub fn to_fragment(&self, view: &View) -> String {
        let mut pairs = form_urlencoded::Serializer::for_suffix(view.to_fragment(), 0);
        if !self.folds.is_empty() {
            let letter = |fold| FOLDS.iter().find(|(_, known)| *known == fold).map_or('o', |(letter, _)| *letter);
            let words =
                Vec::from_iter(self.folds.iter().map(|&(spot, fold)| format!("{}{}", letter(fold), spot_text(spot))));
            pairs.append_pair("rows", &words.join("_"));
        }
        if !self.toggled_tracks.is_empty() {
            pairs.append_pair("tracks", &Vec::from_iter(self.toggled_tracks.iter().map(u32::to_string)).join("."));
        }
        if let Some(period_ns) = self.period_ns {
            pairs.append_pair("period", &period_ns.to_string());
        }
        if self.is_panel_wide {
            pairs.append_pair("wide", "1");
        }
        if let Some(owner) = &self.owner {
            pairs.append_pair("of", owner);
        }
        pairs.finish()
    }

    /// Takes the fragment alone, or a whole URL.
    pub fn from_fragment(fragment: &str) -> Self {
        let fragment = fragment.split_once('#').map_or(fragment, |(_, fragment)| fragment);
        let mut extras = Self::default();
        for (key, text) in form_urlencoded::parse(fragment.as_bytes()) {
            match &*key {
                "rows" => extras.folds = text.split('_').filter_map(parse_fold).take(MOST_FOLDS).collect(),
                "tracks" => extras.toggled_tracks = text.split('.').filter_map(|id| id.parse().ok()).collect(),
                "period" => extras.period_ns = text.parse().ok(),
                "wide" => extras.is_panel_wide = text == "1",
                "of" => extras.owner = Some(text.into()),
                _ => {}
            }
        }
        extras
    }
}

fn parse_fold(word: &str) -> Option<(Spot, Fold)> {
    FOLDS.into_iter().find_map(|(letter, fold)| Some((parse_spot(word.strip_prefix(letter)?)?, fold)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn extras_survive_the_url_and_leave_the_view_as_it_is() {
        for seed in 0..100 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut extras = Extras {
                owner: random.bool().then(|| "0a1b".into()),
                folds: Vec::new(),
                toggled_tracks: (0..random.u32(..3)).collect(),
                period_ns: random.bool().then_some(500),
                is_panel_wide: random.bool(),
            };
            for _ in 0..random.usize(..300) {
                let spot = Spot { stack: random.u32(..900).into(), from: random.bool().then(|| 7.into()) };
                extras.add_fold(spot, FOLDS[random.usize(..3)].1);
            }
            let view = View { inverted: random.bool(), ..View::default() };
            let fragment = extras.to_fragment(&view);
            assert_eq!((Extras::from_fragment(&fragment), View::from_fragment(&fragment)), (extras, view), "{seed}");
        }
    }
}
