//! The checks of what a call gave, threw or changed.

use super::Reason;
use super::literals::{PRIMITIVES, is_name, string};
use super::objects::{FIND, has_equals, is_set};
use super::writer::{Code, OBJECT, Style, Writer};
use crate::profile::jvm::Datum;

/// Past this many, a large result is checked no further.
const MOST_CHECKS: usize = 40;
/// By convention, a collection's count of its own edits.
const BOOKKEEPING: &str = "modCount";
/// The JVM words the messages of these, and each release in its own way.
const WORDED_BY_THE_JVM: [&str; 3] = ["NullPointerException", "IndexOutOfBoundsException", "ClassCastException"];

const GET: &str = "private static Object get(Object target, String name) throws ReflectiveOperationException {
    return find(target.getClass(), name).get(target);
}";

impl Writer<'_> {
    pub fn expect_thrown(&mut self, call: &str, thrown: &Datum) -> Result<(), Reason> {
        let Datum::Object { class, .. } = thrown else { return Err("what it threw was cut or redacted") };
        let named = if self.type_name(class).is_some() { class } else { "java.lang.Throwable" };
        let class_literal = format!("{}.class", self.needed_type(named)?);
        let assertion = self.apply("assertThrows", &[&class_literal, &format!("() -> {call}")]);
        self.checks += 1;
        let is_steady =
            |message: &&Datum| !self.is_passing(message) && !WORDED_BY_THE_JVM.iter().any(|name| class.ends_with(name));
        let message = thrown
            .field("message")
            .filter(is_steady)
            .filter(|message| matches!(message, Datum::Text(_) | Datum::Parsed { .. }));
        if message.is_none() && named == class {
            self.line(format!("{assertion};"));
            return Ok(());
        }
        let name = self.declare("thrown", Code::new(assertion, named))?.text;
        self.end_paragraph();
        if named != class {
            self.assert("assertEquals", &[&string(class), &format!("{name}.getClass().getName()")]);
        }
        match message {
            Some(Datum::Text(text)) => self.assert("assertEquals", &[&string(text), &format!("{name}.getMessage()")]),
            // It is what the constructor was given, and the class has a `getMessage` of its own.
            Some(Datum::Parsed { text, .. }) => {
                self.assert("assertTrue", &[&format!("{name}.getMessage().contains({})", string(text))])
            }
            _ => {}
        }
        Ok(())
    }

    pub fn expect_result(&mut self, call: String, result_type: &str, result: &Datum) -> Result<(), Reason> {
        let is_simple = PRIMITIVES.contains(&result_type) || result_type == "java.lang.String";
        let mut actual = Code::new(call, result_type);
        if !is_simple || result.is_cut() || self.is_passing(result) || matches!(result, Datum::Masked(None)) {
            actual = self.declare("result", actual)?;
            self.end_paragraph();
        }
        self.expect(&actual, result);
        Ok(())
    }

    /// Of an object, only the fields that differ are checked.
    pub fn expect_change(&mut self, actual: &Code, before: &Datum, after: &Datum) {
        let (class, fields) = match after {
            Datum::Object { class, fields, .. } => (class, fields),
            // Its new state stands under another input.
            Datum::Same(_) => return,
            _ => return self.expect_content(actual, after),
        };
        for (name, held) in fields.iter().filter(|(name, held)| name != BOOKKEEPING && before.field(name) != Some(held))
        {
            let field = self.field_of(actual, class, name);
            match before.field(name).filter(|old| old.id().is_some() && old.id() == held.id()) {
                Some(old) => self.expect_change(&field, old, held),
                None => self.expect(&field, held),
            }
        }
    }

    /// The object that the test gave must be that very object.
    pub fn expect(&mut self, actual: &Code, value: &Datum) {
        match value.id().and_then(|id| self.variables.get(&id)).cloned() {
            _ if self.checks >= MOST_CHECKS => {}
            Some(given) => self.assert("assertSame", &[&given.text, &actual.text]),
            None => self.expect_content(actual, value),
        }
    }

    fn expect_content(&mut self, actual: &Code, value: &Datum) {
        match value {
            Datum::Null => return self.assert("assertNull", &[&actual.text]),
            Datum::Boolean(truth) if actual.class == "boolean" => {
                return self.assert(if *truth { "assertTrue" } else { "assertFalse" }, &[&actual.text]);
            }
            _ => {}
        }
        let has_objects = value.contains(&|part| matches!(part, Datum::Object { .. }));
        // The exact style trusts no `equals` and no constructor.
        if (self.style != Style::Exact || !has_objects)
            && let Some(expected) = self.expected(value)
        {
            let is_array = expected.class.ends_with("[]");
            let actual =
                if is_array { self.cast(actual, &expected.class).unwrap_or_default() } else { actual.text.clone() };
            return self
                .assert(if is_array { "assertArrayEquals" } else { "assertEquals" }, &[&expected.text, &actual]);
        }
        let checked = match value {
            Datum::Cut { start: Some(start), .. } => {
                self.assert("assertTrue", &[&format!("{}.toString().startsWith({})", actual.text, string(start))]);
                Ok(())
            }
            Datum::Parsed { class, text }
                if !text.is_empty() && !class.ends_with("Pattern") && !self.is_passing(value) =>
            {
                self.assert("assertEquals", &[&string(text), &format!("{}.toString()", actual.text)]);
                Ok(())
            }
            Datum::Items { class, items, left_out, .. } => self.expect_items(actual, class, items, *left_out),
            Datum::Entries { class, items, left_out, .. } if class != "java.util.Map$Entry" => {
                self.expect_entries(actual, items, *left_out)
            }
            Datum::Object { class, fields, .. } => self.expect_fields(actual, class, fields),
            _ => Err("it is not known"),
        };
        if checked.is_err() && !PRIMITIVES.contains(&&*actual.class) {
            self.assert("assertNotNull", &[&actual.text]);
        }
    }

    /// A variable of that type, unless the expression is short and has it already.
    fn narrowed(&mut self, actual: &Code, class: &str) -> Result<Code, Reason> {
        if actual.class == class && actual.text.matches('.').count() < 2 {
            return Ok(actual.clone());
        }
        let cast = self.cast(actual, class)?;
        self.declare("", Code::new(cast, class))
    }

    fn expect_items(&mut self, actual: &Code, class: &str, items: &[Datum], left_out: u64) -> Result<(), Reason> {
        let count = (items.len() as u64 + left_out).to_string();
        if let Some(element) = class.strip_suffix("[]") {
            let array = self.narrowed(actual, class)?.text;
            self.assert("assertEquals", &[&count, &format!("{array}.length")]);
            for (index, item) in items.iter().enumerate() {
                self.expect(&Code::new(format!("{array}[{index}]"), element), item);
            }
        } else if class.ends_with("Optional") || class.ends_with("AtomicReference") {
            let holder = self.narrowed(actual, class)?.text;
            let getter = if class.ends_with("Optional") { "orElse(null)" } else { "get()" };
            self.expect(&Code::new(format!("{holder}.{getter}"), OBJECT), items.first().unwrap_or(&Datum::Null));
        } else {
            let is_list = has_equals(class) && !is_set(class);
            let collection =
                self.narrowed(actual, if is_list { "java.util.List" } else { "java.util.Collection" })?.text;
            self.assert("assertEquals", &[&count, &format!("{collection}.size()")]);
            // A set of objects without a hash code of their own has another order in every run.
            for (index, item) in items.iter().enumerate().filter(|_| !is_set(class)) {
                let access = if is_list { format!("get({index})") } else { format!("toArray()[{index}]") };
                self.expect(&Code::new(format!("{collection}.{access}"), OBJECT), item);
            }
        }
        Ok(())
    }

    fn expect_entries(&mut self, actual: &Code, items: &[Datum], left_out: u64) -> Result<(), Reason> {
        let map = self.narrowed(actual, "java.util.Map")?.text;
        self.assert("assertEquals", &[&(items.len() as u64 / 2 + left_out).to_string(), &format!("{map}.size()")]);
        for entry in items.chunks_exact(2) {
            if let Some(key) = self.expected(&entry[0]) {
                self.expect(&Code::new(format!("{map}.get({})", key.text), OBJECT), &entry[1]);
            }
        }
        Ok(())
    }

    /// Private state is checked only of an object that shows none, or just its size.
    fn expect_fields(&mut self, actual: &Code, class: &str, fields: &[(String, Datum)]) -> Result<(), Reason> {
        let known = self.facts.classes.get(class).filter(|_| !class.starts_with("java.")).ok_or("it is not known")?;
        let object = self.narrowed(actual, class).unwrap_or(actual.clone());
        let shown = Vec::from_iter(
            known.fields.iter().filter(|field| field.getter.is_some() || self.reaches(class, field.access)),
        );
        let shows_content = shown.iter().any(|field| field.name != "size");
        let is_checked = |name: &String| {
            shown.iter().any(|field| field.name == *name)
                || !shows_content && name != BOOKKEEPING && known.fields.iter().any(|field| field.name == *name)
        };
        for (name, held) in fields
            .iter()
            .filter(|(name, held)| is_checked(name) && !matches!(held, Datum::Same(_) | Datum::Collaborator { .. }))
        {
            let field = self.field_of(&object, class, name);
            self.expect(&field, held);
        }
        if fields.is_empty() {
            self.assert("assertEquals", &[&string(class), &format!("{}.getClass().getName()", object.text)]);
        }
        Ok(())
    }

    /// By its getter, by its name, or else by reflection.
    fn field_of(&mut self, object: &Code, class: &str, name: &str) -> Code {
        let known =
            self.facts.classes.get(class).and_then(|known| known.fields.iter().find(|field| field.name == name));
        if let Some(field) = known.filter(|_| object.class == class && self.style != Style::Exact) {
            if let Some(getter) = field.getter.as_deref().filter(|getter| is_name(getter)) {
                return Code::new(format!("{}.{getter}()", object.text), &field.type_name);
            }
            if self.reaches(class, field.access) && is_name(name) {
                return Code::new(format!("{}.{name}", object.text), &field.type_name);
            }
        }
        self.draft.helpers.extend([GET, FIND]);
        Code::new(format!("get({}, {})", object.text, string(name)), OBJECT)
    }
}
