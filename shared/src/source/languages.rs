//! The little that the highlighter and the test of fit need to know of each language.

/// How a language defines its functions.
#[derive(Clone, Copy, PartialEq)]
pub enum Syntax {
    C,
    Rust,
    Go,
    JavaScript,
    Java,
    /// With the others that have bodies without braces: Scala, C# and Swift.
    Kotlin,
    Python,
    Ruby,
    Unknown,
}

pub struct Language {
    pub syntax: Syntax,
    extensions: &'static str,
    pub keywords: &'static str,
    pub line_comment: Option<&'static str>,
    pub block_comments: bool,
    /// Longest first. Those marked `true` may span lines.
    pub quotes: &'static [(&'static str, bool)],
    /// Rust: `'a` is no string, and `r#"…"#` is one.
    pub lifetimes_and_raw_strings: bool,
}

const PLAIN: Language = Language {
    syntax: Syntax::Unknown,
    extensions: "",
    keywords: "",
    line_comment: None,
    block_comments: false,
    quotes: &[],
    lifetimes_and_raw_strings: false,
};

const C: Language = Language {
    syntax: Syntax::C,
    extensions: "c h cc cpp cxx c++ hh hpp hxx tcc inl ipp cu m mm s",
    keywords: "auto bool break case catch char class const constexpr continue decltype default define delete do \
               double else endif enum explicit extern false float for friend goto if ifdef ifndef include inline \
               int long namespace new noexcept nullptr operator override private protected public register return \
               short signed sizeof static struct switch template this throw true try typedef typename union \
               unsigned using virtual void volatile while",
    line_comment: Some("//"),
    block_comments: true,
    quotes: &[("\"", false), ("'", false)],
    ..PLAIN
};

const WITH_BACKTICKS: &[(&str, bool)] = &[("\"", false), ("'", false), ("`", true)];
const WITH_TRIPLES: &[(&str, bool)] = &[("\"\"\"", true), ("'''", true), ("\"", false), ("'", false)];

const JAVA: Language = Language {
    syntax: Syntax::Java,
    extensions: "java",
    keywords: "abstract async await bool boolean break byte case catch char class const continue default do double \
               else enum extends false final finally float for foreach fun if implements import in int interface \
               long namespace new null override package private protected public return static string super \
               switch this throw throws true try using val var void while",
    quotes: WITH_TRIPLES,
    ..C
};

static LANGUAGES: [Language; 8] = [
    C,
    Language {
        syntax: Syntax::Rust,
        extensions: "rs",
        keywords: "as async await break const continue crate dyn else enum extern false fn for if impl in let loop \
                   match mod move mut pub ref return self static struct super trait true type unsafe use where while",
        quotes: &[("\"", true), ("'", false)],
        lifetimes_and_raw_strings: true,
        ..C
    },
    Language {
        syntax: Syntax::Go,
        extensions: "go",
        keywords: "break case chan const continue default defer else false for func go goto if import interface map \
                   nil package range return select struct switch true type var",
        quotes: WITH_BACKTICKS,
        ..C
    },
    Language {
        syntax: Syntax::JavaScript,
        extensions: "js mjs cjs jsx ts tsx mts",
        keywords: "async await break case catch class const continue default delete do else export extends false \
                   finally for from function if import in instanceof interface let new null of return static super \
                   switch this throw true try type typeof undefined var while yield",
        quotes: WITH_BACKTICKS,
        ..C
    },
    JAVA,
    Language { syntax: Syntax::Kotlin, extensions: "kt scala cs swift", ..JAVA },
    Language {
        syntax: Syntax::Python,
        extensions: "py pyx pyi pyw wsgi",
        keywords: "False None True and as assert async await break class continue def del elif else except finally \
                   for from global if import in is lambda not or pass raise return try while with yield",
        line_comment: Some("#"),
        quotes: WITH_TRIPLES,
        ..PLAIN
    },
    Language {
        syntax: Syntax::Ruby,
        extensions: "rb rake ru gemspec",
        keywords: "and begin break case class def do else elsif end ensure false for if in module next nil not or \
                   rescue return self then true unless until when while yield",
        line_comment: Some("#"),
        quotes: C.quotes,
        ..PLAIN
    },
];

impl Language {
    pub fn of(path: &str) -> &'static Self {
        let extension = match crate::text::base_name(path).rsplit_once('.') {
            Some((_, extension)) => extension,
            // The C++ standard headers have no extension.
            None if path.contains("/include/") => "h",
            None => return &PLAIN,
        };
        let matches =
            |language: &&Self| language.extensions.split(' ').any(|known| known.eq_ignore_ascii_case(extension));
        LANGUAGES.iter().find(matches).unwrap_or(&PLAIN)
    }
}
