//! Links that open a line in an editor on the reader's own machine.

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Editor {
    #[default]
    VsCode,
    Cursor,
    Zed,
    JetBrains,
}

impl Editor {
    pub const ALL: [Self; 4] = [Self::VsCode, Self::Cursor, Self::Zed, Self::JetBrains];

    pub fn name(self) -> &'static str {
        ["VS Code", "Cursor", "Zed", "JetBrains"][self as usize]
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|editor| editor.name() == name)
    }

    /// `None` unless the path is absolute and local: `//host/share` would make Windows contact that host.
    pub fn link(self, path: &str, line: u32) -> Option<String> {
        let path = crate::text::escape_path(&path.replace('\\', "/"));
        (path.starts_with('/') && !path.starts_with("//")).then(|| match self {
            Self::VsCode => format!("vscode://file{path}:{line}"),
            Self::Cursor => format!("cursor://file{path}:{line}"),
            Self::Zed => format!("zed://file{path}:{line}"),
            Self::JetBrains => format!("idea://open?file={path}&line={line}"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_stays_a_path() {
        assert_eq!(Editor::VsCode.link("/a b/c?.rs#x", 7).unwrap(), "vscode://file/a%20b/c%3F.rs%23x:7");
        assert_eq!(Editor::JetBrains.link("/a&line=1", 7).unwrap(), "idea://open?file=/a%26line%3D1&line=7");
        for path in ["javascript:alert(1)", r"\\host\share\a.c", "src/a.c"] {
            assert_eq!(Editor::VsCode.link(path, 1), None);
        }
    }
}
