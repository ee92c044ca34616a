//! Copies what a profile says of itself, and its recorded calls.

use super::{Copier, NewIds, Retention, TextKind};
use crate::profile::*;
use std::collections::BTreeMap;

impl Copier<'_> {
    pub(super) fn meta(&mut self, meta: Meta, ids: &NewIds) -> Meta {
        let Meta {
            origin,
            command,
            started_unix_ms,
            duration_ns,
            exit_status,
            machine,
            sampling,
            lost_samples,
            throttles,
            cpu_time_ns,
            stated_samples,
            caveats,
            labels,
            is_window,
            runs,
            sides,
            calls,
        } = meta;
        Meta {
            origin: self.text(TextKind::Fact, &origin),
            command: self.command(&command),
            started_unix_ms,
            duration_ns,
            exit_status,
            machine: machine.map(|machine| self.machine(machine)),
            sampling: sampling.map(copy_sampling),
            lost_samples,
            throttles,
            cpu_time_ns,
            stated_samples: self.optional_text(TextKind::Fact, stated_samples.as_deref()),
            caveats: caveats.into_iter().map(|caveat| self.caveat(caveat)).collect(),
            labels: self.profile_labels(labels),
            is_window,
            runs,
            sides: sides
                .map(|[before, after]| [self.side(SideName::Before, before), self.side(SideName::After, after)]),
            calls: self.calls(calls, ids),
        }
    }

    fn command(&mut self, words: &[String]) -> Vec<String> {
        let mut command = Vec::new();
        for (index, word) in words.iter().enumerate() {
            let kind = if index == 0 { TextKind::Program } else { TextKind::Argument };
            command.extend(self.optional_text(kind, Some(word)));
        }
        command
    }

    fn machine(&mut self, machine: Machine) -> Machine {
        let Machine { host, kernel, architecture, cpu, cores } = machine;
        Machine {
            host: self.optional_text(TextKind::Host, host.as_deref()),
            kernel: self.optional_text(TextKind::Machine, kernel.as_deref()),
            architecture: self.optional_text(TextKind::Fact, architecture.as_deref()),
            cpu: self.optional_text(TextKind::Machine, cpu.as_deref()),
            cores,
        }
    }

    fn caveat(&mut self, caveat: Caveat) -> Caveat {
        let Caveat { mut kind, message } = caveat;
        // A known kind is one of Emberline's own words, and says nothing of the program or the machine.
        if CaveatKind::parse(&kind).is_none() {
            kind = self.text(TextKind::Caveat, &kind);
        }
        Caveat { kind, message: self.text(TextKind::Caveat, &message) }
    }

    fn profile_labels(&mut self, labels: BTreeMap<String, String>) -> BTreeMap<String, String> {
        let mut kept = BTreeMap::new();
        for (key, value) in labels {
            if key == CLAIMS_KEY {
                let claims: Vec<_> =
                    value.lines().filter_map(|claim| self.optional_text(TextKind::Claim, Some(claim))).collect();
                if !claims.is_empty() {
                    kept.insert(key, claims.join("\n"));
                }
            } else if key == BEHAVIOUR_KEY || key == jvm::JVM_KEY {
                kept.extend(self.recorded_values(&key, &value).map(|value| (key, value)));
            } else if key == ROUNDS_KEY {
                // Written anew, it holds none but our own words.
                kept.insert(key, Rounds::parse(&value).to_text());
            } else if let Some(new_key) = self.optional_text(TextKind::LabelKey, Some(&key))
                && let Some(new_value) = self.optional_text(TextKind::ProfileLabel { key: &key }, Some(&value))
            {
                kept.insert(new_key, new_value);
            }
        }
        kept
    }

    /// One of the labels that hold recorded values and paths, as JSON. Each text in it stays whole or goes whole.
    fn recorded_values(&mut self, key: &str, json: &str) -> Option<String> {
        self.optional_text(TextKind::RecordedValues { key }, Some(json))?;
        if !self.decisions.drops_values() {
            return Some(json.into());
        }
        let mut whole: serde_json::Value = serde_json::from_str(json).ok()?;
        let mut pending = vec![&mut whole];
        while let Some(part) = pending.pop() {
            match part {
                serde_json::Value::String(text) if !self.decisions.keeps_value(&Value::Text(text.clone())) => {
                    *text = "‹it was redacted›".into()
                }
                serde_json::Value::Array(items) => pending.extend(items),
                serde_json::Value::Object(fields) => pending.extend(fields.values_mut()),
                _ => {}
            }
        }
        Some(whole.to_string())
    }

    fn side(&mut self, which: SideName, side: Side) -> Side {
        let Side { name, runs } = side;
        Side { name: self.text(TextKind::SideName(which), &name), runs }
    }

    fn calls(&mut self, calls: Calls, ids: &NewIds) -> Calls {
        let Calls { functions, rows, added_ns } = calls;
        let mut is_used = vec![self.decisions.retention() == Retention::Everything; functions.len()];
        for call in &rows {
            is_used[call.function as usize] = true;
        }
        let mut copy = Calls { functions: Vec::new(), rows: Vec::new(), added_ns };
        let mut new_indexes = Vec::new();
        for (signature, is_used) in functions.into_iter().zip(is_used) {
            new_indexes.push(copy.functions.len() as u32);
            if is_used {
                copy.functions.push(self.signature(signature));
            }
        }
        for call in rows {
            let invocation = if self.decisions.drops_values() { call.invocation() } else { None };
            let Call { function, thread, stack, arguments, returned, duration_ns } = call;
            let mut call = Call {
                function: new_indexes[function as usize],
                thread: ids.threads[thread],
                stack: ids.stacks[stack],
                arguments: arguments.into_iter().map(|value| self.value(value)).collect(),
                returned: returned.map(|value| self.value(value)),
                duration_ns,
            };
            if let Some(mut invocation) = invocation {
                invocation.redact(&|value| self.decisions.keeps_value(value));
                call.set_invocation(&invocation);
            }
            copy.rows.push(call);
        }
        copy
    }

    fn signature(&mut self, signature: Signature) -> Signature {
        let Signature { name, language, parameters, result_type } = signature;
        Signature {
            name: self.text(TextKind::Signature, &name),
            language,
            parameters: parameters.into_iter().map(|parameter| self.parameter(parameter)).collect(),
            result_type: self.text(TextKind::Signature, &result_type),
        }
    }

    fn parameter(&mut self, parameter: Parameter) -> Parameter {
        let Parameter { name, type_name } = parameter;
        Parameter { name: self.text(TextKind::Signature, &name), type_name: self.text(TextKind::Signature, &type_name) }
    }

    /// A value stays whole or goes whole, since an altered one would pass for what the function was given.
    fn value(&self, value: Value) -> Value {
        if self.decisions.keeps_value(&value) { value } else { Value::NotCaptured("it was redacted".into()) }
    }
}

/// The settings hold no text and no id. They are named all the same, so that a new one is looked at here.
fn copy_sampling(sampling: Sampling) -> Sampling {
    let Sampling { frequency_hz, minimum_samples, percent_limit, call_graph, stack_bytes, kernel } = sampling;
    Sampling { frequency_hz, minimum_samples, percent_limit, call_graph, stack_bytes, kernel }
}
