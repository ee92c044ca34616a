//! A JVM's calls, held against what the programs themselves print, and their tests against JUnit's own launcher.

use emberline_tests::*;
use serde_json::{Value, json};

const H2: &str = "/usr/share/java/h2.jar";
const LANG: &str = "/usr/share/java/commons-lang3.jar";
const TEST_JARS: &str = "junit-jupiter-api junit-jupiter-engine junit-platform-commons junit-platform-console junit-platform-engine \
    junit-platform-launcher junit-platform-reporting opentest4j apiguardian-api picocli univocity-parsers \
    open-test-reporting-events open-test-reporting-schema mockito-core byte-buddy byte-buddy-agent objenesis";

fn compiled(workload: &str) -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox.add_workload(workload);
    sandbox.shell(&format!("javac -encoding UTF-8 -g -cp {H2}:{LANG} -d out {workload}"));
    sandbox
}

/// Gives the lines that the service printed. The bundle has no source, since that holds the planted secrets.
fn record_shop(sandbox: &Sandbox, options: &str, classes: &str) -> Vec<String> {
    let run = sandbox
        .run(&format!("record --sources none {options} -- java -cp {classes}:{H2} shop.Shop traffic"))
        .succeeds();
    run.stdout.lines().map(String::from).collect()
}

fn calls_of(report: &Report, function: &str) -> Vec<Value> {
    report["calls"].as_array().unwrap().iter().filter(|call| call["function"] == function).cloned().collect()
}

/// How many of the tests under `gen` pass, and how many fail. No database is on the class path, and no peer runs.
fn junit(sandbox: &Sandbox, classes: &str) -> [usize; 2] {
    let jars = Vec::from_iter(TEST_JARS.split_whitespace().map(|name| format!("/usr/share/java/{name}.jar"))).join(":");
    let script = format!(
        "[ -d built-tests ] || javac -nowarn -cp {classes}:{jars} -d built-tests $(find gen -name '*.java')
         java -cp built-tests:{classes}:{jars} org.junit.platform.console.ConsoleLauncher --scan-class-path built-tests --details=summary || true"
    );
    let printed = sandbox.shell(&script).stdout;
    ["tests successful", "tests failed"].map(|what| {
        let line = printed.lines().rfind(|line| line.contains(what)).unwrap_or_else(|| panic!("{printed}"));
        line.split_whitespace().nth(1).unwrap().parse().unwrap()
    })
}

