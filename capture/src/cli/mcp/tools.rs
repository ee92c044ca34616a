//! The tools that an assistant sees: their descriptions, their arguments, and which answer each gives.

use super::library::Library;
use super::{answers, reply};
use crate::cli::filters::{By, Filters};
use anyhow::{Context, Result, anyhow, bail};
use clap::{ArgAction, FromArgMatches};
use rmcp::model::{CallToolResult, JsonObject, Tool, ToolAnnotations};
use serde::Deserialize;
use serde_json::{Value, json};

const DEFAULT_ROWS: usize = 15;
const DEFAULT_SOURCE_LINES: usize = 80;
const MOST_ROWS: usize = 200;

/// Those of all tools. Each tool's schema says which it takes.
#[derive(Deserialize)]
struct Arguments {
    file: Option<String>,
    before: Option<String>,
    after: Option<String>,
    target: Option<String>,
    by: Option<String>,
    sort: Option<String>,
    limit: Option<usize>,
    filters: Option<JsonObject>,
}

pub fn all() -> Vec<Tool> {
    let text = |description: &str| json!({"type": "string", "description": description});
    let file = text("The profile's path. Default: the one opened last, or the first that the server was given");
    let limit = json!({"type": "integer", "minimum": 1, "maximum": MOST_ROWS, "description": "The most rows"});
    let filters = filter_schema();
    vec![
        tool(
            "open_profile",
            "Open a profile and make it the default of the other tools. It reads Emberline's bundles, and pprof, speedscope, \
             .cpuprofile, JFR, perf script and other files. Gives its metrics, labels and verdict, and the files that are open.",
            json!({"file": text("The profile's path, best absolute")}),
            &["file"],
        ),
        tool(
            "summary",
            "Start here. Where the time (or memory) went: the costliest functions, the hottest line of the user's own code, \
             findings with advice, and the verdict on how far the numbers can be trusted.",
            json!({"file": file, "filters": filters}),
            &[],
        ),
        tool(
            "top",
            "The costliest functions or source lines; or files, modules, threads, processes or a label's values. `self` is \
             spent in the row itself, and `total` takes in what it calls. For the user's own lines, set filters.my_code.",
            json!({
                "file": file,
                "by": text("function (default), line, file, module, thread, process or label:KEY"),
                "sort": {"type": "string", "enum": ["self", "total"]},
                "limit": limit,
                "filters": filters,
            }),
            &[],
        ),
        tool(
            "callers_and_callees",
            "Who calls a function and what it calls, with the cost that goes through each call and the line that makes it.",
            json!({"file": file, "target": text("The function's `id` from another answer, its name, or PATH:LINE"), "limit": limit, "filters": filters}),
            &["target"],
        ),
        tool(
            "annotated_source",
            "The source that the program was built from, with the cost of each line. It may differ from the working copy, \
             so find a line there by its text. `source` says whether the text is verified, likely, stale or missing.",
            json!({
                "file": file,
                "target": text("A function's `id` or name; PATH:LINE for the function there; or PATH for a whole file"),
                "limit": limit,
                "filters": filters,
            }),
            &["target"],
        ),
        tool(
            "spans",
            "The recorded spans, such as requests: each name's count and latency percentiles, and why the slowest are slow. \
             To look inside them, give filters.span and filters.slowest to the other tools.",
            json!({"file": file, "limit": limit, "filters": filters}),
            &[],
        ),
        tool(
            "compare",
            "Compare two profiles: whether the program got faster or slower beyond noise, the lines (or functions) whose \
             cost changed, and the changed source of the function that explains most of it.",
            json!({
                "before": text("The older profile's path; or, alone, a saved comparison"),
                "after": text("The newer profile's path"),
                "by": {"type": "string", "enum": ["line", "function"], "description": "Default: line"},
                "limit": limit,
                "filters": filters,
            }),
            &["before"],
        ),
    ]
}

fn tool(name: &'static str, description: &'static str, properties: Value, required: &[&str]) -> Tool {
    let schema =
        json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false});
    let manner = ToolAnnotations::new().read_only(true).destructive(false).idempotent(true).open_world(false);
    Tool::new(name, description, rmcp::model::object(schema)).with_annotations(manner)
}

fn key_of(option: &clap::Arg) -> String {
    option.get_long().unwrap_or_default().replace('-', "_")
}

/// It is made from the command's own options, so the two cannot drift apart.
fn filter_schema() -> Value {
    let mut properties = JsonObject::new();
    for option in Filters::options().get_arguments() {
        let value_name = option.get_value_names().and_then(|names| names.first()).map_or("", |name| name.as_str());
        let mut schema = match option.get_action() {
            ArgAction::SetTrue => json!({"type": "boolean"}),
            ArgAction::Append => json!({"type": "array", "items": {"type": "string"}}),
            _ if ["SECONDS", "PERCENT"].contains(&value_name) => json!({"type": "number"}),
            _ => json!({"type": "string"}),
        };
        let help = option.get_help().map(ToString::to_string).unwrap_or_default().replace(" (repeatable)", "");
        schema["description"] =
            if schema["type"] == "number" { format!("{help} ({})", value_name.to_lowercase()) } else { help }.into();
        properties.insert(key_of(option), schema);
    }
    json!({"type": "object", "description": "Shares are then of the samples that remain", "properties": properties, "additionalProperties": false})
}

