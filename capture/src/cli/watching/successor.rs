//! Finds the process that takes the place of one that ended.

use crate::os::process::{self, Status};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

pub const SEARCH_INTERVAL: Duration = Duration::from_millis(200);

/// The places that the watched processes hold, each of which passes to an heir.
pub struct Posts(Mutex<Vec<Post>>);

struct Post {
    holder: i32,
    succession: Succession,
    searched: Instant,
}

impl Post {
    fn of(holder: i32) -> Self {
        Self { holder, succession: Succession::of(holder), searched: Instant::now() }
    }
}

impl Posts {
    pub fn of(pids: &[i32]) -> Self {
        Self(Mutex::new(pids.iter().map(|&pid| Post::of(pid)).collect()))
    }

    fn all(&self) -> MutexGuard<'_, Vec<Post>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Those that are alive.
    pub fn holders(&self) -> Vec<i32> {
        self.all().iter().map(|post| post.holder).filter(|&pid| process::is_alive(pid)).collect()
    }

    /// Looks for the heirs of those that have ended, unless it has just done so. Says whether it found any.
    pub fn fill(&self) -> bool {
        let mut posts = self.all();
        let mut has_found = false;
        for index in 0..posts.len() {
            if posts[index].searched.elapsed() < SEARCH_INTERVAL || process::is_alive(posts[index].holder) {
                continue;
            }
            posts[index].searched = Instant::now();
            let taken: Vec<_> = posts.iter().map(|post| post.holder).collect();
            if let Some(heir) = posts[index].succession.heir(&taken) {
                posts[index] = Post::of(heir);
                has_found = true;
            }
        }
        has_found
    }
}

struct Succession {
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
    fn of(pid: i32) -> Self {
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
    fn heir(&self, taken: &[i32]) -> Option<i32> {
        let alike = self.alike();
        let is_first_of_its_family = |pid| process::parent_of(pid).is_none_or(|parent| !alike.contains(&parent));
        alike
            .iter()
            .copied()
            .find(|&pid| !self.elders.contains(&pid) && !taken.contains(&pid) && is_first_of_its_family(pid))
    }
}