#[test]
#[ignore = "needs a JDK, JUnit and H2"]
fn a_services_calls_have_its_own_answers_and_statements_and_no_secret() {
    let sandbox = compiled("Shop.java");
    let printed = record_shop(&sandbox, "--calls shop.Pricing.total", "out");
    let report = sandbox.report("profile.ember");
    let calls = calls_of(&report, "shop.Pricing.total");
    let answer = |call: &Value| match call["thrown"]["class"].as_str() {
        Some(class) => format!("{class}: {}", call["thrown"]["fields"]["message"].as_str().unwrap()),
        None => call["returned"]["fields"]["amount"].as_str().unwrap().into(),
    };
    assert_eq!(Vec::from_iter(calls.iter().map(answer)), printed[..24]);
    assert_eq!(calls.iter().map(|call| call["queries"].as_u64().unwrap()).sum::<u64>().to_string(), printed[24]);
    assert_eq!(sandbox.report("profile.ember --metric calls")["total"], 24);
    assert!(
        report.samples() > 100.0 && !report.caveats().iter().any(|kind| kind.starts_with("calls_")),
        "{:?}",
        report.caveats()
    );

    let call = &calls[3];
    assert_eq!(call["arguments"][0]["value"]["fields"]["lines"][1]["fields"], json!({"sku": "B", "count": 9}));
    assert_has(call["caller"].as_str().unwrap(), &format!("Shop.java:{}", sandbox.line_of("Shop.java", "// the call")));
    let steps = call["steps"].as_array().unwrap();
    assert_eq!(
        Vec::from_iter(steps.iter().map(|step| &step["kind"])),
        ["call", "call", "call", "random", "clock", "call"]
    );
    let [query, request] = [&steps[1]["steps"][0], &steps[2]["steps"][0]];
    assert_eq!(
        [&query["arguments"], &query["returned"]],
        [&json!([{"name": "sku", "value": "B"}]), &json!([{"price": "3.33"}])]
    );
    assert_eq!([&request["returned"]["status"], &request["returned"]["body"]], [&json!(200), &json!("1.085")]);
    for (step, comment) in [(&steps[1], "// the lookup"), (query, "// the query"), (request, "// the request")] {
        assert_eq!(step["line"], sandbox.line_of("Shop.java", comment));
    }
    assert_eq!(steps[3]["returned"], call["returned"]["fields"]["id"]);
    let time = |step: &Value| step["duration_ns"].as_u64().unwrap();
    assert!(time(query) <= time(&steps[1]) && steps.iter().map(time).sum::<u64>() <= time(call));

    let finding = &report["findings"][0];
    assert_eq!((&finding["kind"], &finding["line"]), (&"repeated_query".into(), &query["line"]));
    assert_has(finding["message"].as_str().unwrap(), "`select price from products where sku = ?` 8 times");
    assert_has(&sandbox.run("report profile.ember --call 11").succeeds().stdout, "/XXX → 404");

    assert!(!sandbox.unpacked("profile.ember").contains("PLANTED"));
    assert_has(&sandbox.run("inspect profile.ember").stdout, "environment variables too");
    let listed = sandbox.run("inspect profile.ember --json").succeeds().stdout;
    sandbox.run("redact profile.ember --arguments -o bare.ember").succeeds();
    for value in ["select price", "1.085", "no rate for XXX", "GOLD", "/USD"] {
        assert_has(&listed, value);
        assert!(!sandbox.unpacked("bare.ember").contains(value), "{value}");
    }
    let bare = &calls_of(&sandbox.report("bare.ember"), "shop.Pricing.total")[3];
    assert_eq!(bare["steps"][1]["steps"][0]["duration_ns"], query["duration_ns"]);
    sandbox.run("redact profile.ember --paths -o pathless.ember").succeeds();
    assert!(!sandbox.unpacked("pathless.ember").contains("/usr/share/java"));
}

#[test]
#[ignore = "needs a JDK, JUnit and H2"]
fn recorded_traffic_gives_tests_that_pass_alone_and_catch_each_planted_change() {
    let sandbox = compiled("Shop.java");
    record_shop(&sandbox, "--calls shop.Pricing --calls shop.Catalogue --calls Rates.getRate", "out");
    let said = sandbox.run("export profile.ember --format test -o gen").succeeds().stderr;
    assert!(!said.contains("left out") && !sandbox.shell("cat gen/shop/*").stdout.contains("PLANTED"), "{said}");
    let [passed, failed] = junit(&sandbox, "out");
    assert_has(&said, &format!("wrote {passed} tests, which passed here"));
    assert_eq!((sandbox.read("gen/shop/PricingRecordedTest.java").matches("@Test").count(), failed), (12, 0));

    for (index, (old, new)) in [
        ("\"0.90\"", "\"0.91\""),
        (">= 10", "> 10"),
        ("plusDays(30)", "plusDays(14)"),
        ("catalogue.store(invoice, cardToken);", ""),
        ("IllegalArgumentException(\"an", "IllegalStateException(\"an"),
        ("select price from", "select price + 1 from"),
        ("statusCode() != 200", "statusCode() >= 500"),
    ]
    .into_iter()
    .enumerate()
    {
        assert_has(&sandbox.read("Shop.java"), old);
        sandbox.shell("mkdir -p changed");
        sandbox.write("changed/Shop.java", sandbox.read("Shop.java").replace(old, new));
        sandbox.shell(&format!("javac -g -cp {H2} -d changed{index} changed/Shop.java"));
        assert!(junit(&sandbox, &format!("changed{index}"))[1] > 0, "{new} was not caught");
    }

    // A bundle from elsewhere runs nothing unless it is told where the classes are.
    let elsewhere = |options: &str| {
        Run::of(sandbox.command(&format!("export profile.ember --format test -o other {options}")).env("HOME", "/"))
    };
    assert_has(&elsewhere("").succeeds().stderr, "were not compiled or run");
    assert_has(&elsewhere("--class-path out --max-tests 2").succeeds().stderr, "wrote 2 tests, which passed here");
}

