//! The JVM, to the line, with the source of its libraries.

use emberline_tests::*;

const FUNCTIONS: LineFunctions = LineFunctions { hot: "Lines.work", caller: "Lines.drive" };

fn with_lines() -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox.add_workload("Lines.java");
    sandbox.shell("javac Lines.java");
    sandbox
}

#[test]
#[ignore = "needs a JDK: tests/run --all"]
fn lines_in_compiled_code() {
    with_lines().assert_lines_of_launched("java Lines 6", FUNCTIONS);
}

#[test]
#[ignore = "needs a JDK: tests/run --all"]
fn lines_in_interpreted_code() {
    with_lines().assert_lines_of_launched("java -Xint Lines 6", FUNCTIONS);
}

#[test]
#[ignore = "needs a JDK: tests/run --all"]
fn a_jvm_that_runs_already_has_call_lines_and_no_wrong_hot_line() {
    let sandbox = with_lines();
    let (printed, said) = sandbox.record_attached(sandbox.unprivileged("java").args(["Lines", "6"]));
    sandbox.assert_calls(&printed, "Lines.drive");
    assert_has(&said, "-XX:+DebugNonSafepoints");
    let coverage = Coverage::of(&sandbox.path("profile.ember"));
    assert!(coverage.generated < 2.0 && coverage.cut < 2.0, "{} {}", coverage.generated, coverage.cut);
    assert!(sandbox.report("profile.ember").percent("Lines.main", "total") > 90.0);

    // The loops have no call, so the nearest places that the JVM describes are the clock's lines around them.
    let annotated = sandbox.run("annotate profile.ember Lines.work").succeeds().stdout;
    for line in annotated.lines().filter(|line| line.contains("CpuTime")) {
        let own: f64 = line[..7].trim().trim_end_matches('%').parse().unwrap_or(0.0);
        assert!(own < 5.0, "{annotated}");
    }
}

#[test]
#[ignore = "needs a JDK: tests/run --all"]
fn a_jvm_that_runs_already_has_all_lines_where_it_keeps_them() {
    let sandbox = with_lines();
    for flags in [&["-Xint"][..], &["-XX:+UnlockDiagnosticVMOptions", "-XX:+DebugNonSafepoints"]] {
        let (printed, _) = sandbox.record_attached(sandbox.unprivileged("java").args(flags).args(["Lines", "6"]));
        sandbox.assert_hot_lines(&printed, "Lines.work");
        sandbox.assert_calls(&printed, "Lines.drive");
    }
}

/// Makes `NAME-1.0.jar` and its sources. Its `spin` takes a while.
fn build_library(sandbox: &Sandbox, name: &str) {
    let source = format!(
        "package org.{name};
         public class Spinner {{
             public static void spin() {{
                 for (long end = System.nanoTime() + 400_000_000L; System.nanoTime() < end; ); // in {name}
             }}
         }}"
    );
    sandbox.shell(&format!("mkdir -p .{name}/org/{name} .{name}/classes/META-INF/maven/org.some/{name}"));
    sandbox.write(&format!(".{name}/org/{name}/Spinner.java"), source);
    let properties = format!("#Made by Maven\r\ngroupId=org.some\r\nartifactId={name}\r\nversion=1.0\r\n");
    sandbox.write(&format!(".{name}/classes/META-INF/maven/org.some/{name}/pom.properties"), properties);
    sandbox.shell(&format!(
        "cd .{name}; javac -d classes org/{name}/Spinner.java
         jar cf ../{name}-1.0.jar -C classes .; jar cf ../{name}-1.0-sources.jar org; cd ..; rm -r .{name}"
    ));
}

#[test]
#[ignore = "needs a JDK: tests/run --all"]
fn libraries_have_their_source_from_beside_them_and_from_the_caches() {
    let sandbox = Sandbox::default();
    let names = ["beside", "maven", "gradle", "loaded"];
    for name in names {
        build_library(&sandbox, name);
    }
    let main = "public class Main {
                    public static void main(String[] arguments) throws Exception {
                        java.net.URL[] jars = {new java.io.File(\"plugins/loaded-1.0.jar\").toURI().toURL()};
                        new java.net.URLClassLoader(jars).loadClass(\"org.loaded.Spinner\").getMethod(\"spin\").invoke(null);
                        org.beside.Spinner.spin();
                        org.maven.Spinner.spin();
                        org.gradle.Spinner.spin();
                    }
                }";
    sandbox.write("Main.java", main);
    sandbox.shell(
        "maven=.m2/repository/org/some/maven/1.0 gradle=.gradle/caches/modules-2/files-2.1/org.some/gradle/1.0/0a1b
         mkdir -p $maven $gradle lib plugins
         mv maven-1.0-sources.jar $maven; mv gradle-1.0-sources.jar $gradle; mv loaded-* plugins; mv *.jar lib
         javac -sourcepath . -cp 'lib/*' Main.java",
    );
    let report = sandbox.record("-- java -cp .:lib/* Main");
    for name in names {
        let function = format!("org.{name}.Spinner.spin");
        let row = report.row(&function);
        assert!(row["file"].as_str().unwrap().ends_with(&format!("/{name}-1.0.jar!/org/{name}/Spinner.java")), "{row}");
        assert_eq!(row["source"], "likely");
        assert_has(
            &sandbox.run(&format!("annotate profile.ember {function}")).succeeds().stdout,
            &format!("// in {name}"),
        );
    }
}

#[test]
#[ignore = "needs a JDK: tests/run --all"]
fn a_routine_of_the_jvm_and_a_method_handle_stand_under_their_true_caller() {
    let sandbox = Sandbox::default();
    let source = "import java.lang.invoke.*;
        public class Sines {
            static double sum;
            static MethodHandle handle;
            static void addSine(int turn) { sum += Math.sin(turn); }
            public static void main(String[] arguments) throws Throwable {
                handle = MethodHandles.lookup().findStatic(Sines.class, \"addSine\", MethodType.methodType(void.class, int.class));
                for (int round = 0; ; round++) {
                    if (round == 300) System.out.println(\"ready\");
                    sum += System.nanoTime();
                    for (int turn = 0; turn < 50000; turn++) handle.invokeExact(turn);
                }
            }
        }";
    sandbox.write("Sines.java", source);
    sandbox.shell("javac Sines.java");
    // An inlined method that only calls a routine leaves no trace in a JVM that was started without our agent.
    let arguments = ["-XX:CompileCommand=dontinline,Sines::addSine", "Sines"];
    let mut running = Running::start(sandbox.unprivileged("java").args(arguments));
    running.line_with("ready");
    let report = sandbox.record(&format!("-d 3 -p {}", running.0.id()));
    assert!(
        report.percent("Sines.main", "total") > 85.0 && report.percent("Sines.addSine", "total") > 40.0,
        "{}",
        report.0
    );
    assert!(report.percent("os::javaTimeNanos()", "total") < 3.0, "{}", report.0);
    for row in report.rows() {
        let name = row["function"].as_str().unwrap();
        if name.starts_with("java.lang.invoke.") {
            assert!(
                row["kind"] == "standard" && row["file"].as_str().is_none_or(|file| file.ends_with(".java")),
                "{row}"
            );
        }
    }
}
