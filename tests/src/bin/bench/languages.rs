//! Each language's lines on its oldest and newest release, and how much of real programs gets names, lines and source.
//!
//! The runtimes are conda-forge's. They are installed in the sandbox, where an unprivileged user can run them.

use emberline_tests::*;

/// CPU time after the warm-up.
const SECONDS: &str = "7";
const SCRIPT_FUNCTIONS: LineFunctions = LineFunctions { hot: "work", caller: "drive" };

struct Language {
    name: &'static str,
    /// One of the oldest releases that are supported, then whatever is newest.
    packages: &'static [&'static str],
    workload: &'static str,
    /// A script that prints the release and builds the workload, with the runtime's programs on its path.
    build: &'static str,
    hot: &'static str,
    /// The same without compiling, or only in the first tier. It is empty if there is no such choice.
    cold: &'static str,
    functions: LineFunctions<'static>,
}

const DOTNET_BUILD: &str = r#"export DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1; cd runtime/lib/dotnet
    framework=$(ls -d $PWD/shared/Microsoft.NETCore.App/*); echo ${framework##*/}
    ./dotnet sdk/*/Roslyn/bincore/csc.dll -nologo -optimize -debug:portable -out:$OLDPWD/app.dll $OLDPWD/Lines.cs \
        -r:$framework/System.Private.CoreLib.dll -r:$framework/System.Runtime.dll -r:$framework/System.Console.dll
    printf '{"runtimeOptions": {"framework": {"name": "Microsoft.NETCore.App", "version": "%s"},
        "configProperties": {"System.Globalization.Invariant": true}}}' ${framework##*/} > $OLDPWD/app.runtimeconfig.json"#;

const LANGUAGES: [Language; 7] = [
    Language {
        name: "Node",
        packages: &["nodejs=18", "nodejs"],
        workload: "lines.js",
        build: "node --version",
        hot: "runtime/bin/node lines.js",
        cold: "runtime/bin/node --jitless lines.js",
        functions: SCRIPT_FUNCTIONS,
    },
    Language {
        name: "TypeScript under tsx, Node",
        packages: &["nodejs=18", "nodejs"],
        workload: "lines.js",
        build: "node --version; npm install --silent tsx@4; sed 's/(turns) {/(turns: number) {/' lines.js > lines.ts",
        hot: "runtime/bin/node --import tsx lines.ts",
        cold: "runtime/bin/node --jitless --import tsx lines.ts",
        functions: SCRIPT_FUNCTIONS,
    },
    Language {
        name: "Java",
        packages: &["openjdk=8", "openjdk"],
        workload: "Lines.java",
        build: "javac -version 2>&1 | cut -d' ' -f2; javac Lines.java",
        hot: "runtime/bin/java Lines",
        cold: "runtime/bin/java -Xint Lines",
        functions: LineFunctions { hot: "Lines.work", caller: "Lines.drive" },
    },
    Language {
        name: ".NET",
        packages: &["dotnet-sdk=6", "dotnet-sdk"],
        workload: "Lines.cs",
        build: DOTNET_BUILD,
        hot: "runtime/lib/dotnet/dotnet app.dll",
        cold: "env DOTNET_TC_CallCountingDelayMs=FFFFFF DOTNET_TC_QuickJitForLoops=1 \
               DOTNET_TC_OnStackReplacement_InitialCounter=7FFFFFFF runtime/lib/dotnet/dotnet app.dll",
        functions: LineFunctions { hot: "Work.Lines.Spin", caller: "Work.Lines.Drive" },
    },
    Language {
        name: "Python",
        packages: &["python=3.8", "python", "python-freethreading"],
        workload: "lines.py",
        build: "python -c 'import sys; print(sys.version.split()[0] + sys.abiflags)'",
        hot: "runtime/bin/python lines.py",
        cold: "",
        functions: SCRIPT_FUNCTIONS,
    },
    Language {
        name: "Ruby",
        packages: &["ruby=2.6", "ruby"],
        workload: "lines.rb",
        build: "ruby -e 'puts RUBY_VERSION'",
        hot: "runtime/bin/ruby lines.rb",
        cold: "",
        functions: SCRIPT_FUNCTIONS,
    },
    Language {
        name: "Go",
        packages: &["go-nocgo=1.18", "go-nocgo"],
        workload: "lines.go",
        build: "go env GOVERSION; CGO_ENABLED=0 GOCACHE=$PWD/cache go build -o app lines.go",
        hot: "./app",
        cold: "",
        functions: LineFunctions { hot: "main.work", caller: "main.drive" },
    },
];

/// Installs a package as `runtime`, then runs a script with it. Gives the script's first line.
pub fn install(sandbox: &Sandbox, package: &str, script: &str) -> String {
    let printed = sandbox.shell(&format!(
        "rm -rf runtime; micromamba create -y -q --always-copy -p $PWD/runtime -c conda-forge '{package}' > /dev/null
         export PATH=$PWD/runtime/bin:$PATH; (\n{script}\n); chmod -R a+rwX .; sleep 2"
    ));
    printed.stdout.lines().next().unwrap_or_default().into()
}

pub fn has_micromamba() -> bool {
    let is_here = std::process::Command::new("micromamba").arg("--version").output().is_ok();
    if !is_here {
        not_run("the runtimes are installed with micromamba, which is not here");
    }
    is_here
}

