use super::{Stacks, address_of};
use serde_json::Value;
use std::collections::BTreeMap;

fn varint(mut value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
    bytes
}

/// A field of a protocol buffer.
fn number(tag: u64, value: usize) -> Vec<u8> {
    [varint(tag << 3), varint(value as u64)].concat()
}

fn message(tag: u64, parts: &[Vec<u8>]) -> Vec<u8> {
    let content = parts.concat();
    [varint(tag << 3 | 2), varint(content.len() as u64), content].concat()
}

/// `values_tag` is 2 before revision 1.10, and 4 from then on.
pub fn otlp(stacks: &Stacks, values_tag: u64) -> Vec<u8> {
    let mut dictionary = Vec::from([2, 3, 7].map(|table| message(table, &[])));
    dictionary.extend(["", "cpu", "nanoseconds"].map(|text| message(5, &[text.into()])));
    for function in stacks.functions() {
        dictionary.push(message(5, &[format!("f{function}").into()]));
        dictionary.push(message(3, &[number(1, function + 3)]));
        dictionary.push(message(2, &[message(3, &[number(1, function + 1)])]));
    }
    let mut profile = vec![message(1, &[number(1, 1), number(2, 2)])];
    for (index, (path, &count)) in stacks.0.iter().enumerate() {
        let locations = Vec::from_iter(path.iter().rev().map(|&function| varint(function as u64 + 1)));
        dictionary.push(message(7, &[message(1, &locations)]));
        profile.push(message(2, &[number(1, index + 1), message(values_tag, &[varint(count)])]));
    }
    [message(1, &[message(2, &[message(2, &profile)])]), message(2, &dictionary)].concat()
}

pub fn simpleperf(stacks: &Stacks) -> Vec<u8> {
    let mut records = vec![message(5, &[message(1, &["cpu-clock".into()])])];
    for (path, &count) in &stacks.0 {
        let mut sample = Vec::from_iter(path.iter().rev().map(|&function| message(3, &[number(3, function)])));
        sample.push(number(4, count as usize));
        records.push(message(1, &sample));
    }
    records.push(message(3, &Vec::from_iter(stacks.functions().map(|id| message(3, &[format!("f{id}").into()])))));
    records.push(Vec::new());
    let mut bytes = b"SIMPLEPERF\x01\0".to_vec();
    for record in records {
        bytes.extend((record.len() as u32).to_le_bytes());
        bytes.extend(record);
    }
    bytes
}

pub fn gperftools(stacks: &Stacks) -> Vec<u8> {
    let mut words = vec![0, 3, 0, 1, 0];
    for (path, &count) in &stacks.0 {
        words.extend([count, path.len() as u64]);
        let returned_to = |(depth, &function): (usize, &usize)| address_of(function) + u64::from(depth > 0);
        words.extend(path.iter().rev().enumerate().map(returned_to));
    }
    words.extend([0, 1, 0]);
    let mappings = b"00000000-7f000000 r-xp 00000000 00:00 0 /absent/app\n";
    words.into_iter().flat_map(u64::to_le_bytes).chain(*mappings).collect()
}

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().chain([0]).flat_map(u16::to_le_bytes).collect()
}

