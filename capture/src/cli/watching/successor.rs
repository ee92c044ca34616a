//! Tells the process that takes the place of one that ended.

use crate::sampler::machine;

pub struct Succession {
    likeness: Likeness,
    /// Processes that were already there, such as the workers of the same server.
    elders: Vec<i32>,
}

/// The user, the program and its arguments.
type Likeness = (Option<u32>, Option<String>, Vec<String>);

fn likeness(pid: i32) -> Likeness {
    let program = std::fs::read_link(format!("/proc/{pid}/exe")).ok();
    // A new release may be in another folder.
    let name = program
        .as_deref()
        .and_then(|path| path.file_name())
        .map(|name| name.to_string_lossy().trim_end_matches(" (deleted)").into());
    (machine::ids_of(pid).map(|(_, uid)| uid), name, machine::arguments_of(pid).into_iter().skip(1).collect())
}

impl Succession {
    pub fn of(pid: i32) -> Self {
        let mut succession = Self { likeness: likeness(pid), elders: Vec::new() };
        succession.elders = succession.alike().collect();
        succession
    }

    fn alike(&self) -> impl Iterator<Item = i32> {
        let is_alike =
            |&pid: &i32| self.likeness.1.is_some() && machine::is_alive(pid) && likeness(pid) == self.likeness;
        machine::numbered_entries("/proc").into_iter().filter(is_alike)
    }

    /// Of several, one whose parent is not among them.
    pub fn heir(&self) -> Option<i32> {
        let all: Vec<_> = self.alike().collect();
        all.iter().copied().find(|&pid| {
            !self.elders.contains(&pid) && machine::parent_of(pid).is_none_or(|parent| !all.contains(&parent))
        })
    }
}