#[test]
#[ignore = "needs a JDK, JUnit and H2"]
fn a_comparison_lists_the_inputs_with_another_result_or_exception_or_more_queries() {
    let sandbox = compiled("Shop.java");
    let changed =
        sandbox.read("Shop.java").replace(">= 10", "> 10").replace("an empty order", "nothing to price").replace(
            "if (order.tier == Tier.GOLD)",
            "if (order.lines.size() > 5) catalogue.findPrice(\"A\");\n if (order.tier == Tier.GOLD)",
        );
    sandbox.shell("mkdir new");
    sandbox.write("new/Shop.java", changed);
    sandbox.shell(&format!("javac -g -cp {H2} -d new new/Shop.java"));
    let before = record_shop(&sandbox, "--calls shop.Pricing.total -o old.ember", "out");
    let after = record_shop(&sandbox, "--calls shop.Pricing.total -o new.ember", "new");
    sandbox.run("diff old.ember new.ember -o both.ember").succeeds();
    let diff: Value = serde_json::from_str(&sandbox.run("diff both.ember --json").succeeds().stdout).unwrap();
    let changes = diff["behaviour"]["changes"].as_array().unwrap();
    let found = Vec::from_iter(
        changes.iter().map(|change| ["kind", "part", "before", "after"].map(|key| change[key].as_str().unwrap())),
    );
    let expected = [
        ["result", ".amount", &before[4], &after[4]],
        ["queries", "", "9 queries", "10 queries"],
        [
            "exception",
            "",
            "threw IllegalArgumentException: an empty order",
            "threw IllegalArgumentException: nothing to price",
        ],
    ];
    assert_eq!((found, &diff["behaviour"]["compared"]), (expected.into(), &12.into()));
    sandbox.run("redact both.ember --arguments -o bare.ember").succeeds();
    assert_has(&sandbox.run("inspect both.ember --json").stdout, "nothing to price");
    assert!(!sandbox.unpacked("bare.ember").contains("nothing to price"));
}

#[test]
#[ignore = "needs a JDK, JUnit and H2"]
fn a_running_service_can_be_recorded_again_and_again_and_runs_on() {
    let sandbox = compiled("Shop.java");
    let mut service =
        Running::start(sandbox.unprivileged("java").args(["-cp", &format!("out:{H2}"), "shop.Shop", "serve"]));
    service.line_with("no rate for XXX");
    for (pattern, function) in [("shop.Pricing.total", "shop.Pricing.total"), ("shop", "shop.Catalogue.findPrice")] {
        let report = sandbox.record(&format!("-p {} -d 2 --calls {pattern} --max-calls 30", service.0.id()));
        assert_eq!(report["calls"].as_array().unwrap().len(), 30);
        assert!(report.caveats().contains(&"calls_limited"));
        let calls = calls_of(&report, function);
        assert_has(&json!(calls).to_string(), "select price from products");
        assert!(
            calls
                .iter()
                .any(|call| call["returned"]["fields"]["amount"] == "12.50" || call["returned"] == json!(["12.50"]))
        );
    }
    assert_eq!(
        sandbox.shell(&format!("cat /proc/{}/task/*/comm | grep -c emberline || true", service.0.id())).stdout.trim(),
        "0"
    );
    service.line_with("53.68");
    assert!(service.0.try_wait().unwrap().is_none());

    let other = Running::start(sandbox.unprivileged("sleep").arg("30"));
    sandbox.run(&format!("record -p {} --calls a.B.c", other.0.id())).fails(125, "only on a JVM");
}

