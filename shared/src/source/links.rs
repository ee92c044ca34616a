//! Addresses of a file on its forge. Whatever a profile says, only `http` and `https` come out.

use crate::profile::{FileState, Forge, SourceFile, Upstream};
use crate::text::escape_path;

/// A git remote as the repository's web address, with no user, password, token or query.
pub fn web_address(remote: &str) -> Option<String> {
    let (scheme, rest) = remote.trim().split_once("://").unwrap_or(("scp", remote.trim()));
    // A password may hold any character, so everything up to the last `@` goes.
    let rest = rest.rsplit('@').next()?.split(['?', '#']).next()?;
    let (host, path) = rest.split_once(if scheme == "scp" { ':' } else { '/' })?;
    let (scheme, host) = match scheme {
        "http" | "https" => (scheme, host),
        "scp" | "ssh" | "git" | "git+ssh" => ("https", host.split(':').next()?),
        _ => return None,
    };
    let path = path.trim_matches('/');
    let address = match path.split('/').collect::<Vec<_>>()[..] {
        ["v3", organisation, project, name] if host.starts_with("ssh.dev.azure.") || host.starts_with("vs-ssh.") => {
            format!("https://dev.azure.com/{organisation}/{project}/_git/{name}")
        }
        // On Azure DevOps `.git` can be part of the name.
        _ if path.contains("/_git/") => format!("{scheme}://{host}/{path}"),
        _ => format!("{scheme}://{host}/{}", path.strip_suffix(".git").unwrap_or(path)),
    };
    host_of(&address).is_some().then_some(address)
}

/// The host of an `http` or `https` URL that has no credentials and nothing that needs escaping there.
pub fn host_of(url: &str) -> Option<&str> {
    let host = url.strip_prefix("https://").or(url.strip_prefix("http://"))?.split('/').next()?;
    let is_plain = host.chars().all(|c| c.is_ascii_alphanumeric() || "-._:[]".contains(c));
    (!host.is_empty() && is_plain && !url.contains(char::is_control)).then_some(host)
}

/// A host that gives no hint is taken for GitHub Enterprise.
fn forge_of(address: &str, host: &str) -> Forge {
    let named = |words: &[&str]| words.iter().any(|word| host.contains(word));
    match () {
        () if address.contains("/_git/") => Forge::Azure,
        () if named(&["gitlab", "salsa.debian", "invent.kde"]) => Forge::GitLab,
        () if named(&["bitbucket"]) || address.contains("/scm/") => Forge::Bitbucket,
        () if named(&["gitea", "forgejo", "codeberg"]) => Forge::Gitea,
        () => Forge::GitHub,
    }
}

/// The page of a line, and the file's bare text.
fn addresses(upstream: &Upstream, line: u32) -> Option<[String; 2]> {
    let base = upstream.repository.as_deref().filter(|_| upstream.state != FileState::Untracked)?;
    let (host, commit, path) = (host_of(base)?, escape_path(&upstream.commit), escape_path(&upstream.path));
    let (origin, name) = base.split_at(base.find(host)? + host.len());
    Some(match upstream.forge.unwrap_or(forge_of(base, host)) {
        Forge::GitHub if host == "github.com" => [
            format!("{base}/blob/{commit}/{path}#L{line}"),
            format!("https://raw.githubusercontent.com{name}/{commit}/{path}"),
        ],
        Forge::GitHub => [format!("{base}/blob/{commit}/{path}#L{line}"), format!("{base}/raw/{commit}/{path}")],
        // Its plain raw files are closed to other sites' pages; its API is not.
        Forge::GitLab => {
            let [project, file] = [name.trim_start_matches('/'), &path].map(|part| part.replace('/', "%2F"));
            [
                format!("{base}/-/blob/{commit}/{path}#L{line}"),
                format!("{origin}/api/v4/projects/{project}/repository/files/{file}/raw?ref={commit}"),
            ]
        }
        Forge::Bitbucket if host == "bitbucket.org" => [
            format!("{base}/src/{commit}/{path}#lines-{line}"),
            format!("https://api.bitbucket.org/2.0/repositories{name}/src/{commit}/{path}"),
        ],
        Forge::Bitbucket => {
            let (above, repository) = base.rsplit_once('/')?;
            let (server, project) = above.rsplit_once('/')?;
            let base = format!("{}/projects/{project}/repos/{repository}", server.trim_end_matches("/scm"));
            [format!("{base}/browse/{path}?at={commit}#{line}"), format!("{base}/raw/{path}?at={commit}")]
        }
        Forge::Azure => {
            let (project, repository) = base.split_once("/_git/")?;
            let end = u64::from(line) + 1;
            [
                format!(
                    "{base}?path=/{path}&version=GC{commit}&line={line}&lineEnd={end}&lineStartColumn=1&lineEndColumn=1"
                ),
                format!(
                    "{project}/_apis/git/repositories/{repository}/items?api-version=1.0&versionType=commit&version={commit}&path=/{path}"
                ),
            ]
        }
        Forge::Gitea => [
            format!("{base}/src/commit/{commit}/{path}#L{line}"),
            format!("{origin}/api/v1/repos{name}/raw/{path}?ref={commit}"),
        ],
    })
}

pub fn permalink(file: &SourceFile, line: u32) -> Option<String> {
    let on_forge = file.upstream.as_ref().and_then(|upstream| addresses(upstream, line));
    on_forge.map(|[page, _]| page).or_else(|| raw_url(file))
}

