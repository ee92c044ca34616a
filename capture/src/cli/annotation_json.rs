//! What `annotate --json` prints. It is a public interface.

use emberline_shared::analysis::{Cost, Filter};
use emberline_shared::profile::Trust;
use emberline_shared::query::{AnnotatedFile, Annotation, ChangedLine, Figures, FunctionChange, Session};
use emberline_shared::source::{Span, links};
use serde_json::{Value, json};

pub fn text_of(spans: &[Span]) -> String {
    spans.iter().map(|span| &*span.text).collect()
}

pub fn of_all(session: &mut Session, filter: &Filter, annotations: &[Annotation], trusts_stale: bool) -> Value {
    let scope = session.scope(filter);
    let whole = Cost { weight: scope.support.total, samples: 0 };
    json!({
        "metric": {"name": scope.metric, "unit": scope.unit},
        "total": json!(Figures::new(&scope.support, whole, whole))["total"],
        "samples": scope.support.samples,
        "quality": session.quality(filter),
        "annotations": Vec::from_iter(annotations.iter().map(|annotation| of_one(annotation, trusts_stale))),
    })
}

fn of_one(annotation: &Annotation, trusts_stale: bool) -> Value {
    let mut value = json!(Figures::new(&annotation.scale.support, annotation.own, annotation.total));
    value["function"] = annotation.name.as_str().into();
    value["files"] = annotation.files.iter().map(|file| of_file(annotation, file, trusts_stale)).collect();
    value
}

fn of_file(annotation: &Annotation, annotated: &AnnotatedFile, trusts_stale: bool) -> Value {
    let AnnotatedFile { file, lines } = annotated;
    let has_text = file.content.is_some() && (file.trust != Trust::Stale || trusts_stale);
    let lacks_totals = annotation.lacks_call_lines();
    let mut listed = Vec::new();
    for line in lines.iter().filter(|line| has_text || line.cost.is_some()) {
        let (own, total) = line.cost.map(|cost| (cost.own, cost.total)).unwrap_or_default();
        let mut value = json!(Figures::new(&annotation.scale.support, own, total));
        if lacks_totals {
            for key in ["total", "total_samples", "total_interval_percent"] {
                value[key] = Value::Null;
            }
        }
        value["line"] = line.number.into();
        value["text"] = has_text.then(|| text_of(&line.spans)).into();
        listed.push(value);
    }
    json!({
        "file": file.path,
        "source": file.trust,
        "evidence": file.evidence,
        "permalink": links::permalink(file, lines.first().map_or(1, |line| line.number)),
        "lines": listed,
    })
}

pub fn of_changes(changes: &[FunctionChange]) -> Value {
    json!({"changes": Vec::from_iter(changes.iter().map(of_change))})
}

pub fn of_change(change: &FunctionChange) -> Value {
    let source = &change.source;
    let line = |line: &ChangedLine| {
        let [line_before, line_after] = line.numbers;
        let [before, after] = line.costs;
        let sign = line.sign.to_string();
        json!({
            "sign": sign.trim(), "line_before": line_before, "line": line_after, "before": before, "after": after,
            "text": text_of(&line.spans),
        })
    };
    let [file_before, file_after] = source.files.each_ref().map(Option::as_ref);
    json!({
        "function": source.name,
        "unit": source.unit,
        "self": source.own.map(|own| json!({"before": own.before, "after": own.after, "significant": own.is_significant()})),
        "file": file_after.or(file_before).map(|file| &file.path),
        "source_before": file_before.map(|file| file.trust),
        "source": file_after.map(|file| file.trust),
        "lines": Vec::from_iter(source.lines.iter().map(line)),
        "changes_left_out": change.changes_left_out,
    })
}
