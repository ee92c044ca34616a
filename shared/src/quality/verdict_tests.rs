use super::*;

fn sound() -> Evidence {
    Evidence {
        samples: Some(400),
        minimum_samples: 400,
        frequency_hz: Some(99),
        lost_samples: Some(0),
        callchains: Callchains { sample_count: 400, ..Callchains::default() },
        ..Evidence::default()
    }
}

#[track_caller]
fn check(evidence: Evidence, state: State, kind: Option<&str>, phrases: &[&str]) {
    let quality = Quality::judge(evidence);
    assert_eq!((quality.state, quality.caveat_kind.as_deref()), (state, kind));
    let message = quality.caveat_message.unwrap_or_default();
    phrases.iter().for_each(|phrase| assert!(message.contains(phrase), "no {phrase:?} in {message:?}"));
}

#[test]
fn enough_whole_samples_have_no_caveat() {
    check(sound(), State::SummaryWritten, None, &[]);
    assert_eq!(Quality::judge(sound()).headline(), "±5.0 points");
}

#[test]
fn too_few_samples_say_how_long_or_how_fast_to_record() {
    let phrases = ["100 samples", "400 needed", "±10.00", "4.04 s", "-F 436"];
    check(Evidence { samples: Some(100), ..sound() }, State::InsufficientSamples, Some(TOO_FEW.as_str()), &phrases);
    check(Evidence { samples: Some(399), ..sound() }, State::InsufficientSamples, Some(TOO_FEW.as_str()), &["399"]);
    check(Evidence { samples: Some(0), ..sound() }, State::InsufficientSamples, Some(TOO_FEW.as_str()), &["unknown"]);
    check(
        Evidence { samples: None, ..sound() },
        State::InsufficientSamples,
        Some(TOO_FEW.as_str()),
        &["unknown", "400"],
    );
}

#[test]
fn loss_is_unknown_or_a_share_of_all_that_was_taken() {
    check(Evidence { lost_samples: None, ..sound() }, State::SummaryWritten, Some("sample_loss_unknown"), &[]);
    let phrases = ["1 sample (0.25%)", "need not be random"];
    check(Evidence { lost_samples: Some(1), ..sound() }, State::SummaryWritten, Some("samples_lost"), &phrases);
}

#[test]
fn leaves_alone_are_no_call_chains() {
    for count in [0, 400] {
        let callchains = Callchains { sample_count: count, leaf_only_samples: count, ..Callchains::default() };
        check(Evidence { callchains, ..sound() }, State::SummaryWritten, Some("callchain_unavailable"), &[]);
    }
}

#[test]
fn only_an_exact_count_is_compared_with_the_chains() {
    let stating = |count: &str| Evidence { stated_samples: Some(count.into()), ..sound() };
    let kind = Some("callchain_sample_mismatch");
    check(stating("401"), State::SummaryWritten, kind, &["401", "400"]);
    check(Evidence { samples: Some(402), ..sound() }, State::SummaryWritten, kind, &["402"]);
    for count in ["400", "0.4K", "1K"] {
        check(stating(count), State::SummaryWritten, None, &[]);
    }
}

#[test]
fn a_later_rule_is_listed_and_does_not_decide() {
    let callchains = Callchains::default();
    let quality = Quality::judge(Evidence { samples: Some(9), lost_samples: Some(1), callchains, ..sound() });
    assert_eq!(quality.caveat_kind.as_deref(), Some(TOO_FEW.as_str()));
    let kinds: Vec<_> = quality.caveats.iter().map(|caveat| caveat.kind.as_str()).collect();
    assert_eq!(kinds, ["samples_lost", "callchain_unavailable"]);
}

#[test]
fn throttling_cut_stacks_and_nameless_code_are_further_caveats() {
    let mut profile = crate::fixtures::profile("main a 400\n[cut] b a 50\nmain ?@libz.so 50");
    profile.meta.throttles = Some(2);
    let quality = Quality::of(&profile, "cpu", None);
    assert_eq!(quality.caveat_kind, None);
    let kinds: Vec<_> = quality.caveats.iter().map(|caveat| caveat.kind.as_str()).collect();
    assert_eq!(kinds, ["throttled", "cut_stacks", "unresolved_modules"]);
    assert!(quality.caveats[2].message.starts_with("10.0% of samples are in code with no name (libz.so)"));
}
