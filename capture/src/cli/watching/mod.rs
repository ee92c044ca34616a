//! Where the windows of a continuous recording go: into a folder, to a user's program, and to a server.

pub mod folder;
pub mod hook;
pub mod pyroscope;
pub mod queue;
#[cfg(target_os = "linux")]
pub mod successor;

/// Reads a label as `KEY=VALUE`. The keys are those that Prometheus and Pyroscope allow.
pub fn parse_label(text: &str) -> Result<(String, String), &'static str> {
    let is_key = |key: &str| {
        key.starts_with(|c: char| c.is_ascii_alphabetic()) && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    match text.split_once('=') {
        Some((key, value)) if is_key(key) && !value.is_empty() => Ok((key.into(), value.into())),
        _ => Err("give KEY=VALUE, with a key of letters, digits and _, such as region=eu"),
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Labels")]
pub struct Labels {
    /// The name of the service [default: that of its program]
    #[arg(long, value_name = "NAME")]
    service: Option<String>,
    /// Another label, such as version=1.4 or commit=9f3c2b1 (repeatable)
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_label)]
    label: Vec<(String, String)>,
}

impl Labels {
    pub fn apply(&self, meta: &mut emberline_shared::profile::Meta) {
        meta.labels.extend(self.label.iter().cloned());
        if let Some(service) = &self.service {
            meta.labels.insert("service".into(), service.clone());
        }
        let program = meta.command.first().map_or("unknown", |program| emberline_shared::text::base_name(program));
        meta.labels.entry("service".into()).or_insert(program.into());
    }
}