/// Of a 32-bit process.
pub fn nettrace(stacks: &Stacks) -> Vec<u8> {
    let mut bytes = b"Nettrace\x14\0\0\0!FastSerialization.1".to_vec();
    let mut add_object = |name: &str, content: Vec<u8>| {
        bytes.extend(b"\x05\x05\x01\x02\0\0\0\x02\0\0\0");
        bytes.extend([&(name.len() as u32).to_le_bytes(), name.as_bytes(), &[6]].concat());
        if name != "Trace" {
            bytes.extend((content.len() as u32).to_le_bytes());
            bytes.resize(bytes.len().next_multiple_of(4), 0);
        }
        bytes.extend(content);
        bytes.push(6);
    };
    // Its flags say that a kind, a stack and a size follow, with a step in time before the last.
    let event = |kind: u64, stack: usize, payload: Vec<u8>| {
        [vec![0x89], varint(kind), varint(stack as u64), varint(1), varint(payload.len() as u64), payload].concat()
    };
    let kind = |number: u32, provider: &str, id: u32| {
        event(0, 0, [&number.to_le_bytes()[..], &utf16(provider), &id.to_le_bytes()].concat())
    };
    let block_header = vec![4, 0, 1, 0];
    add_object("Trace", [&[0; 24][..], &10_000_000u64.to_le_bytes(), &4u32.to_le_bytes(), &[0; 12]].concat());
    let sampler = kind(1, "Microsoft-DotNETCore-SampleProfiler", 0);
    let rundown = kind(2, "Microsoft-Windows-DotNETRuntimeRundown", 144);
    add_object("MetadataBlock", [block_header.clone(), sampler, rundown].concat());

    let mut words = vec![1, stacks.0.len() as u32];
    let mut events = block_header;
    for (index, (path, &count)) in stacks.0.iter().enumerate() {
        words.push(4 * path.len() as u32);
        words.extend(path.iter().rev().map(|&function| address_of(function) as u32 + 1));
        events.extend(event(1, index + 1, vec![2, 0, 0, 0]).repeat(count as usize));
    }
    for function in stacks.functions() {
        let place = [0, 0, address_of(function)].map(u64::to_le_bytes).concat();
        let size_and_flags = [0x100, 0, 8].map(u32::to_le_bytes).concat();
        events.extend(event(2, 0, [place, size_and_flags, utf16(""), utf16(&format!("f{function}"))].concat()));
    }
    add_object("StackBlock", words.into_iter().flat_map(u32::to_le_bytes).collect());
    add_object("EventBlock", events);
    bytes.push(1);
    bytes
}

fn ruby_integer(value: u64) -> Vec<u8> {
    match value {
        0 => vec![0],
        1..123 => vec![value as u8 + 5],
        _ => [&[3], &value.to_le_bytes()[..3]].concat(),
    }
}

fn ruby_value(value: &Value, out: &mut Vec<u8>) {
    let mut open = |kind: u8, number: usize| out.extend([vec![kind], ruby_integer(number as u64)].concat());
    match value {
        Value::String(text) => {
            open(b'"', text.len());
            out.extend(text.as_bytes());
        }
        Value::Array(values) => {
            open(b'[', values.len());
            values.iter().for_each(|value| ruby_value(value, out));
        }
        Value::Object(entries) => {
            open(b'{', entries.len());
            // stackprof has its counts before its frames.
            for (key, value) in
                entries.iter().rev().filter(|(key, _)| *key != "raw").chain(entries.get_key_value("raw"))
            {
                ruby_value(&key.parse::<u64>().map_or(key.clone().into(), Value::from), out);
                ruby_value(value, out);
            }
        }
        _ => open(b'i', value.as_u64().unwrap() as usize),
    }
}

pub fn stackprof(stacks: &Stacks) -> Vec<u8> {
    let mut bytes = vec![4, 8];
    ruby_value(&super::json::stackprof_value(stacks, true), &mut bytes);
    bytes
}

pub fn pstats(stacks: &Stacks) -> Vec<u8> {
    let text = |text: &str| [&[b'z', text.len() as u8], text.as_bytes()].concat();
    let key = |function: usize| [b")\x03", &text("a.py")[..], b"i\x03\0\0\0", &text(&format!("f{function}"))].concat();
    let figures = |length: u8, own: u64, total: u64| {
        let times = [own, total].map(|time| [&b"g"[..], &(time as f64).to_le_bytes()].concat());
        [&[b')', length][..], b"i\x01\0\0\0i\x01\0\0\0", &times.concat()].concat()
    };
    let mut callers = BTreeMap::<usize, Vec<u8>>::new();
    for ((caller, callee), count) in stacks.by_call(false) {
        callers.entry(callee).or_default().extend([key(caller), figures(4, 0, count)].concat());
    }
    let mut bytes = b"{".to_vec();
    for (function, (own, total)) in stacks.by_function() {
        let callers = callers.remove(&function).unwrap_or_default();
        bytes.extend([key(function), figures(5, own, total), b"{".into(), callers, b"0".into()].concat());
    }
    bytes.push(b'0');
    bytes
}