#[test]
#[ignore = "needs a JDK, JUnit and H2"]
fn values_are_copied_whole_or_marked_and_none_of_the_programs_code_is_run() {
    let sandbox = compiled("Values.java");
    let alone = sandbox.shell("java -cp out values.Values").stdout;
    sandbox.write("start", "java -Xverify:all -cp out values.Values");
    let run = sandbox.run("record --sources none --calls values.Values.Work --mask badge -- sh start").succeeds();
    assert_eq!(run.stdout, alone);
    assert!(alone.starts_with("0 ") && !sandbox.unpacked("profile.ember").contains("PLANTED"));

    let report = sandbox.report("profile.ember");
    let given = Vec::from_iter(
        calls_of(&report, "values.Values$Work.echo").iter().map(|call| call["arguments"][0]["value"].clone()),
    );
    let first = json!([
        null,
        true,
        -1,
        -2,
        "\n",
        i32::MIN,
        i64::MIN,
        "NaN",
        0.1,
        "\"); */ \\u000a \n é 😀 \u{fffd}",
        "MONDAY",
        "1.50",
        "2020-02-29",
        "PT1.5S"
    ]);
    assert_eq!(json!(given[..14]), first);
    assert_eq!(given[16], json!([[1, 2], []]));
    assert_eq!([&given[17][0]["fields"], &given[17][1]["same_as"]], [&json!({"x": 1, "y": -0.0}), &given[17][0]["id"]]);
    assert_eq!(given[21]["fields"]["next"]["fields"]["next"]["same_as"], given[21]["id"]);
    assert_eq!((given[22]["start"].as_str().unwrap().len(), &given[23]["left_out"]), (8192, &800.into()));
    assert_has(&given[24].to_string(), "more than 16 levels deep");
    assert_eq!((&given[25]["fields"]["weight"], &given[28]["fields"]["user"]), (&7.into(), &"ada".into()));
    assert_has(given[28]["fields"]["url"].as_str().unwrap(), ">&page=2");

    assert_eq!(given[28]["fields"]["typed"], given[28]["fields"]["passphrase"]);
    assert_has(&given[28]["fields"]["columns"].to_string(), r#"{"name":"password","type":"java.lang.String"}"#);

    assert_eq!(calls_of(&report, "values.Values$Work.keep")[0]["changed"].as_array().unwrap().len(), 1);
    let drained = &calls_of(&report, "values.Values$Work.drain")[0];
    assert_eq!(drained["arguments"][0]["value"], json!(["a", "b"]));
    assert_eq!(drained["changed"], json!([{"argument": 0, "value": []}, {"argument": 1, "value": [2]}]));
    let request = &calls_of(&report, "values.Values$Work.fetch")[0]["steps"][0];
    assert_eq!(
        (&request["arguments"][1]["value"], &request["returned"]),
        (&"ping".into(), &json!({"status": 201, "body": "pong"}))
    );
    assert!(request["text"].as_str().unwrap().starts_with("POST http://127.0.0.1:"));

    let said = sandbox.run("export profile.ember --format test -o gen").succeeds().stderr;
    assert_has(&said, "1 distinct call is left out: it reached a database or a peer");
    let [passed, failed] = junit(&sandbox, "out");
    assert!(passed >= 30 && failed == 0, "{passed} pass and {failed} fail: {said}");
}

#[test]
#[ignore = "needs a JDK, JUnit and Commons Lang"]
fn most_distinct_calls_of_a_real_library_become_tests_that_pass() {
    let sandbox = compiled("Library.java");
    let command = format!("java -cp out:{LANG} Library");
    let run =
        sandbox.run(&format!("record --calls org.apache.commons.lang3 --max-calls 100000 -- {command}")).succeeds();
    assert_eq!(run.stdout, sandbox.shell(&command).stdout);
    let said = sandbox.run("export profile.ember --format test --max-tests 10000 -o gen").succeeds().stderr;
    let before_count = said.split(" are distinct").next().unwrap();
    let distinct: usize = before_count.rsplit(' ').next().unwrap().replace(',', "").parse().unwrap();
    let [passed, failed] = junit(&sandbox, LANG);
    eprintln!("{passed} of {distinct} distinct calls became tests");
    assert!(distinct > 700 && passed * 100 >= distinct * 80 && failed == 0, "{passed} pass and {failed} fail: {said}");
}
