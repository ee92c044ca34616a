//! Builds the viewer for the browser and gathers its files, so that plain `cargo build` gives a
//! command with the page inside it. The published crate has those files ready.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const TARGET: &str = "wasm32-unknown-unknown";
/// Names a folder that `emberline site` wrote, to be taken instead of building the viewer again.
const BUILT_SITE: &str = "EMBERLINE_BUILT_SITE";
const MODULES: [&str; 3] = ["emberline-viewer", "worker-lean", "worker-full"];

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() {
    if let Err(error) = run() {
        println!("cargo::error={error}");
    }
}

fn run() -> Result<()> {
    let (package, out) = (PathBuf::from(env::var("CARGO_MANIFEST_DIR")?), PathBuf::from(env::var("OUT_DIR")?));
    println!("cargo::rerun-if-changed=preload");
    println!("cargo::rerun-if-env-changed={BUILT_SITE}");
    if env::var("CARGO_CFG_TARGET_OS")? == "linux" {
        ["allocations", "jvm", "node"].into_iter().try_for_each(|name| build_preloaded(name, &out))?;
    }
    let workspace = package.join("..");
    let site = match env::var_os(BUILT_SITE) {
        Some(site) => site.into(),
        None if workspace.join("viewer/worker").is_dir() => build_site(&workspace, &out)?,
        None => package.join("site"),
    };
    let listed = fs::read_dir(&site)
        .map_err(|_| format!("{} lacks the built viewer. Make the crates with packaging/crates", site.display()))?;
    let mut files: Vec<_> = listed.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
    files.sort();
    let entry = |path: &PathBuf| format!("({:?}, include_bytes!({path:?})),", path.file_name().unwrap_or_default());
    Ok(fs::write(out.join("viewer_files.rs"), format!("[{}]", files.iter().map(entry).collect::<String>()))?)
}

fn build_site(workspace: &Path, out: &Path) -> Result<PathBuf> {
    for input in ["viewer", "shared", "www", ".cargo", "Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed={}", workspace.join(input).display());
    }
    let site = out.join("site");
    if site.exists() {
        fs::remove_dir_all(&site)?;
    }
    fs::create_dir_all(&site)?;
    // A lint run makes no program, so it needs no page.
    if env::var_os("CLIPPY_ARGS").is_none() {
        ensure_target()?;
        let built = build_wasm(workspace, out)?;
        for module in MODULES {
            wasm_bindgen_cli_support::Bindgen::new()
                .input_path(built.join(format!("{module}.wasm")))
                .no_modules(true)?
                .typescript(false)
                .remove_name_section(true)
                .remove_producers_section(true)
                .generate(&site)?;
        }
        copy_page(&workspace.join("www"), &site)?;
    }
    Ok(site)
}

/// A library that is loaded into the profiled program. It needs no crate, so no Cargo either.
fn build_preloaded(name: &str, out: &Path) -> Result<()> {
    let (library, target) = (out.join(format!("{name}.so")), env::var("TARGET")?);
    let mut rustc = Command::new(env::var("RUSTC")?);
    rustc.args([
        "--edition=2024",
        "--crate-type=cdylib",
        "-Copt-level=2",
        "-Cpanic=abort",
        "-Clto",
        "-Cstrip=debuginfo",
        "-Cforce-unwind-tables",
        "--target",
        &target,
    ]);
    rustc
        .args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")))
        .arg(format!("preload/{name}/lib.rs"))
        .arg("-o")
        .arg(&library);
    let built = rustc.output()?;
    match built.status.success() {
        true => Ok(()),
        // Checking for another machine needs no linker for it.
        false if target != env::var("HOST")? => {
            println!("cargo::warning=preload/{name} could not be linked for {target}, and is left out");
            Ok(fs::write(library, [])?)
        }
        false => {
            Err(format!("preload/{name} did not build: {}", String::from_utf8_lossy(&built.stderr).replace('\n', " "))
                .into())
        }
    }
}

fn ensure_target() -> Result<()> {
    let libraries = Command::new(env::var("RUSTC")?).args(["--print", "target-libdir", "--target", TARGET]).output()?;
    if Path::new(String::from_utf8(libraries.stdout)?.trim()).is_dir() {
        return Ok(());
    }
    println!("cargo::warning=adding the {TARGET} target with rustup, to build the viewer");
    match Command::new("rustup").args(["target", "add", TARGET]).status() {
        Ok(status) if status.success() => Ok(()),
        _ => {
            Err(format!("the viewer needs Rust's {TARGET} target. Install it with: rustup target add {TARGET}").into())
        }
    }
}

fn build_wasm(workspace: &Path, out: &Path) -> Result<PathBuf> {
    // The outer build holds the lock on its own folder. `OUT_DIR` is <target>/<profile>/build/<package>/out.
    let folder = out.ancestors().nth(4).unwrap_or(out).join("viewer");
    let profile = if env::var("OPT_LEVEL")? == "0" { "wasm-quick" } else { "wasm" };
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo
        .current_dir(workspace)
        .args(["build", "-p", "emberline-viewer", "-p", "emberline-worker"])
        .args(["--profile", profile, "--target", TARGET, "--target-dir"])
        .arg(&folder);
    // These are meant for the native build.
    for variable in [
        "RUSTFLAGS",
        "CARGO_ENCODED_RUSTFLAGS",
        "CARGO_BUILD_RUSTFLAGS",
        "RUSTC_WORKSPACE_WRAPPER",
        "CARGO_BUILD_BUILD_DIR",
    ] {
        cargo.env_remove(variable);
    }
    if !cargo.status()?.success() {
        return Err(
            format!("the viewer did not build. For the reason: cargo build -p emberline-viewer -p emberline-worker --target {TARGET}").into()
        );
    }
    Ok(folder.join(TARGET).join(profile))
}

/// Does what Trunk does with the same folder: copies the files, and drops the lines that instruct it.
fn copy_page(www: &Path, site: &Path) -> Result<()> {
    for entry in fs::read_dir(www)? {
        let entry = entry?;
        fs::copy(entry.path(), site.join(entry.file_name()))?;
    }
    let page = fs::read_to_string(www.join("index.html"))?;
    Ok(fs::write(
        site.join("index.html"),
        page.split_inclusive('\n').filter(|line| !line.contains("data-trunk")).collect::<String>(),
    )?)
}
