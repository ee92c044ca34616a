//! Java's names and literals.

use crate::profile::jvm::Datum;

const KEYWORDS: &str = "abstract assert boolean break byte case catch char class const continue default do double else enum \
    extends false final finally float for goto if implements import instanceof int interface long native new null package \
    private protected public return short static strictfp super switch synchronized this throw throws transient true try \
    var void volatile while _";
pub const PRIMITIVES: [&str; 8] = ["boolean", "byte", "char", "short", "int", "long", "float", "double"];
const MOST_COLUMNS: usize = 112;

pub fn is_name(text: &str) -> bool {
    let is_letter = |c: char| c.is_alphabetic() || c == '_' || c == '$';
    text.starts_with(is_letter)
        && text.chars().all(|c| is_letter(c) || c.is_ascii_digit())
        && !KEYWORDS.split(' ').any(|word| word == text)
}

pub fn is_class_name(text: &str) -> bool {
    text.split('.').all(is_name)
}

/// The compiler reads `\u000a` as the end of the line, so what has a short escape gets that.
fn escaped(units: impl Iterator<Item = u16>, quote: char) -> String {
    let mut text = String::from(quote);
    for unit in units {
        match char::from_u32(unit.into()) {
            Some('\n') => text += "\\n",
            Some('\r') => text += "\\r",
            Some('\t') => text += "\\t",
            Some(special) if special == quote || special == '\\' => text.extend(['\\', special]),
            Some(plain @ ' '..='~') => text.push(plain),
            _ => text += &format!("\\u{unit:04x}"),
        }
    }
    text.push(quote);
    text
}

pub fn string(text: &str) -> String {
    escaped(text.encode_utf16(), '"')
}

fn floating(digits: String, class: &str, suffix: &str) -> String {
    match &*digits {
        "NaN" => format!("{class}.NaN"),
        "inf" => format!("{class}.POSITIVE_INFINITY"),
        "-inf" => format!("{class}.NEGATIVE_INFINITY"),
        _ => digits + suffix,
    }
}

/// A primitive or a string, with its type.
pub fn plain(value: &Datum) -> Option<(String, &'static str)> {
    Some(match value {
        Datum::Boolean(value) => (value.to_string(), "boolean"),
        Datum::Byte(value) => (format!("(byte) {value}"), "byte"),
        Datum::Short(value) => (format!("(short) {value}"), "short"),
        Datum::Int(value) => (value.to_string(), "int"),
        Datum::Long(value) => (format!("{value}L"), "long"),
        Datum::Char(unit) => (escaped([*unit].into_iter(), '\''), "char"),
        Datum::Float(_) => (floating(value.leaf_text()?, "Float", "f"), "float"),
        Datum::Double(_) => (floating(value.leaf_text()?, "Double", ""), "double"),
        Datum::Text(text) | Datum::Masked(Some(text)) => (string(text), "java.lang.String"),
        Datum::Units(units) => (escaped(units.iter().copied(), '"'), "java.lang.String"),
        _ => return None,
    })
}

/// How one of the JDK's values is made from its text.
pub struct Recipe {
    /// The type that a test calls it by.
    pub class: String,
    /// `{}` stands for that type's name.
    pub expression: String,
    pub has_equals: bool,
}

pub fn recipe(class: &str, text: &str) -> Option<Recipe> {
    let quoted = string(text);
    let whole = || text.parse::<i64>().ok();
    let mut named = class;
    let (before, after) = match class {
        "java.math.BigDecimal" | "java.math.BigInteger" | "java.io.File" => ("new ", format!("({quoted})")),
        "java.lang.StringBuilder" | "java.lang.StringBuffer" => ("new ", format!("({quoted})")),
        "java.util.UUID" => ("", format!(".fromString({quoted})")),
        "java.net.URI" => ("", format!(".create({quoted})")),
        "java.util.Locale" => ("", format!(".forLanguageTag({quoted})")),
        "java.util.Currency" => ("", format!(".getInstance({quoted})")),
        "java.sql.Date" | "java.sql.Time" | "java.sql.Timestamp" => ("", format!(".valueOf({quoted})")),
        "java.util.Date" | "java.util.concurrent.atomic.AtomicLong" => ("new ", format!("({}L)", whole()?)),
        "java.util.concurrent.atomic.AtomicInteger" => ("new ", format!("({})", whole()?)),
        "java.util.concurrent.atomic.AtomicBoolean" => ("new ", format!("({})", text == "true")),
        "java.lang.Object" | "java.lang.ThreadLocal" | "java.util.concurrent.atomic.LongAdder" => ("new ", "()".into()),
        "java.util.regex.Pattern" => {
            let (flags, pattern) = text.split_once(' ')?;
            ("", format!(".compile({}, {})", string(pattern), flags.parse::<i32>().ok()?))
        }
        "java.time.ZoneOffset" => ("", format!(".of({quoted})")),
        "java.time.ZoneRegion" => {
            named = "java.time.ZoneId";
            ("", format!(".of({quoted})"))
        }
        "sun.nio.fs.UnixPath" => {
            named = "java.nio.file.Path";
            ("", format!(".of({quoted})"))
        }
        _ if class.starts_with("sun.nio.cs.") => {
            named = "java.nio.charset.Charset";
            ("", format!(".forName({quoted})"))
        }
        _ if class.starts_with("java.util.concurrent.locks.Reentrant") => ("new ", "()".into()),
        _ if class.starts_with("java.time.") => ("", format!(".parse({quoted})")),
        _ => return None,
    };
    let has_equals =
        !["java.lang.", "java.util.concurrent.", "java.util.regex."].iter().any(|start| class.starts_with(start));
    Some(Recipe { class: named.into(), expression: format!("{before}{{}}{after}"), has_equals })
}

/// Breaks a long statement after commas, and before the calls of a stub's chain. A literal stays whole.
pub fn broken(line: &str) -> String {
    let mut pieces = vec![String::new()];
    let mut quote = None;
    let mut is_escaped = false;
    for (at, character) in line.char_indices() {
        let is_break = quote.is_none()
            && (line[..at].ends_with(", ") || line[at..].starts_with(".then") || line[at..].starts_with(".when("));
        if is_break {
            pieces.push(String::new());
        }
        match quote {
            None if character == '"' || character == '\'' => quote = Some(character),
            Some(open) if character == open && !is_escaped => quote = None,
            _ => {}
        }
        is_escaped = character == '\\' && !is_escaped;
        let last = pieces.len() - 1;
        pieces[last].push(character);
    }
    let mut text = String::new();
    let mut columns = 0;
    for piece in pieces {
        if columns > 0 && columns + piece.len() > MOST_COLUMNS {
            text = format!("{}\n            ", text.trim_end());
            columns = 8;
        }
        text += &piece;
        columns += piece.len();
    }
    text
}
