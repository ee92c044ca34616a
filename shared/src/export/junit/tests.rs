use super::*;
use crate::profile::jvm::fixtures::{invocation, profile_of, random_datum};
use crate::profile::jvm::{Class, Constructor, Facts, Field, Step};

fn with_order_class(mut profile: Profile, field: &str) -> Profile {
    let fields = vec![Field {
        name: "amount".into(),
        type_name: "long".into(),
        getter: Some(field.into()),
        setter: Some(field.into()),
        ..Field::default()
    }];
    let class =
        Class { name: "shop.Order".into(), constructors: vec![Constructor::default()], fields, ..Class::default() };
    profile.meta.set_jvm_facts(&Facts { classes: [(class.name.clone(), class)].into(), ..Facts::default() });
    profile
}

fn all_sources(plan: &Plan) -> Vec<String> {
    plan.cases.iter().flat_map(|case| case.drafts.iter().map(move |draft| source("T", &[(case, draft)]))).collect()
}

/// What the compiler takes for code: it reads `\uXXXX` first, and then drops literals.
fn code_outside_literals(source: &str) -> String {
    assert!(source.is_ascii() || !source.contains('\u{202e}'));
    for escape in ["\\u000a", "\\u000d", "\\u0022", "\\u0027", "\\u005c"] {
        assert!(!source.replace("\\\\", "").contains(escape), "{source}");
    }
    let mut code = String::new();
    let mut characters = source.chars();
    while let Some(character) = characters.next() {
        if character != '"' && character != '\'' {
            code.push(character);
            continue;
        }
        while let Some(inner) = characters.next().filter(|&inner| inner != character) {
            assert_ne!(inner, '\n', "{source}");
            if inner == '\\' {
                characters.next();
            }
        }
    }
    code
}

#[test]
fn no_text_of_a_profile_becomes_code() {
    let pieces = ["\"", "\\", "\\u0022", "\n", "'", "*/", "{}", "\u{202e}", ", ", ".then", "é"];
    let text = |random: &mut fastrand::Rng| {
        format!("{});PLANTED(", String::from_iter((0..3).map(|_| pieces[random.usize(..pieces.len())])))
    };
    let mut written = 0;
    for seed in 0..3000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut call = invocation(random_datum(&mut random, &text, 2), random_datum(&mut random, &text, 2));
        let name = if random.u8(..4) == 0 { text(&mut random) } else { "save".into() };
        let arguments = vec![(text(&mut random), random_datum(&mut random, &text, 1))];
        let result = Some(random_datum(&mut random, &text, 1));
        call.steps.push(Step {
            on: random.u32(1..6),
            owner: text(&mut random),
            name,
            types: vec![text(&mut random)],
            arguments,
            result,
            ..Step::default()
        });
        if random.bool() {
            call.thrown = Some(Datum::Object {
                id: 9,
                class: text(&mut random),
                fields: vec![("message".into(), Datum::Text(text(&mut random)))],
            });
        }
        let accessor = if random.bool() { text(&mut random) } else { "amount".into() };
        for source in all_sources(&Plan::new(&with_order_class(profile_of(&[call]), &accessor), None, 10)) {
            assert!(!code_outside_literals(&source).contains(";PLANTED("), "seed {seed}:\n{source}");
            written += 1;
        }
    }
    assert!(written > 1000, "{written}");
}

#[test]
fn a_cap_keeps_one_of_each_way_first_and_repeats_count_once() {
    let mut calls = Vec::from_iter((1..=20).map(|number| invocation(Datum::Int(number % 10 + 1), Datum::Int(7))));
    calls.push(invocation(Datum::Null, Datum::Int(7)));
    calls.push(invocation(Datum::Cut { reason: "it is deep".into(), start: None }, Datum::Int(7)));
    let plan = Plan::new(&profile_of(&calls), None, 3);
    assert_eq!((plan.calls, plan.distinct, plan.cases.len()), (22, 12, 3));
    assert_eq!(plan.cases.len() + plan.over_cap + plan.left_out.values().sum::<usize>(), plan.distinct);
    assert!(
        all_sources(&plan)[1].contains("assertEquals(7, result);")
            && all_sources(&plan)[1].contains("Pricing.total(null)")
    );
}

#[test]
fn a_call_that_would_reach_the_real_database_gets_no_test() {
    let mut call = invocation(Datum::Int(1), Datum::Int(2));
    call.steps.push(Step { kind: StepKind::Sql, title: Some("delete from orders".into()), ..Step::default() });
    let plan = Plan::new(&profile_of(&[call]), None, 10);
    assert!(plan.cases.is_empty() && plan.left_out.keys().all(|reason| reason.contains("database")));
}
