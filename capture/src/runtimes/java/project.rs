//! Finds the source of the user's own classes, under the working folder and the class path.

use emberline_shared::text::{base_name, encoding};
use foldhash::{HashMap, HashSet};
use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// How much of a large tree is searched.
const MOST_FOLDER_ENTRIES: usize = 200_000;

#[derive(Default)]
pub struct Project {
    /// By base name.
    sources: HashMap<String, Vec<PathBuf>>,
    /// The time of the newest class file or jar.
    pub built: Option<SystemTime>,
}

impl Project {
    pub fn search(class_path: &[PathBuf], working_folder: &Path) -> Self {
        let mut project = Self {
            built: class_path.iter().filter(|entry| entry.is_file()).filter_map(|jar| modified(jar)).max(),
            ..Self::default()
        };
        let roots = class_path.iter().map(PathBuf::as_path).chain([working_folder]);
        let roots = roots.filter_map(|root| root.canonicalize().ok());
        // A program that runs in `/` must not have the whole file system searched.
        let mut pending: VecDeque<_> = roots.filter(|root| root.parent().is_some()).collect();
        let mut seen = HashSet::default();
        while seen.len() < MOST_FOLDER_ENTRIES
            && let Some(folder) = pending.pop_front()
        {
            let Ok(entries) = std::fs::read_dir(folder) else { continue };
            for entry in entries.flatten() {
                let path = entry.path();
                if !seen.insert(path.clone()) {
                    continue;
                }
                let name = entry.file_name().to_string_lossy().into_owned();
                match name.rsplit_once('.') {
                    // Hidden entries, such as `.git`, are skipped.
                    Some(("", _)) => {}
                    _ if entry.file_type().is_ok_and(|kind| kind.is_dir()) => pending.push_back(path),
                    Some((_, "java" | "kt" | "scala")) => project.sources.entry(name).or_default().push(path),
                    Some((_, "class")) => project.built = project.built.max(modified(&path)),
                    _ => {}
                }
            }
        }
        project
    }

    /// The one file that a package's folder and a file's name, such as `com/shop/Cart.java`, can mean.
    pub fn locate(&self, path: &str) -> Option<String> {
        let namesakes = self.sources.get(base_name(path))?;
        let package = path.rsplit_once('/').map_or(String::new(), |(folder, _)| folder.replace('/', "."));
        let mut found: Vec<_> = namesakes.iter().filter(|file| file.ends_with(path) && !package.is_empty()).collect();
        if found.is_empty() {
            // A file need not lie in its package's folder, if it says which package it is in.
            found = namesakes.iter().filter(|file| declares_package(file, &package)).collect();
        }
        if let [only] = found[..] { only.to_str().map(String::from) } else { None }
    }
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|file| file.modified()).ok()
}

fn declares_package(file: &Path, package: &str) -> bool {
    crate::os::files::read_small(file).is_some_and(|bytes| package_in(&encoding::lenient(&bytes)) == package)
}

/// It is empty for the default package.
pub fn package_in(source: &str) -> &str {
    let declaration = source.lines().find_map(|line| line.trim_start().strip_prefix("package "));
    declaration.and_then(|rest| rest.trim_start().split([';', ' ', '\t', '/']).next()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_package_is_its_whole_name() {
        assert_eq!(package_in("/* A package of sorts. */\r\npackage com.shop.carts;\r\n"), "com.shop.carts");
        assert_eq!(package_in("package  shop // Kotlin"), "shop");
        assert_eq!(package_in("class Main {}"), "");
    }
}