pub fn oldest_and_newest(sandbox: &Sandbox) {
    if !has_micromamba() {
        return;
    }
    println!("The larger error in points of the two hot lines, and of the two calls.");
    println!("| Runtime | Launched | Launched, cold | Attached | Attached, cold |");
    for language in &LANGUAGES {
        sandbox.add_workload(language.workload);
        for package in language.packages {
            let release = install(sandbox, package, language.build);
            let cells = [false, true].map(|is_attached| {
                [language.hot, language.cold].map(|command| errors(sandbox, command, is_attached, language.functions))
            });
            println!("| {} {release} | {} |", language.name, cells.concat().join(" | "));
        }
    }
}

fn errors(sandbox: &Sandbox, command: &str, is_attached: bool, functions: LineFunctions) -> String {
    if command.is_empty() {
        return String::new();
    }
    let printed = if is_attached {
        sandbox.record_attached(sandbox.unprivileged("sh").args(["-c", &format!("exec {command} {SECONDS}")])).0
    } else {
        sandbox.run(&format!("record -- {command} {SECONDS}")).succeeds().stdout
    };
    // A newer Ruby puts the class before a method's name.
    let report = sandbox.report("profile.ember");
    let has_class = report.percent("Object#work", "total") > 0.0;
    let functions = if has_class { LineFunctions { hot: "Object#work", caller: "Object#drive" } } else { functions };
    let [hot_lines, calls] = sandbox.errors_of_lines(&printed, functions);
    format!("{hot_lines:.1}, {calls:.1}")
}

struct Program {
    name: &'static str,
    package: &'static str,
    prepare: &'static str,
    /// A script that records it, with the runtime's programs on its path.
    record: &'static str,
}

const XML_SOURCES: &str = "unzip -qo runtime/lib/jvm/lib/src.zip 'java.xml/*' -d xml
    find xml -name '*.java' ! -name module-info.java > files";
const FLASK: &str = r#"pip install -q flask gunicorn
cat > shop.py <<END
import flask
app = flask.Flask(__name__)
@app.route("/")
def index():
    rows = [{"id": number, "name": f"<item {number}>"} for number in range(200)]
    return flask.render_template_string("{% for row in rows %}<li>{{ row | tojson }}{% endfor %}", rows=rows)
END"#;

const PROGRAMS: [Program; 6] = [
    Program {
        name: "javac, on the JDK's `java.xml`",
        package: "openjdk",
        prepare: XML_SOURCES,
        record: "./emberline record -- javac -nowarn --patch-module java.xml=xml/java.xml -d classes @files",
    },
    Program {
        name: "The same, attached",
        package: "openjdk",
        prepare: XML_SOURCES,
        record: "javac -nowarn --patch-module java.xml=xml/java.xml -d classes @files & sleep 1; ./emberline record -p $!",
    },
    Program {
        name: "tsc, on RxJS",
        package: "nodejs",
        prepare: "npm install --silent typescript@5 rxjs@7 @types/node@20",
        record: "./emberline record -- node_modules/.bin/tsc --strict --lib es2022,dom --target es2020 --module commonjs \
                 --outDir out node_modules/rxjs/src/index.ts || test -s profile.ember",
    },
    Program {
        name: "Flask under gunicorn, attached",
        package: "python",
        prepare: FLASK,
        record: "gunicorn --workers 2 --bind unix:shop.sock shop:app & server=$!; sleep 3
                 curl -s --unix-socket shop.sock 'http://localhost/?[1-99999]' > /dev/null & load=$!
                 ./emberline record -d 6 -p $server; kill $load $server; wait",
    },
    Program {
        name: "Minitest's own tests",
        package: "ruby",
        prepare: "",
        record: "tests=$(echo $PWD/runtime/lib/ruby/gems/*/gems/minitest-*)
                 ./emberline record --repeat 5 -- sh -c \"ruby -I $tests/lib:$tests/test \
                 -e 'ARGV.shift(99).each { require it }' $tests/test/minitest/test_*.rb; true\"",
    },
    Program {
        name: "`dotnet build` of a console program",
        package: "dotnet-sdk",
        prepare: "mkdir -p console; echo '<configuration><packageSources><clear /></packageSources></configuration>' > console/nuget.config",
        record: "export DOTNET_CLI_TELEMETRY_OPTOUT=1 DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 PATH=$PWD/runtime/lib/dotnet:$PATH
                 dotnet new console --no-restore -o console
                 ./emberline record -- dotnet build --disable-build-servers -p:UseAppHost=false console",
    },
];

pub fn real_programs(sandbox: &Sandbox) {
    if !has_micromamba() {
        return;
    }
    println!("| Program | Named | Whole stacks | Frames with a line | Innermost with a line | Hottest library frame |");
    for program in &PROGRAMS {
        install(sandbox, program.package, &format!("rm -f profile.ember\n{}", program.prepare));
        sandbox.shell_unprivileged(&format!("export PATH=$PWD/runtime/bin:$PATH\n{}", program.record));
        let coverage = Coverage::of(&sandbox.path("profile.ember"));
        let library = coverage.hottest_library.map(|(name, trust)| format!("`{name}`: {}", trust.word()));
        let percent = |share: f64| if share.is_nan() { "None has a file".into() } else { format!("{share:.1}%") };
        println!(
            "| {} | {} | {} | {} | {} | {} |",
            program.name,
            percent(coverage.named),
            percent(100.0 - coverage.cut),
            percent(coverage.with_line),
            percent(coverage.innermost_with_line),
            library.unwrap_or("None has a file".into())
        );
    }
}
