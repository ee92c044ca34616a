//! The analysis against a slow, plain version that keeps each sample as a list of frames.

use super::*;
use crate::fixtures::{profile, random_profile};
use crate::profile::*;
use crate::text::names;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

fn scope(profile: &Rc<Profile>, filter: &Filter) -> Rc<Scope> {
    let shape = Shape::new(profile, &classify::kinds(profile), &filter.shape);
    Rc::new(Scope::new(profile.clone(), shape.into(), profile.metrics()[0], &filter.samples))
}

/// Own and total weight of every path of names in a tree.
type Drawn = BTreeMap<Vec<String>, (f64, f64)>;

fn draw(tree: &mut Tree) -> Drawn {
    let mut drawn = Drawn::new();
    let mut pending = vec![(Tree::root(), Vec::new())];
    while let Some((node, path)) = pending.pop() {
        for child in tree.children(node) {
            let name = tree.scope.shape.groups[tree.nodes[child].group.unwrap()].name.clone();
            let path = [&path[..], &[name]].concat();
            assert_eq!(tree.locate(tree.spot(child).unwrap()), Some(child), "{path:?}");
            drawn.insert(path.clone(), (tree.nodes[child].own.weight, tree.nodes[child].total.weight));
            pending.push((child, path));
        }
    }
    drawn
}

#[derive(Clone)]
struct PlainFrame {
    name: String,
    frame: Frame,
    stack: StackId,
}

fn frames_of(profile: &Profile, stack: StackId) -> Vec<PlainFrame> {
    let plain = |stack| {
        let frame = *profile.leaf(stack);
        PlainFrame { name: profile.function_name(frame.function).into(), frame, stack }
    };
    profile.ancestry(stack).map(plain).collect::<Vec<_>>().into_iter().rev().collect()
}

fn transformed(profile: &Profile, stack: StackId, transforms: &[Transform]) -> Option<Vec<PlainFrame>> {
    let mut frames = frames_of(profile, stack);
    let mut generic = false;
    for (index, transform) in transforms.iter().enumerate() {
        let name_of = |function: &FunctionRef| match function {
            FunctionRef::Id(id) if generic => names::generic(profile.function_name(*id)),
            FunctionRef::Id(id) => profile.function_name(*id).into(),
            FunctionRef::Named(name) => name.clone(),
        };
        match transform {
            Transform::FocusSubtree(end) => {
                let path = transformed(profile, end.stack, &transforms[..index]).filter(|path| !path.is_empty())?;
                let on_path = frames.len() >= path.len() && path.iter().zip(&frames).all(|(a, b)| a.name == b.name);
                frames = on_path.then(|| frames[path.len() - 1..].to_vec())?;
            }
            Transform::FocusFunction(function) => {
                frames = frames[frames.iter().position(|frame| frame.name == name_of(function))?..].to_vec();
            }
            Transform::Merge(function) => frames.retain(|frame| frame.name != name_of(function)),
            Transform::Drop(function) if frames.iter().any(|frame| frame.name == name_of(function)) => return None,
            Transform::Drop(_) => {}
            Transform::CollapseRecursion => {
                for frame in std::mem::take(&mut frames) {
                    frames.truncate(frames.iter().position(|outer| outer.name == frame.name).unwrap_or(frames.len()));
                    frames.push(frame);
                }
            }
            Transform::CollapseModule(module) => {
                let inside = |frame: &PlainFrame| classify::package(profile, frame.frame.function) == module;
                frames.dedup_by(|inner, outer| inside(inner) && inside(outer));
            }
            Transform::HideInlined => frames.retain(|frame| !frame.frame.inlined),
            Transform::HidePlumbing => frames.retain(|frame| !frame.name.starts_with("core::iter")),
            Transform::MergeGenerics => {
                generic = true;
                frames.iter_mut().for_each(|frame| frame.name = names::generic(&frame.name));
            }
        }
    }
    Some(frames)
}

