//! Whose code is whose: by default, as claimed, and in every copy of a profile.

use crate::analysis::classify::{kinds, package};
use crate::analysis::{Filter, GroupBy, Kind};
use crate::edit::{self, Merger, Redaction};
use crate::export::{ExportFormat, PageHeading};
use crate::profile::*;
use crate::query::{DisclosureQuery, ExportQuery, Query, Report, Session, ShareQuery};
use crate::view::View;

/// A profile with one sample in each function. A row is its name, file and module, and then what a test expects of it.
fn profile_of(table: &str) -> Profile {
    let rows: Vec<_> = rows(table).collect();
    let folded: String = (0..rows.len()).map(|index| format!("f{index} 1\n")).collect();
    let profile = crate::formats::open(folded.as_bytes(), &|_| {}).unwrap();
    let mut builder = ProfileBuilder::extending(profile);
    for (id, row) in builder.profile.functions.ids().zip(rows) {
        let file = (!row[1].is_empty()).then(|| builder.file(row[1]));
        let module = (!row[2].is_empty()).then(|| builder.module(Module { path: row[2].into(), ..Module::default() }));
        builder.profile.functions[id] = Function { file, module, ..builder.named(row[0]) };
    }
    builder.finish()
}

fn rows(table: &str) -> impl Iterator<Item = Vec<&str>> {
    table.trim().lines().map(|line| line.split('|').map(str::trim).collect())
}

/// The last two columns are the kind and the package. A redaction must leave the same functions the user's.
#[track_caller]
fn check(table: &str) {
    let profile = profile_of(table);
    for ((id, kind), row) in kinds(&profile).iter().zip(rows(table)) {
        assert_eq!([&*format!("{kind:?}"), package(&profile, id)], row[3..], "{}", row[0]);
    }
    assert_eq!(mine(&EVERYTHING.applied_to(&profile)), mine(&profile));
}

fn mine(profile: &Profile) -> Vec<String> {
    let kinds = kinds(profile);
    kinds.ids().filter(|&id| kinds[id] == Kind::Mine).map(|id| profile.function_name(id).into()).collect()
}

const EVERYTHING: Redaction = Redaction { source: true, paths: true, arguments: true, host: true };

#[test]
fn native_code() {
    check(
        "app::run | /src/app/main.rs | /src/app/app | Mine | app
        regex::new | /u/.cargo/registry/src/index-1/regex-1.0.0-rc.1/src/lib.rs | /src/app/app | Dependency | regex-1.0.0-rc.1
        push | /rustc/0a/library/alloc/src/vec.rs | /src/app/app | Standard | alloc
        core::fmt::write | | /src/app/app | Standard | app
        _int_malloc | ./malloc/malloc.c | /usr/lib/libc.so.6 | Standard | libc.so.6
        deflate | | /usr/lib/libz.so.1 | Dependency | libz.so.1
        std::sort<int*> | /usr/include/c++/12/bits/stl_algo.h | /a.out | Standard | a.out
        main | | /a.out | Mine | a.out
        sample_block | preload/heap.rs | /tmp/x/libemberline-allocations.so | Unknown | libemberline-allocations.so",
    );
}

#[test]
fn installed_tools() {
    check(
        "LLVMRun | | /u/.rustup/toolchains/x/lib/libLLVM.so | Dependency | libLLVM.so
        rustc_main::main | | /usr/local/rustup/toolchains/x/bin/rustc | Dependency | rustc
        rustup::run | | /u/.cargo/bin/rustup | Dependency | rustup
        compare | ./src/sort.c | /usr/bin/sort | Dependency | sort
        serve | /build/serve.c | /usr/local/bin/shop | Mine | shop
        parse | | /u/shop/bin/node_parser | Mine | node_parser",
    );
}

#[test]
fn go_under_any_root_or_none() {
    for root in ["/opt/conda/envs/a/go/src/", "/u/go/pkg/mod/golang.org/toolchain@v0.0.1-go1.26.0.linux-amd64/src/", ""]
    {
        check(&format!(
            "net/http.(*conn).serve | {root}net/http/server.go | /s/shop | Standard | net/http
            memeqbody | {root}internal/bytealg/equal_amd64.s | /s/shop | Standard | shop
            slices.Sort[go.shape.[]example.com/a.T] | {root}slices/sort.go | /s/shop | Standard | slices
            github.com/lib/pq/oid.Of | github.com/lib/pq@v1.10.9/oid/types.go | /s/shop | Dependency | github.com/lib/pq
            golang.org/x/net/http2.Run | /u/go/pkg/mod/golang.org/x/net@v0.1.0/http2/a.go | /s/shop | Dependency | golang.org/x/net
            shop/net.Dial | shop/net/dial.go | /s/shop | Mine | shop/net
            shop/sort.Carts | /u/src/sort/carts.go | /s/shop | Mine | shop/sort
            main.main | /u/src/main.go | /s/shop | Mine | shop"
        ));
    }
}

