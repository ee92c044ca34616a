//! The subcommands, one thin file each.

mod annotate;
mod completions;
mod demo;
mod diff;
mod export;
mod import;
mod inspect;
#[cfg_attr(not(target_os = "linux"), path = "not_linux.rs")]
mod linux;
mod lsp;
mod mcp;
mod merge;
mod presenting;
mod push;
mod redact;
mod report;
mod site;
mod view;

use anyhow::Result;
use clap::{Parser, Subcommand};

/// A sampling profiler: one command, one file, the right source, honest numbers.
#[derive(Parser)]
#[command(name = "emberline", version, after_help = "Example:\n  emberline record --open -- ./app --its-own-flags")]
#[command(mut_subcommands = in_order_of_manual)]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
}

fn in_order_of_manual(command: clap::Command) -> clap::Command {
    const ORDER: &str = "demo record cargo view report annotate lsp mcp compare diff watch push inspect redact site \
                         import export merge enrich sources buildid doctor recover completions";
    let place = ORDER.split(' ').position(|name| name == command.get_name());
    command.display_order(place)
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Linux(Box<linux::Command>),
    View(view::View),
    Report(report::Report),
    Annotate(annotate::Annotate),
    Diff(diff::Diff),
    Mcp(mcp::Mcp),
    Lsp(lsp::Lsp),
    Import(import::Import),
    Export(export::Export),
    Merge(merge::Merge),
    Inspect(inspect::Inspect),
    Redact(redact::Redact),
    Site(site::Site),
    Push(push::Push),
    Demo(demo::Demo),
    Completions(completions::Completions),
}

impl Arguments {
    /// Gives the exit status.
    pub fn run(self) -> Result<u8> {
        match self.command {
            Command::Linux(command) => return command.run(),
            Command::Diff(command) => return command.run(),
            Command::View(command) => command.run(),
            Command::Report(command) => command.run(),
            Command::Annotate(command) => command.run(),
            Command::Mcp(command) => command.run(),
            Command::Lsp(command) => command.run(),
            Command::Import(command) => command.run(),
            Command::Export(command) => command.run(),
            Command::Merge(command) => command.run(),
            Command::Inspect(command) => command.run(),
            Command::Redact(command) => command.run(),
            Command::Site(command) => command.run(),
            Command::Push(command) => command.run(),
            Command::Demo(command) => command.run(),
            Command::Completions(command) => command.run(),
        }
        .map(|()| 0)
    }
}