fn plain_samples(profile: &Profile, filter: &Filter) -> Vec<(Vec<PlainFrame>, f64)> {
    let (stream, SampleFilter { threads, range_ns, .. }) = (&profile.streams[0], &filter.samples);
    let sample = |row: usize| {
        let time = stream.time_ns.as_ref().unwrap()[row];
        let chosen = (threads.is_empty() || threads.contains(&stream.thread[row]))
            && range_ns.is_none_or(|(start, end)| (start..end).contains(&time));
        let mut frames = transformed(profile, stream.stack[row], &filter.shape.transforms).filter(|_| chosen)?;
        if filter.shape.my_code && frames.iter().any(|frame| frame.frame.file.is_some()) {
            frames.retain(|frame| frame.frame.file.is_some());
        }
        for frame in &mut frames {
            let module = classify::package(profile, frame.frame.function);
            frame.name = match filter.shape.group_by {
                GroupBy::Function => continue,
                GroupBy::Line => format!("{}:{}", frame.name, frame.frame.line.unwrap()),
                GroupBy::File if module == "app" => "/src/app.c".into(),
                GroupBy::File => format!("[{module}, no file]"),
                GroupBy::Module => module.into(),
            };
        }
        if matches!(filter.shape.group_by, GroupBy::File | GroupBy::Module) {
            frames.reverse();
            frames.dedup_by(|a, b| a.name == b.name);
            frames.reverse();
        }
        Some((frames, stream.weight(&stream.metrics[0], row)))
    };
    (0..stream.len()).filter_map(sample).collect()
}

fn draw_plainly(samples: &[(Vec<PlainFrame>, f64)], centre: Option<&str>, upward: bool) -> Drawn {
    let mut drawn = Drawn::new();
    for (frames, weight) in samples {
        let names: Vec<_> = frames.iter().map(|frame| frame.name.clone()).collect();
        let (path, own_at) = match (centre.map(|centre| names.iter().position(|name| name == centre)), upward) {
            (Some(None), _) => continue,
            (None, true) => (names.iter().rev().cloned().collect(), Some(1)),
            // The outermost call has own time only where it is the leaf.
            (Some(Some(at)), true) => {
                (names[..=at].iter().rev().cloned().collect(), (at + 1 == names.len()).then_some(1))
            }
            (at, false) => (names[at.flatten().unwrap_or(0)..].to_vec(), Some(names.len() - at.flatten().unwrap_or(0))),
        };
        for length in 1..=path.len() {
            let costs = drawn.entry(path[..length].to_vec()).or_default();
            *costs = (costs.0 + if own_at == Some(length) { *weight } else { 0.0 }, costs.1 + weight);
        }
    }
    drawn
}

fn random_filter(profile: &Profile, random: &mut fastrand::Rng) -> Filter {
    let mut filter = Filter::default();
    for _ in 0..random.usize(..4) {
        let function = FunctionRef::Id(random.u32(..profile.functions.len() as u32).into());
        filter.shape.transforms.push(match random.u8(..9) {
            0 => Transform::FocusSubtree(Subtree {
                stack: random.u32(..profile.stacks.len() as u32).into(),
                group_by: GroupBy::Function,
                my_code: false,
            }),
            1 => Transform::FocusFunction(function),
            2 => Transform::Merge(function),
            3 => Transform::Drop(function),
            4 => Transform::CollapseRecursion,
            5 => Transform::CollapseModule(["app", "libc.so.6"][random.usize(..2)].into()),
            6 => Transform::HideInlined,
            7 => Transform::MergeGenerics,
            _ => Transform::HidePlumbing,
        });
    }
    filter.shape.my_code = random.u8(..4) == 0;
    filter.shape.group_by =
        [GroupBy::Function, GroupBy::Function, GroupBy::Line, GroupBy::File, GroupBy::Module][random.usize(..5)];
    filter.samples.threads = profile.threads.ids().filter(|_| random.u8(..3) == 0).collect();
    filter.samples.range_ns = (random.u8(..3) == 0).then(|| (random.u64(..500), random.u64(300..1000)));
    filter
}