#[test]
fn scripts_and_their_native_extensions() {
    check(
        "view | /srv/shop/views.py | | Mine | [no module]
        score | | /srv/shop/lib/_score.so | Mine | _score.so
        <module> | /srv/shop/.venv/bin/gunicorn | | Dependency | [no module]
        run | /srv/shop/.venv/lib/python3.12/site-packages/gunicorn/app.py | | Dependency | gunicorn
        add | | /srv/shop/.venv/lib/python3.12/site-packages/numpy/_umath.so | Dependency | _umath.so
        wraps | /usr/lib/python3/dist-packages/six.py | | Dependency | six
        loads | /opt/env/lib/python3.12/json/__init__.py | | Standard | json
        scan | | /opt/env/lib/python3.12/lib-dynload/_json.so | Standard | _json.so
        _PyEval | | /opt/env/bin/python3.12 | Standard | python3.12
        inflate | | /opt/env/lib/libz.so.1 | Dependency | libz.so.1
        Rack::Builder#call | /opt/r/lib/ruby/gems/3.4.0/gems/rack-3.0.8/lib/rack.rb | | Dependency | rack-3.0.8
        xml_parse | nokogiri.c | /var/lib/gems/3.1.0/gems/nokogiri-1.16/lib/nokogiri.so | Dependency | nokogiri.so
        Array#sort [c function] | | | Standard | ruby
        Set#add | /opt/r/lib/ruby/3.4.0/set.rb | | Standard | set
        transform | /app/node_modules/@babel/core/lib/index.js | | Dependency | @babel/core
        get | /app/node_modules/@a/b/node_modules/lodash/get.js | | Dependency | lodash
        resize | | /app/node_modules/sharp/build/sharp.node | Dependency | sharp.node
        readFileSync | node:fs | | Standard | node",
    );
}

#[test]
fn the_jvm_and_dotnet() {
    check(
        "java.util.HashMap.put | java/util/HashMap.java | | Standard | java.util
        com.sun.tools.javac.comp.Attr.attribTree | com/sun/tools/javac/comp/Attr.java | | Standard | com.sun.tools.javac.comp
        java.lang.Object.hashCode | | | Standard | java.lang
        org.x.Y.<init> | /where/lib-1.2.jar!/org/x/Y.java | | Dependency | org.x
        com.shop.Cart.total | com/shop/Cart.java | | Mine | com.shop
        com.shop.Till.ring | /s/src/main/java/com/shop/Till.java | | Mine | com.shop
        System.Text.StringBuilder.Append | | | Standard | System.Text
        System.String.Concat | /_/src/libraries/System/String.cs | | Standard | System
        Microsoft.AspNetCore.Routing.Matcher.Match | /_/src/Http/Matcher.cs | | Standard | Microsoft.AspNetCore
        Read | | /d/shared/Microsoft.NETCore.App/8.0.1/libSystem.Native.so | Standard | libSystem.Native.so
        Newtonsoft.Json.JsonReader.Read | /_/Src/JsonReader.cs | | Dependency | [no module]
        Shop.Cart.Total | /s/Cart.cs | | Mine | [no module]",
    );
}

const SHOP: &str = "
    shop::main | /home/jo/shop/src/main.rs | /home/jo/shop/shop
    shop::tables::parse | /home/jo/shop/generated/tables.rs | /home/jo/shop/shop
    core::ptr::drop_in_place<regex::Regex> | /rustc/0a/library/core/src/ptr/mod.rs | /home/jo/shop/shop
    regex::find | /home/jo/.cargo/registry/src/index/regex-1.0.0/src/lib.rs | /home/jo/shop/shop
    regex_syntax::parse | /home/jo/.cargo/registry/src/index/regex_syntax-1.0.0/src/lib.rs | /home/jo/shop/shop
    deflate | | /usr/lib/libz.so.1";

fn claims(texts: &[&str]) -> Vec<Claim> {
    texts.iter().map(|text| Claim::parse(text).unwrap()).collect()
}

fn shop(claimed: &[&str]) -> Profile {
    let mut profile = profile_of(SHOP);
    profile.meta.add_claims(&claims(claimed));
    profile
}

