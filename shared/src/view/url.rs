//! A [`View`] as the fragment of a URL. Defaults are left out, and what cannot be read is ignored.

use super::*;
use crate::analysis::*;
use crate::profile::{Claim, SpanChoice, StackId};

const TABS: [(&str, Tab); 7] = [
    ("flame", Tab::Flame),
    ("time", Tab::Time),
    ("tree", Tab::Tree),
    ("functions", Tab::Functions),
    ("sandwich", Tab::Sandwich),
    ("heat", Tab::Heat),
    ("calls", Tab::Calls),
];
const PANELS: [(&str, Panel); 4] = [
    ("findings", Panel::Findings),
    ("source", Panel::Source),
    ("assembly", Panel::Assembly),
    ("closed", Panel::Closed),
];
const GROUPS: [(&str, GroupBy); 4] =
    [("function", GroupBy::Function), ("line", GroupBy::Line), ("file", GroupBy::File), ("module", GroupBy::Module)];
const COLUMNS: [(&str, Column); 4] =
    [("self", Column::Own), ("total", Column::Total), ("name", Column::Name), ("place", Column::Place)];
const SWITCHES: [(&str, Transform); 4] = [
    ("collapse-recursion", Transform::CollapseRecursion),
    ("hide-inlined", Transform::HideInlined),
    ("merge-generics", Transform::MergeGenerics),
    ("hide-plumbing", Transform::HidePlumbing),
];

/// The word for a value, unless it is the first of its table and so the default.
fn word<T: PartialEq>(table: &[(&str, T)], value: &T) -> Option<String> {
    table[1..].iter().find(|(_, known)| known == value).map(|(word, _)| word.to_string())
}

fn value<T: Clone>(table: &[(&str, T)], word: &str) -> Option<T> {
    table.iter().find(|(known, _)| *known == word).map(|(_, value)| value.clone())
}

fn id<I: From<u32>>(text: &str) -> Option<I> {
    text.parse::<u32>().ok().map(I::from)
}

pub(super) fn spot_text(spot: Spot) -> String {
    let stack = u32::from(spot.stack);
    spot.from.map_or(stack.to_string(), |from| format!("{stack}.{}", u32::from(from)))
}

pub(super) fn parse_spot(text: &str) -> Option<Spot> {
    let mut parts = text.split('.');
    Some(Spot { stack: id(parts.next()?)?, from: parts.next().and_then(id) })
}

fn target_text(target: Target) -> String {
    let tree = match target.tree {
        None => "all".into(),
        Some(TreeKind::TopDown) => "down".into(),
        Some(TreeKind::BottomUp) => "up".into(),
        Some(TreeKind::Callees(centre)) => format!("callees-{}", u32::from(centre)),
        Some(TreeKind::Callers(centre)) => format!("callers-{}", u32::from(centre)),
    };
    format!("{}-{tree}", spot_text(target.spot))
}

fn parse_target(text: &str) -> Option<Target> {
    let mut parts = text.split('-');
    let spot = parse_spot(parts.next()?)?;
    let tree = match (parts.next()?, parts.next().and_then(id::<StackId>)) {
        ("down", _) => Some(TreeKind::TopDown),
        ("up", _) => Some(TreeKind::BottomUp),
        ("callees", Some(centre)) => Some(TreeKind::Callees(centre)),
        ("callers", Some(centre)) => Some(TreeKind::Callers(centre)),
        _ => None,
    };
    Some(Target { spot, tree })
}

fn transform_text(transform: &Transform) -> String {
    let on = |verb: &str, function: &FunctionRef| match function {
        FunctionRef::Id(id) => format!("{verb}.{}", u32::from(*id)),
        FunctionRef::Named(name) => format!("{verb}-named.{name}"),
    };
    match transform {
        Transform::FocusSubtree(Subtree { stack, group_by, my_code }) => {
            format!(
                "subtree.{}.{}{}",
                u32::from(*stack),
                GROUPS[*group_by as usize].0,
                if *my_code { ".mine" } else { "" }
            )
        }
        Transform::FocusFunction(function) => on("focus", function),
        Transform::Merge(function) => on("merge", function),
        Transform::Drop(function) => on("drop", function),
        Transform::CollapseModule(module) => format!("collapse.{module}"),
        switch => SWITCHES.iter().filter(|(_, known)| known == switch).map(|(word, _)| *word).collect(),
    }
}