/// Where the file's text can be fetched.
pub fn raw_url(file: &SourceFile) -> Option<String> {
    let linked = file.source_link.clone().filter(|url| host_of(url).is_some());
    let Some(linked) = linked else { return addresses(file.upstream.as_ref()?, 1).map(|[_, raw]| raw) };
    // A Source Link to GitLab or Gitea is closed to other sites' pages, and the same file is in the forge's API.
    let on_forge = upstream_of_raw_url(&linked).filter(|upstream| upstream.forge != Some(Forge::GitHub));
    Some(on_forge.and_then(|upstream| addresses(&upstream, 1)).map_or(linked, |[_, raw]| raw))
}

/// Whether an address of [`raw_url`] is Gitea's or Forgejo's, which answers a page only if it is configured to.
pub fn is_giteas(url: &str) -> bool {
    url.contains("/api/v1/repos/")
}

/// The repository, commit and path that a Source Link URL of GitHub, GitLab or Gitea names.
pub fn upstream_of_raw_url(url: &str) -> Option<Upstream> {
    let on_github = url.strip_prefix("https://raw.githubusercontent.com/").and_then(|rest| {
        let end = rest.match_indices('/').nth(1)?.0;
        Some((format!("https://github.com/{}", &rest[..end]), Forge::GitHub, &rest[end + 1..]))
    });
    let marked = |(mark, forge)| url.split_once(mark).map(|(base, rest)| (base.to_string(), forge, rest));
    let (repository, forge, rest) = on_github
        .or_else(|| [("/-/raw/", Forge::GitLab), ("/raw/commit/", Forge::Gitea)].into_iter().find_map(marked))?;
    let (commit, path) = rest.split_once('/')?;
    let path = percent_encoding::percent_decode_str(path).decode_utf8_lossy().into();
    Some(Upstream {
        repository: Some(web_address(&repository)?),
        forge: Some(forge),
        commit: commit.into(),
        path,
        state: FileState::Unknown,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(repository: Option<String>) -> SourceFile {
        let upstream = Upstream {
            repository,
            forge: None,
            commit: "c0".into(),
            path: "src/a b.rs".into(),
            state: FileState::Committed,
        };
        SourceFile { upstream: Some(upstream), ..SourceFile::default() }
    }

    #[test]
    fn each_forge_has_its_permalink_and_no_credential() {
        for (remote, link) in [
            ("git@github.com:o/r.git", "https://github.com/o/r/blob/c0/src/a%20b.rs#L7"),
            ("https://me:se/c@ret@code.example/o/r.git?token=x", "https://code.example/o/r/blob/c0/src/a%20b.rs#L7"),
            ("ssh://git@gitlab.example:2222/g/sub/r.git", "https://gitlab.example/g/sub/r/-/blob/c0/src/a%20b.rs#L7"),
            ("https://me@bitbucket.org/o/r.git", "https://bitbucket.org/o/r/src/c0/src/a%20b.rs#lines-7"),
            ("https://code.example/scm/P/r.git", "https://code.example/projects/P/repos/r/browse/src/a%20b.rs?at=c0#7"),
            ("http://gitea.example:3000/o/r/", "http://gitea.example:3000/o/r/src/commit/c0/src/a%20b.rs#L7"),
            (
                "git@ssh.dev.azure.com:v3/o/p/r.git",
                "https://dev.azure.com/o/p/_git/r.git?path=/src/a%20b.rs&version=GCc0&line=7&lineEnd=8&lineStartColumn=1&lineEndColumn=1",
            ),
        ] {
            assert_eq!(permalink(&file(web_address(remote)), 7).unwrap(), link);
        }
    }

    #[test]
    fn a_raw_address_leads_back_to_its_file() {
        let file = file(web_address("git@github.com:o/r"));
        let raw = raw_url(&file).unwrap();
        assert_eq!(raw, "https://raw.githubusercontent.com/o/r/c0/src/a%20b.rs");
        assert_eq!(
            permalink(&SourceFile { upstream: upstream_of_raw_url(&raw), ..SourceFile::default() }, 3),
            permalink(&file, 3)
        );
    }

    #[test]
    fn a_source_link_that_is_closed_to_pages_is_fetched_through_the_api() {
        for (link, fetched) in [
            (
                "https://code.example/g/r/-/raw/c0/src/A.cs",
                "https://code.example/api/v4/projects/g%2Fr/repository/files/src%2FA.cs/raw?ref=c0",
            ),
            ("https://code.example/o/r/raw/commit/c0/A.cs", "https://code.example/api/v1/repos/o/r/raw/A.cs?ref=c0"),
            ("https://raw.githubusercontent.com/o/r/c0/A.cs", "https://raw.githubusercontent.com/o/r/c0/A.cs"),
            ("https://files.example/c0/A.cs", "https://files.example/c0/A.cs"),
        ] {
            let url = raw_url(&SourceFile { source_link: Some(link.into()), ..SourceFile::default() }).unwrap();
            assert_eq!((&*url, is_giteas(&url)), (fetched, link.contains("/raw/commit/")));
        }
    }

    #[test]
    fn only_the_web_is_linked() {
        assert_eq!(["/srv/git/r.git", "file:///srv/r", "../r"].map(web_address), [None, None, None]);
        for hostile in ["javascript:alert(1)//", "data:text/html,", "https://good.example@evil.example/r", "//host/r"] {
            let file = SourceFile { source_link: Some(hostile.into()), ..file(Some(hostile.into())) };
            assert_eq!((permalink(&file, 1), raw_url(&file)), (None, None));
        }
    }
}