#[test]
fn every_filter_and_tree_agrees_with_the_oracle() {
    for seed in 0..1500 {
        let profile = Rc::new(random_profile(seed));
        if profile.stacks.is_empty() {
            continue;
        }
        let filter = random_filter(&profile, &mut fastrand::Rng::with_seed(!seed));
        let context = format!("seed {seed}, {filter:?}");
        let (scope, samples) = (scope(&profile, &filter), plain_samples(&profile, &filter));
        assert_eq!(scope.support.total, samples.iter().map(|(_, weight)| weight).sum::<f64>(), "{context}");
        assert_eq!(
            scope.depth as usize,
            samples.iter().map(|(frames, _)| frames.len()).max().unwrap_or(0),
            "{context}"
        );

        let mut kinds = vec![(TreeKind::TopDown, None), (TreeKind::BottomUp, None)];
        if let Some(centre) = samples.iter().find_map(|(frames, _)| frames.last()) {
            let name = Some(centre.name.as_str());
            kinds.extend([(TreeKind::Callees(centre.stack), name), (TreeKind::Callers(centre.stack), name)]);
        }
        for (kind, centre) in kinds {
            let drawn = draw(&mut Tree::new(scope.clone(), kind, Order::Heaviest));
            assert_eq!(drawn, draw_plainly(&samples, centre, kind.is_upward()), "{kind:?}, {context}");
        }

        let (mut groups, mut places) = (BTreeMap::new(), BTreeMap::new());
        for (frames, weight) in &samples {
            for name in BTreeSet::from_iter(frames.iter().map(|frame| frame.name.clone())) {
                *groups.entry(name).or_insert(0.0) += weight;
            }
            for place in BTreeSet::from_iter(frames.iter().filter_map(|frame| lines::place(&frame.frame))) {
                *places.entry(place).or_insert(0.0) += weight;
            }
        }
        let by_group =
            scope.by_group().into_iter().map(|(id, tally)| (scope.shape.groups[id].name.clone(), tally.total.weight));
        assert_eq!(BTreeMap::from_iter(by_group), groups, "{context}");
        let by_line =
            lines::of_all_paths(&scope, |_| true).into_iter().map(|cost| ((cost.file, cost.line), cost.total.weight));
        assert_eq!(BTreeMap::from_iter(by_line), places, "{context}");
    }
}

#[test]
fn focusing_on_a_box_keeps_just_its_samples_however_it_was_drawn() {
    for seed in 0..500 {
        let profile = Rc::new(random_profile(seed));
        let Some(&stack) = profile.streams[0].stack.first() else { continue };
        let mut filter = random_filter(&profile, &mut fastrand::Rng::with_seed(!seed));
        let mut tree = Tree::new(scope(&profile, &filter), TreeKind::TopDown, Order::Heaviest);
        let Some(node) = tree.locate(Spot::at(stack)) else { continue };
        let ShapeFilter { group_by, my_code, .. } = filter.shape;
        filter.shape.transforms.push(Transform::FocusSubtree(Subtree { stack, group_by, my_code }));
        assert_eq!(scope(&profile, &filter).support.total, tree.nodes[node].total.weight, "seed {seed}");
    }
}

#[test]
fn a_node_has_the_lines_of_its_own_call_path() {
    let profile = Rc::new(profile("main:1 a:5 work:10 7\nmain:1 a:5 work:11 1\nmain:2 b:8 work:11 20"));
    let mut tree = Tree::new(scope(&profile, &Filter::default()), TreeKind::TopDown, Order::Alphabetical);
    let under_a = tree.locate(Spot::at(profile.streams[0].stack[0])).unwrap();
    let lines = lines::of_node(&tree, under_a);
    assert_eq!(Vec::from_iter(lines.iter().map(|cost| (cost.line, cost.own.samples))), [(10, 7), (11, 1)]);
    assert_eq!(lines::costliest(&lines).unwrap().line, 10);
}

#[test]
fn my_code_keeps_a_cut_stack_marked() {
    let profile = Rc::new(profile("[cut] x@libc.so.6 work y@libc.so.6 3"));
    let filter = Filter { shape: ShapeFilter { my_code: true, ..ShapeFilter::default() }, ..Filter::default() };
    let drawn = draw(&mut Tree::new(scope(&profile, &filter), TreeKind::TopDown, Order::Alphabetical));
    assert_eq!(drawn[&vec!["[cut stack]".to_string(), "work".into()]], (3.0, 3.0));
}

#[test]
fn a_very_deep_stack_overflows_nothing() {
    let profile = Rc::new(profile(&format!("{}1", "a b ".repeat(50_000))));
    let scope = scope(&profile, &Filter::default());
    assert_eq!((scope.depth, scope.by_group().len()), (100_000, 2));
    let mut tree = Tree::new(scope, TreeKind::TopDown, Order::Alphabetical);
    let leaf = tree.locate(Spot::at(profile.streams[0].stack[0])).unwrap();
    assert_eq!(tree.nodes[leaf].depth, 100_000);
}
