use super::{Stacks, address_of};
use std::collections::BTreeMap;

/// Each stack's frames, innermost first, between an opening and a closing.
fn entries(stacks: &Stacks, opening: &str, frame: fn(usize) -> String, closing: fn(u64) -> String) -> String {
    let entry = |(path, &count): (&Vec<usize>, &u64)| {
        format!("{opening}{}{}", String::from_iter(path.iter().rev().map(|&function| frame(function))), closing(count))
    };
    stacks.0.iter().map(entry).collect()
}

pub fn dtrace(stacks: &Stacks) -> Vec<u8> {
    let frame = |function| format!("              app`f{function}+0x1c\n");
    let body = entries(stacks, "\n  app\n", frame, |count| format!("{count:17}\n"));
    format!("CPU     ID                    FUNCTION:NAME\n  0  64091                        :tick-60s \n\n{body}")
        .into()
}

pub fn bpftrace(stacks: &Stacks) -> Vec<u8> {
    let body =
        entries(stacks, "@[\n", |function| format!("    f{function}+28\n"), |count| format!(", app]: {count}\n"));
    format!("Attaching 1 probe...\n\n{body}").into()
}

pub fn bcc(stacks: &Stacks) -> Vec<u8> {
    let closing = |count| format!("    -                app (812)\n        {count}\n");
    let body = entries(stacks, "\n", |function| format!("    f{function}\n"), closing);
    format!("Sampling at 49 Hertz of all threads by user + kernel stack... Hit Ctrl-C to end.\n{body}").into()
}

pub fn gperftools_heap(stacks: &Stacks) -> Vec<u8> {
    let mut text = format!("heap profile: 1: {0} [ 1: {0}] @ heapprofile\n", stacks.total());
    for (path, count) in &stacks.0 {
        let addresses = path.iter().rev().map(|&function| format!(" {:#x}", address_of(function) + 1));
        text += &format!("     1: {count:8} [     1: {count:8}] @{}\n", String::from_iter(addresses));
    }
    format!("{text}\nMAPPED_LIBRARIES:\n00000000-7f000000 r-xp 00000000 00:00 0 /absent/app\n").into()
}

pub fn macos_sample(stacks: &Stacks) -> Vec<u8> {
    let mut text = format!("Process:         app [5]\n\nCall graph:\n    {} Thread_11: main\n", stacks.total());
    for node in stacks.tree() {
        let branches = String::from_iter(["+ ", "! ", ": ", "| "].into_iter().cycle().take(node.path.len()));
        text += &format!("    {branches}{} f{}  (in app) + 8  [0x100003058]  app.c:21\n", node.total, node.function());
    }
    format!("{text}\nSort by top of stack, same collapsed (when >= 5):\n        f0  (in app)        75\n").into()
}

pub fn instruments(stacks: &Stacks) -> Vec<u8> {
    let mut text = "Weight\tSelf Weight\t\tSymbol Name\n".to_string();
    for node in stacks.tree() {
        let indent = " ".repeat(node.path.len());
        text += &format!("{}.00 ms   9.9%\t{}.00 ms\t \t{indent}f{}\n", node.total, node.own, node.function());
    }
    text.into()
}

pub fn ghc_report(stacks: &Stacks) -> Vec<u8> {
    let mut text = format!(
        "\tSun Mar  3 10:15 2024 Time and Allocation Profiling Report  (Final)\n\n\t   app +RTS -P -RTS\n\n\
         \ttotal time  =  0.20 secs   ({} ticks @ 1000 us, 1 processor)\n\ttotal alloc =  0 bytes\n\n\
         COST CENTRE MODULE SRC no. entries %time %alloc %time %alloc ticks bytes\n\n",
        stacks.total()
    );
    for node in stacks.tree() {
        let indent = " ".repeat(node.path.len() - 1);
        text += &format!("{indent}f{} Main <no location info> 9 1 0.0 0.0 0.0 0.0 {} 0\n", node.function(), node.own);
    }
    text.into()
}

pub fn heaptrack(stacks: &Stacks) -> Vec<u8> {
    let mut text = "v 10400 3\nX ./app\nI 1000 3e44e5\n".to_string();
    for function in stacks.functions() {
        let name = format!("f{function}");
        text += &format!("s {:x} {name}\ni {:x} 0 {:x}\n", name.len(), address_of(function), function + 1);
    }
    let mut traces = BTreeMap::from([(&[][..], 0)]);
    for (index, node) in stacks.tree().into_iter().enumerate() {
        text += &format!("t {:x} {:x}\n", node.function() + 1, traces[&node.path[..node.path.len() - 1]]);
        traces.insert(node.path, index + 1);
        text += &format!("a 20 {:x}\n{}", index + 1, format!("+ {index:x}\n").repeat(node.own as usize));
    }
    format!("{text}\n# strings: 1\n# ips: 1\n").into()
}

/// As Valgrind does, it names a function `f'2` while that is on the stack already, and gives a name only once.
pub fn callgrind(stacks: &Stacks) -> Vec<u8> {
    let mut by_level = Stacks::default();
    for (path, &count) in &stacks.0 {
        let with_level =
            |(depth, function): (usize, &usize)| 2 * function + usize::from(path[..depth].contains(function));
        by_level.0.insert(path.iter().enumerate().map(with_level).collect(), count);
    }
    let mut named = std::collections::BTreeSet::new();
    let mut name = |id: usize| match named.insert(id) {
        true => format!("({id}) f{}{}", id / 2, ["", "'2"][id % 2]),
        false => format!("({id})"),
    };
    let calls = by_level.by_call(true);
    let mut text = "version: 1\ncreator: callgrind-3.19.0\npositions: line\nevents: Ir\n\nfl=(1) app.c\n".to_string();
    for (id, (own, _)) in by_level.by_function() {
        text += &format!("fn={}\n{} {own}\n", name(id), 10 + id);
        for (&(_, callee), cost) in calls.range((id, 0)..(id + 1, 0)) {
            text += &format!("cfn={}\ncalls=1 7\n+1 {cost}\n", name(callee));
        }
    }
    format!("{text}\ntotals: {}\n", stacks.total()).into()
}
