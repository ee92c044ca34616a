//! Finds the process that takes the place of one that ended.

use crate::os::process::{self, Status};

pub struct Succession {
    /// `None` if the process was gone before it could be looked at.
    likeness: Option<Likeness>,
    /// Processes that were already there, such as the workers of the same server.
    elders: Vec<i32>,
}

#[derive(PartialEq)]
struct Likeness {
    user: Option<u32>,
    /// Without its folder, since a new release may be in another.
    program: String,
    arguments: Vec<String>,
}

impl Likeness {
    fn of(pid: i32) -> Option<Self> {
        let program = process::program_of(pid)?;
        Some(Self {
            user: Status::of(pid).and_then(|status| status.effective_user()),
            program: program.file_name()?.to_string_lossy().trim_end_matches(" (deleted)").into(),
            arguments: process::arguments_of(pid).into_iter().skip(1).collect(),
        })
    }
}

impl Succession {
    pub fn of(pid: i32) -> Self {
        let mut succession = Self { likeness: Likeness::of(pid), elders: Vec::new() };
        succession.elders = succession.alike();
        succession
    }

    fn alike(&self) -> Vec<i32> {
        if self.likeness.is_none() {
            return Vec::new();
        }
        process::all().into_iter().filter(|&pid| process::is_alive(pid) && Likeness::of(pid) == self.likeness).collect()
    }

    /// Of several, one whose parent is not among them.
    pub fn heir(&self) -> Option<i32> {
        let alike = self.alike();
        let is_first_of_its_family = |pid| process::parent_of(pid).is_none_or(|parent| !alike.contains(&parent));
        alike.iter().copied().find(|&pid| !self.elders.contains(&pid) && is_first_of_its_family(pid))
    }
}