fn parse_transform(text: &str) -> Option<Transform> {
    let Some((verb, object)) = text.split_once('.') else {
        return value(&SWITCHES, text);
    };
    let (verb, function) = match verb.strip_suffix("-named") {
        Some(verb) => (verb, Some(FunctionRef::Named(object.into()))),
        None => (verb, id(object).map(FunctionRef::Id)),
    };
    match verb {
        "subtree" => {
            let mut parts = object.split('.');
            let (stack, group_by) =
                (id(parts.next()?)?, parts.next().and_then(|word| value(&GROUPS, word)).unwrap_or_default());
            Some(Transform::FocusSubtree(Subtree { stack, group_by, my_code: parts.next() == Some("mine") }))
        }
        "focus" => function.map(Transform::FocusFunction),
        "merge" => function.map(Transform::Merge),
        "drop" => function.map(Transform::Drop),
        "collapse" => Some(Transform::CollapseModule(object.into())),
        _ => None,
    }
}

/// Plain decimals, to 18 places. The standard parser's tables would be 14 kB of the page's download.
fn decimal(text: &str) -> Option<f64> {
    let (whole, places) = text.split_once('.').unwrap_or((text, "0"));
    let places = places.get(..places.len().min(18))?;
    Some(whole.parse::<u64>().ok()? as f64 + places.parse::<u64>().ok()? as f64 / 10u64.pow(places.len() as u32) as f64)
}

fn pair<T: PartialOrd>(text: &str, parse: fn(&str) -> Option<T>) -> Option<(T, T)> {
    let (start, end) = text.split_once('_')?;
    Some((parse(start)?, parse(end)?)).filter(|(start, end)| start < end)
}

impl View {
    pub fn to_fragment(&self) -> String {
        let Filter { samples, shape } = &self.filter;
        let flag = |on: bool| on.then(|| "1".to_string());
        let threads: Vec<_> = samples.threads.iter().map(|&thread| u32::from(thread).to_string()).collect();
        let pairs = [
            ("tab", word(&TABS, &self.tab)),
            ("metric", samples.metric.clone()),
            ("threads", (!threads.is_empty()).then(|| threads.join("."))),
            ("range", samples.range_ns.map(|(start, end)| format!("{start}_{end}"))),
            ("by", word(&GROUPS, &shape.group_by)),
            ("mine", flag(shape.my_code)),
            ("heaviest", flag(self.order == Order::Heaviest)),
            ("inverted", flag(self.inverted)),
            ("flame", flag(self.root_below)),
            ("shares", flag(self.shares)),
            ("search", Some(self.search.clone()).filter(|search| !search.is_empty())),
            ("zoom", self.zoom.map(spot_text)),
            ("window", self.window.map(|window| format!("{}_{}", window.start, window.end))),
            ("select", self.selection.map(target_text)),
            ("panel", word(&PANELS, &self.panel)),
            ("line", self.line.map(|line| line.to_string())),
            ("sort", word(&COLUMNS, &self.sort.column)),
            ("reversed", flag(self.sort.reversed)),
            ("thread", self.time_thread.map(|thread| u32::from(thread).to_string())),
        ];
        let given = pairs.into_iter().filter_map(|(key, value)| Some((key, value?)));
        let labels = samples.required_labels().map(|(key, value)| ("label", format!("{key}={value}")));
        let spans = samples.span_choice().map(|choice| ("span", choice.to_string()));
        let claims = self.filter.claims();
        let claims =
            claims.iter().map(|claim| (if claim.is_mine() { "is-mine" } else { "not-mine" }, claim.pattern().into()));
        let transforms = shape.transforms.iter().map(|transform| ("t", transform_text(transform)));
        let all = given.chain(labels).chain(spans).chain(claims).chain(transforms);
        form_urlencoded::Serializer::new(String::new()).extend_pairs(all).finish()
    }