#[test]
fn the_last_claim_that_matches_holds() {
    let cases: [(&[&str], &[&str]); 10] = [
        (&["not-mine=generated"], &["shop::main"]),
        (&["not-mine=gen"], &["shop::main", "shop::tables::parse"]),
        (&["not-mine=gen*/t*.rs"], &["shop::main"]),
        (&["not-mine=*", "mine=regex"], &["regex::find"]),
        (&["mine=regex", "not-mine=*"], &[]),
        (&["not-mine=*", "mine=libz"], &["deflate"]),
        (&["not-mine=*", "mine=/home/jo/shop"], &["shop::main", "shop::tables::parse"]),
        (&["not-mine=package:shop", "mine=package:regex*"], &["regex::find", "regex_syntax::parse"]),
        (&["not-mine=function:parse", "not-mine=file:main.rs"], &["shop::tables::parse"]),
        (&["not-mine=module:shop", "mine=function:*::parse"], &["shop::tables::parse", "regex_syntax::parse"]),
    ];
    for (claimed, expected) in cases {
        assert_eq!(mine(&shop(claimed)), expected, "{claimed:?}");
    }
}

const CLAIMED: [&str; 3] = ["not-mine=/home/jo/shop/generated", "mine=libz", "mine=/home/jo/unsampled"];
const MINE_AS_CLAIMED: [&str; 2] = ["shop::main", "deflate"];

fn disclosed(profile: Profile) -> String {
    format!("{:?}", DisclosureQuery::default().answer(&mut Session::new(profile, None)))
}

#[test]
fn a_redaction_takes_the_patterns_out_and_keeps_their_effect() {
    assert!(disclosed(shop(&CLAIMED)).contains("/home/jo/unsampled"));
    let nothing = Redaction::default();
    for left_out in [EVERYTHING, Redaction { paths: true, ..nothing }, Redaction { arguments: true, ..nothing }] {
        let redacted = left_out.applied_to(&shop(&CLAIMED)).into_owned();
        assert_eq!(mine(&redacted), MINE_AS_CLAIMED);
        assert!(!format!("{:?}", redacted.meta).contains("jo"), "{:?}", redacted.meta);
    }
}

#[test]
fn a_merge_and_a_comparison_keep_the_claims_of_all_their_files() {
    let files = || [shop(&CLAIMED[..1]), shop(&CLAIMED[1..])];
    let mut merger = Merger::default();
    for file in files() {
        merger.add(file, None).unwrap();
    }
    assert_eq!(mine(&merger.finish()), MINE_AS_CLAIMED);
    let compared = edit::pair(files().map(|file| ("side".into(), vec![file])), None).unwrap();
    assert_eq!(mine(&compared), MINE_AS_CLAIMED);
}

fn claiming_view() -> View {
    let mut view = View::default();
    view.filter.add_claims(&claims(&CLAIMED));
    view
}

#[test]
fn the_claims_of_a_view_choose_no_samples_and_can_be_taken_back() {
    let view = View::from_fragment(&claiming_view().to_fragment());
    assert_eq!(view, claiming_view());
    let mut session = Session::new(shop(&[]), None);
    for (filter, expected) in
        [(view.filter, MINE_AS_CLAIMED), (Filter::default(), ["shop::main", "shop::tables::parse"])]
    {
        let report = Report::new(&mut session, &filter, 0.0);
        let own: Vec<_> = report.rows.iter().filter(|row| row.kind == Kind::Mine).map(|row| &row.function).collect();
        assert_eq!(own, expected);
        assert_eq!(report.total, 6.0);
    }
}

#[test]
fn what_is_saved_keeps_the_claims_of_the_view() {
    let open = |bytes: Result<Vec<u8>, String>| crate::formats::open(&bytes.unwrap(), &|_| {}).unwrap();
    let mut session = Session::new(shop(&[]), None);
    let mut filter = claiming_view().filter;
    for my_code in [false, true] {
        filter.shape.my_code = my_code;
        let saved = open(ExportQuery(filter.clone(), ExportFormat::Bundle).answer(&mut session));
        assert_eq!(mine(&saved), MINE_AS_CLAIMED);
    }
    let viewer = vec![Vec::new(); crate::formats::html::VIEWER_FILES.len()];
    let share = ShareQuery { name: "a".into(), fragment: claiming_view().to_fragment(), left_out: EVERYTHING, viewer };
    let page = share.answer(&mut session);
    assert_eq!(PageHeading::of_page(page.as_ref().unwrap()).unwrap().disclosed().items, ["Title: profile"]);
    assert_eq!(mine(&open(page.clone())), MINE_AS_CLAIMED);
    assert!(!disclosed(open(page)).contains("/jo"));
}

#[test]
fn a_program_is_the_users_though_its_first_function_is_not() {
    let profile = profile_of("_start | | /a.out\nmain | /a.c | /a.out");
    let mut filter = Filter::default();
    filter.shape.group_by = GroupBy::Module;
    let report = Report::new(&mut Session::new(profile, None), &filter, 0.0);
    assert_eq!(report.rows.iter().map(|row| (&*row.function, row.kind)).collect::<Vec<_>>(), [("a.out", Kind::Mine)]);
}