fn parse_filters(given: JsonObject) -> Result<Filters> {
    let options = Filters::options();
    let mut words = Vec::new();
    for (key, value) in given {
        let Some(option) = options.get_arguments().find(|option| key_of(option) == key) else {
            let known = Vec::from_iter(options.get_arguments().map(key_of)).join(", ");
            bail!("there is no filter named {key}. There are: {known}");
        };
        let name = format!("--{}", option.get_long().unwrap_or_default());
        let values = if let Value::Array(values) = value { values } else { vec![value] };
        for value in values {
            match value {
                Value::Null | Value::Bool(false) => {}
                Value::Bool(true) => words.push(name.clone()),
                Value::String(text) => words.push(format!("{name}={text}")),
                other => words.push(format!("{name}={other}")),
            }
        }
    }
    let parsed = options.try_get_matches_from(words).and_then(|matches| Filters::from_arg_matches(&matches));
    parsed.map_err(|error| {
        anyhow!("{}", error.to_string().lines().next().unwrap_or_default().trim_start_matches("error: "))
    })
}

/// A mistake in the arguments is an answer too, which the assistant can act on.
pub fn call(library: &mut Library, tool: &str, arguments: JsonObject) -> CallToolResult {
    answer(library, tool, arguments).unwrap_or_else(|error| reply::refusal(&error))
}

fn check_names(tool: &str, given: &JsonObject) -> Result<()> {
    let tools = all();
    let schema = &tools.iter().find(|known| known.name == tool).context("there is no such tool")?.input_schema;
    let known = Vec::from_iter(
        schema["properties"].as_object().into_iter().flat_map(|fields| fields.keys().map(String::as_str)),
    );
    if let Some(name) = given.keys().find(|name| !known.contains(&name.as_str())) {
        bail!("{tool} takes no argument {name}. It takes: {}", known.join(", "));
    }
    let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    if let Some(name) = required.into_iter().find(|name| given.get(*name).is_none_or(Value::is_null)) {
        bail!("{tool} needs the argument {name}");
    }
    Ok(())
}

fn answer(library: &mut Library, tool: &str, given: JsonObject) -> Result<CallToolResult> {
    check_names(tool, &given)?;
    let arguments: Arguments = serde_json::from_value(given.into()).context("an argument has the wrong type")?;
    let filters = parse_filters(arguments.filters.unwrap_or_default())?;
    let default_rows = if tool == "annotated_source" { DEFAULT_SOURCE_LINES } else { DEFAULT_ROWS };
    let rows = arguments.limit.unwrap_or(default_rows).clamp(1, MOST_ROWS);

    if tool == "compare" {
        let before = library.path_of(arguments.before.as_deref())?;
        let session = match arguments.after.as_deref() {
            Some(after) => library.comparison(&before, &library.path_of(Some(after))?, filters.metric.as_deref())?,
            None => library.session(&before)?,
        };
        let filter = filters.resolve(&session.profile)?;
        let is_by_line = match arguments.by.as_deref() {
            None | Some("line") => true,
            Some("function") => false,
            Some(other) => bail!("`by` is line or function, not {other}"),
        };
        return reply::within_limit(rows, |rows| answers::comparison(session, &filter, is_by_line, rows));
    }

    let path = library.path_of(arguments.file.as_deref())?;
    if tool == "open_profile" {
        library.open(&path)?;
    }
    let open_files = library.files.clone();
    let session = library.session(&path)?;
    let filter = filters.resolve_for_opening(&session.profile)?;
    let mut asked = answers::Asked { session, filter, path: &path };
    match tool {
        "open_profile" => reply::within_limit(rows, |rows| asked.contents(&open_files, rows)),
        "summary" => reply::within_limit(8, |rows| asked.summary(rows)),
        "top" => {
            let by = arguments.by.as_deref().unwrap_or("function");
            let by = By::parse(by).with_context(|| format!("`by` is one of {}:KEY, not {by}", By::WORDS.join(", ")))?;
            let is_by_total = match arguments.sort.as_deref() {
                None | Some("self") => false,
                Some("total") => true,
                Some(other) => bail!("`sort` is self or total, not {other}"),
            };
            reply::within_limit(rows, |rows| asked.top(&by, is_by_total, rows))
        }
        "callers_and_callees" => {
            reply::within_limit(rows, |rows| asked.neighbours(arguments.target.as_deref().unwrap_or_default(), rows))
        }
        "annotated_source" => {
            reply::within_limit(rows, |rows| asked.source(arguments.target.as_deref().unwrap_or_default(), rows))
        }
        _ => reply::within_limit(rows, |rows| asked.spans(rows)),
    }
}