    /// Takes the fragment alone, or a whole URL.
    pub fn from_fragment(fragment: &str) -> Self {
        let fragment = fragment.split_once('#').map_or(fragment, |(_, fragment)| fragment);
        let mut view = Self::default();
        for (key, text) in form_urlencoded::parse(fragment.as_bytes()) {
            let Filter { samples, shape } = &mut view.filter;
            let on = text == "1";
            match &*key {
                "tab" => view.tab = value(&TABS, &text).unwrap_or_default(),
                "metric" => samples.metric = Some(text.into()),
                "threads" => samples.threads = text.split('.').filter_map(id).collect(),
                "range" => samples.range_ns = pair(&text, |number| number.parse().ok()),
                "label" => samples.labels.extend(text.split_once('=').map(|(key, value)| (key.into(), value.into()))),
                "span" => samples.choose_spans(SpanChoice::parse(&text).as_ref()),
                "by" => shape.group_by = value(&GROUPS, &text).unwrap_or_default(),
                "mine" => shape.my_code = on,
                "is-mine" | "not-mine" if !text.is_empty() => {
                    view.filter.add_claims(&[Claim::new(key == "is-mine", &text)])
                }
                "t" => shape.transforms.extend(parse_transform(&text)),
                "heaviest" if on => view.order = Order::Heaviest,
                "inverted" => view.inverted = on,
                "flame" => view.root_below = on,
                "shares" => view.shares = on,
                "search" => view.search = text.into(),
                "zoom" => view.zoom = parse_spot(&text),
                "window" => view.window = pair(&text, decimal).map(|(start, end)| Window::fitted(start, end - start)),
                "select" => view.selection = parse_target(&text),
                "panel" => view.panel = value(&PANELS, &text).unwrap_or_default(),
                "line" => view.line = text.parse().ok(),
                "sort" => view.sort.column = value(&COLUMNS, &text).unwrap_or_default(),
                "reversed" => view.sort.reversed = on,
                "thread" => view.time_thread = id(&text),
                _ => {}
            }
        }
        view
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_view_survives_its_url() {
        assert_eq!(View::default().to_fragment(), "");
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let name: String = (0..random.usize(1..9))
                .map(|_| ['a', '.', '&', '#', '=', ' ', '+', 'é', '%'][random.usize(..9)])
                .collect();
            let stack = StackId::from(random.u32(..1000));
            let spot = Spot { stack, from: random.bool().then_some(stack) };
            let mut transforms = Vec::from(SWITCHES.map(|(_, switch)| switch));
            transforms.extend([
                Transform::FocusSubtree(Subtree { stack, group_by: GroupBy::File, my_code: random.bool() }),
                Transform::FocusFunction(FunctionRef::Id(7.into())),
                Transform::Merge(FunctionRef::Named(name.clone())),
                Transform::Drop(FunctionRef::Named("7".into())),
                Transform::CollapseModule(name.clone()),
            ]);
            random.shuffle(&mut transforms);
            let trees = [TreeKind::TopDown, TreeKind::BottomUp, TreeKind::Callers(stack), TreeKind::Callees(stack)];
            let view = View {
                filter: Filter {
                    samples: SampleFilter {
                        metric: Some(name.clone()),
                        threads: vec![3.into(), 1.into()],
                        range_ns: Some((5, u64::MAX)),
                        labels: vec![("wait".into(), name.clone())],
                    },
                    shape: ShapeFilter { transforms, my_code: random.bool(), group_by: GROUPS[random.usize(..4)].1 },
                },
                tab: TABS[random.usize(..6)].1,
                order: if random.bool() { Order::Heaviest } else { Order::Alphabetical },
                inverted: random.bool(),
                root_below: random.bool(),
                shares: random.bool(),
                search: name,
                zoom: Some(spot),
                window: Some(Window { start: 0.125, end: 0.75 }),
                selection: Some(Target { spot, tree: trees.get(random.usize(..5)).copied() }),
                panel: PANELS[random.usize(..4)].1,
                sort: Sort { column: COLUMNS[random.usize(..4)].1, reversed: random.bool() },
                time_thread: Some(2.into()),
                line: Some(9),
            };
            assert_eq!(
                View::from_fragment(&format!("http://host/?profile=a#{}", view.to_fragment())),
                view,
                "seed {seed}"
            );
        }
    }
}
