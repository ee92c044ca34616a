//! Every fuzz target: the name of the binary chooses the parser. What opens must also survive being used.
#![no_main]

use emberline_shared::analysis::Filter;
use emberline_shared::bundle;
use emberline_shared::formats::{self, FORMATS, archives};
use emberline_shared::profile::{Merger, Profile};
use emberline_shared::query::{ExportFormat, Report, Session};
use emberline_shared::source::{pdb::PortablePdb, source_map::SourceMap};

/// In the order of `FORMATS`.
const IMPORTERS: &str = "perf_data jfr nettrace simpleperf gperftools_cpu pstats stackprof_dump otlp pprof \
    chrome_trace speedscope heapprofile cpuprofile firefox gecko stackprof dhat ghc_json safari \
    pyinstrument otlp_json callgrind heaptrack gperftools_heap ghc_report macos_sample \
    instruments bpftrace dtrace bcc perf_script folded";

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let profile = match env!("CARGO_BIN_NAME") {
        "bundle" => bundle::read(bytes, &|_| {}).ok(),
        "packing" => archives::extract(bytes, &|_| true).ok().and(None).or(formats::open(bytes, &|_| {}).ok()),
        "portable_pdb" => PortablePdb::parse(bytes).and(None),
        "source_map" => SourceMap::parse(bytes).map(|map| {
            let mut profile = formats::open(b"f (a.js:1);g (a.js:2) 1", &|_| {}).unwrap();
            map.apply(&mut profile, 0.into());
            profile
        }),
        name => FORMATS[IMPORTERS.split(' ').position(|known| known == name).unwrap()].read(bytes, &|_| {}).ok(),
    };
    profile.into_iter().for_each(use_it);
});

fn use_it(profile: Profile) {
    let (mut merger, filter) = (Merger::default(), Filter::default());
    merger.add(profile.clone(), None).unwrap();
    merger.finish();
    let mut session = Session::new(profile, None);
    Report::new(&mut session, &filter, 0.0);
    let timeline = session.timeline(&filter);
    timeline.levels(&timeline.tracks[0].threads, 50);
    let is_signed = session.scope(&filter).support.is_signed();
    for format in [ExportFormat::Folded, ExportFormat::Speedscope, ExportFormat::Firefox] {
        assert_eq!(format.write(&mut session, &filter, &mut std::io::sink()).is_err(), is_signed);
    }
}
