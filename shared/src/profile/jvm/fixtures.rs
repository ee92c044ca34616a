//! Profiles of a JVM's calls, for tests.

use super::{Datum, Invocation};
use crate::profile::*;

/// Each is a call of `shop.Pricing.total`, whose one parameter is an Object.
pub fn profile_of(invocations: &[Invocation]) -> Profile {
    let mut profile = crate::fixtures::profile("main total 1");
    let parameters = vec![Parameter { name: "given".into(), type_name: "java.lang.Object".into() }];
    let result_type = "java.lang.Object".into();
    let signature = Signature { name: "shop.Pricing.total".into(), language: Language::Cpp, parameters, result_type };
    profile.meta.calls.functions.push(signature);
    for invocation in invocations {
        let (thread, stack) = (0.into(), 1.into());
        let mut call =
            Call { function: 0, thread, stack, arguments: Vec::new(), returned: None, duration_ns: Some(1000) };
        call.set_invocation(invocation);
        profile.meta.calls.rows.push(call);
    }
    profile
}

pub fn invocation(given: Datum, result: Datum) -> Invocation {
    Invocation { arguments: vec![given], result: Some(result), ..Invocation::default() }
}

/// Its texts, names and classes are all drawn from `text`.
pub fn random_datum(random: &mut fastrand::Rng, text: &dyn Fn(&mut fastrand::Rng) -> String, depth: u32) -> Datum {
    let id = random.u32(1..6);
    let left_out = u64::from(random.u8(..8) == 0);
    let count = random.usize(..4);
    let children =
        |random: &mut fastrand::Rng| Vec::from_iter((0..count).map(|_| random_datum(random, text, depth - 1)));
    let class = |random: &mut fastrand::Rng, usual: &str| if random.u8(..4) == 0 { text(random) } else { usual.into() };
    match random.u8(..if depth == 0 { 9 } else { 12 }) {
        0 => Datum::Null,
        1 => Datum::Long(random.i64(..)),
        2 => Datum::Double(random.u64(..)),
        3 => Datum::Text(text(random)),
        4 => Datum::Constant { class: class(random, "shop.Tier"), name: text(random) },
        5 => Datum::Parsed { class: class(random, "java.math.BigDecimal"), text: text(random) },
        6 => Datum::Collaborator { id, class: text(random), declared: class(random, "shop.Rates") },
        7 => Datum::Same(id),
        8 => Datum::Cut { reason: "it is long".into(), start: Some(text(random)) },
        9 => Datum::Items { id, class: class(random, "java.util.ArrayList"), items: children(random), left_out },
        10 => Datum::Entries { id, class: class(random, "java.util.HashMap"), items: children(random), left_out },
        _ => {
            let fields = children(random).into_iter().map(|value| ("amount".into(), value)).collect();
            Datum::Object { id, class: class(random, "shop.Order"), fields }
        }
    }
}
