//! The code that builds a recorded value.

use super::Reason;
use super::literals::{self, is_name, string};
use super::writer::{Code, OBJECT, Style, Writer};
use crate::profile::jvm::{Class, Datum};

const CUT: Reason = "one of its values was cut or redacted";
const CYCLE: Reason = "one of its values holds itself in a way that a test cannot build";
/// `Map.of` takes no more.
const MOST_ENTRIES_OF_LITERAL: usize = 10;
/// These are built as they are. Any other collection is a view, or cannot be changed.
const CONSTRUCTED: &str = "ArrayList LinkedList ArrayDeque Vector PriorityQueue HashSet LinkedHashSet TreeSet HashMap \
    LinkedHashMap TreeMap Hashtable IdentityHashMap ConcurrentHashMap ConcurrentLinkedQueue ConcurrentLinkedDeque \
    ConcurrentSkipListMap CopyOnWriteArrayList CopyOnWriteArraySet";

const BLANK: &str = "/** An object on which no constructor has run. */
private static Object blank(String className) throws ClassNotFoundException {
    return new org.objenesis.ObjenesisStd().newInstance(Class.forName(className));
}";
const SET: &str =
    "private static void set(Object target, String name, Object value) throws ReflectiveOperationException {
    find(target.getClass(), name).set(target, value);
}";
pub const FIND: &str =
    "private static java.lang.reflect.Field find(Class<?> type, String name) throws NoSuchFieldException {
    for (java.lang.reflect.Field field : type.getDeclaredFields()) {
        if (field.getName().equals(name)) {
            field.setAccessible(true);
            return field;
        }
    }
    if (type.getSuperclass() == null) {
        throw new NoSuchFieldException(name);
    }
    return find(type.getSuperclass(), name);
}";

fn is_default(value: &Datum) -> bool {
    use Datum::*;
    matches!(value, Null | Boolean(false) | Byte(0) | Short(0) | Int(0) | Long(0) | Char(0) | Float(0) | Double(0))
}

fn is_constructed(class: &str) -> bool {
    CONSTRUCTED.split(' ').any(|name| class.strip_suffix(name).is_some_and(|package| package.ends_with('.')))
}

pub fn is_set(class: &str) -> bool {
    class.contains("Set")
}

/// Whether a collection of this class equals a `List` or a `Set` of its items.
pub fn has_equals(class: &str) -> bool {
    is_set(class) || class.contains("List") || class.ends_with("Vector") || class.ends_with("Stack")
}

impl Writer<'_> {
    /// Gives the variable on which the method is called.
    pub fn receiver(&mut self, value: &Datum, declaring: &str) -> Result<String, Reason> {
        let code = match value {
            Datum::Object { id, class, .. } if self.style == Style::Fresh => {
                let known = self.facts.classes.get(class).ok_or(CUT)?;
                let has_plain =
                    known.constructors.iter().any(|found| found.types.is_empty() && self.reaches(class, found.access));
                let reaches_out = self.invocation.steps.iter().any(|step| step.title.is_some());
                if !has_plain || reaches_out {
                    return Err(CUT);
                }
                self.draft.is_faithful = false;
                let made = Code::new(format!("new {}()", self.needed_type(class)?), class);
                self.remember(*id, "", made)?
            }
            _ => self.build(value, declaring, "")?,
        };
        let code =
            if is_name(&code.text) || matches!(value, Datum::Constant { .. }) { code } else { self.declare("", code)? };
        self.variables.extend(value.id().map(|id| (id, code.clone())));
        if code.class == OBJECT { Ok(format!("({})", self.cast(&code, declaring)?)) } else { Ok(code.text) }
    }

    /// A value to compare with. `None` unless it is one expression, and equal to what it stands for.
    pub fn expected(&mut self, value: &Datum) -> Option<Code> {
        let is_comparable = |part: &Datum| match part {
            Datum::Object { class, .. } => self.facts.classes.get(class).is_some_and(|known| known.is_value),
            Datum::Items { class, .. } if class.ends_with("[]") => std::ptr::eq(part, value),
            Datum::Items { class, .. } => has_equals(class) || class.ends_with("Optional"),
            Datum::Parsed { class, text } => {
                class == "java.lang.Class" || literals::recipe(class, text).is_some_and(|recipe| recipe.has_equals)
            }
            other => !other.is_cut(),
        };
        if value.contains(&|part| !is_comparable(part)) || self.is_passing(value) {
            return None;
        }
        let before = (self.style, self.draft.imports.clone());
        self.is_expecting = true;
        self.style = Style::Natural;
        let code = self.build(value, OBJECT, "").ok();
        self.is_expecting = false;
        self.style = before.0;
        if code.is_none() {
            self.draft.imports = before.1;
        }
        code
    }

    /// `declared` is the type that it is held as, and `hint` a name for its variable if it needs one.
    pub fn build(&mut self, value: &Datum, declared: &str, hint: &str) -> Result<Code, Reason> {
        if let Some((text, class)) = literals::plain(value) {
            return Ok(Code::new(text, class));
        }
        let is_reference = matches!(value, Datum::Same(_) | Datum::Collaborator { .. });
        if let Some(known) =
            value.id().and_then(|id| self.variables.get(&id)).filter(|_| is_reference || !self.is_expecting)
        {
            return Ok(known.clone());
        }
        let code = match value {
            Datum::Null => return Ok(Code::new("null", declared)),
            Datum::Constant { class, name } => return self.constant(class, name),
            Datum::Parsed { class, text } => return self.parsed(class, text),
            Datum::Collaborator { id, class, declared } => return self.stand_in(*id, class, declared, hint),
            Datum::Same(_) => return Err(CYCLE),
            Datum::Masked(_) => return Err("one of its values was masked, and is no string"),
            Datum::Items { class, items, left_out: 0, id } => self.items(*id, class, items, declared)?,
            Datum::Entries { class, items, left_out: 0, id } => return self.entries(*id, class, items, hint),
            Datum::Object { id, class, fields } => return self.object(value, *id, class, fields, hint),
            _ => return Err(CUT),
        };
        self.remember_if_repeated(value.id().unwrap_or(0), hint, code)
    }

    pub fn remember(&mut self, id: u32, hint: &str, code: Code) -> Result<Code, Reason> {
        let variable = self.declare(hint, code)?;
        self.variables.insert(id, variable.clone());
        Ok(variable)
    }

    fn remember_if_repeated(&mut self, id: u32, hint: &str, code: Code) -> Result<Code, Reason> {
        if self.repeated.contains(&id) && !self.is_expecting { self.remember(id, hint, code) } else { Ok(code) }
    }

    fn constant(&mut self, class: &str, name: &str) -> Result<Code, Reason> {
        match self.type_name(class).filter(|_| is_name(name)) {
            Some(type_name) => Ok(Code::new(format!("{type_name}.{name}"), class)),
            None => Ok(Code::new(
                format!("Enum.valueOf((Class) Class.forName({}), {})", string(class), string(name)),
                OBJECT,
            )),
        }
    }

    fn parsed(&mut self, class: &str, text: &str) -> Result<Code, Reason> {
        if class == "java.lang.Class" {
            let named = self.type_name(text).map(|name| format!("{name}.class"));
            return Ok(Code::new(named.unwrap_or_else(|| format!("Class.forName({})", string(text))), class));
        }
        let recipe =
            literals::recipe(class, text).ok_or("it needs one of the JDK's objects that a test cannot build")?;
        Ok(Code::new(recipe.expression.replacen("{}", &self.needed_type(&recipe.class)?, 1), &recipe.class))
    }

    fn list_of(&mut self, items: &[Datum], declared: &str) -> Result<String, Reason> {
        let mut texts = Vec::new();
        for item in items {
            let code = self.build(item, declared, "")?;
            let is_bare = declared == OBJECT || *item == Datum::Null;
            texts.push(if is_bare { code.text } else { self.passed_as(&code, declared, false)? });
        }
        Ok(texts.join(", "))
    }

    fn is_changed(&self, id: u32) -> bool {
        self.invocation.changed.iter().any(|(_, after)| after.contains(&|part| part.id() == Some(id)))
    }

    fn items(&mut self, id: u32, class: &str, items: &[Datum], declared: &str) -> Result<Code, Reason> {
        if let Some(element) = class.strip_suffix("[]") {
            let type_name = self.needed_type(class)?;
            let listed = self.list_of(items, element)?;
            let listed = if ["byte", "short"].contains(&element) {
                listed.replace(&format!("({element}) "), "")
            } else {
                listed
            };
            return Ok(Code::new(format!("new {type_name} {{{listed}}}"), class));
        }
        let mut listed = self.list_of(items, OBJECT)?;
        if class.ends_with("Optional") {
            let maker = if items.is_empty() { "empty" } else { "of" };
            return Ok(Code::new(format!("{}.{maker}({listed})", self.needed_type(class)?), class));
        }
        if class.ends_with("AtomicReference") {
            return Ok(Code::new(format!("new {}<>({listed})", self.needed_type(class)?), class));
        }
        // One array, or one null, would be taken for the list of the items itself.
        if let [Datum::Null] = items {
            listed = "new Object[] {null}".into();
        } else if matches!(items, [Datum::Items { class, .. }] if class.ends_with("[]")) {
            listed = format!("new Object[] {{{listed}}}");
        }
        let has_null = items.contains(&Datum::Null);
        let interface = if is_set(class) { "java.util.Set" } else { "java.util.List" };
        let fits_interface = [interface, OBJECT, "java.util.Collection", "java.lang.Iterable"].contains(&declared);
        // `Set.of` has another order in every run.
        let keeps_order = !is_set(class) || self.is_expecting || items.len() < 2;
        let may_be_literal =
            self.is_expecting || self.style != Style::Exact && !self.is_changed(id) || !is_constructed(class);
        if fits_interface && may_be_literal && keeps_order && !has_null {
            return Ok(Code::new(format!("{}.of({listed})", self.needed_type(interface)?), interface));
        }
        let usual = if is_set(class) { "java.util.LinkedHashSet" } else { "java.util.ArrayList" };
        let class = if is_constructed(class) { class } else { usual };
        let content = match items {
            [] => String::new(),
            _ if has_null => format!("{}.asList({listed})", self.needed_type("java.util.Arrays")?),
            _ => format!("{}.of({listed})", self.needed_type("java.util.List")?),
        };
        let diamond = if self.style == Style::Exact { "" } else { "<>" };
        Ok(Code::new(format!("new {}{diamond}({content})", self.needed_type(class)?), class))
    }

    fn entries(&mut self, id: u32, class: &str, items: &[Datum], hint: &str) -> Result<Code, Reason> {
        const MAP: &str = "java.util.Map";
        if class == "java.util.Map$Entry" {
            let pair = self.list_of(items, OBJECT)?;
            let made =
                Code::new(format!("new {}<>({pair})", self.needed_type("java.util.AbstractMap$SimpleEntry")?), class);
            return self.remember_if_repeated(id, hint, made);
        }
        let count = items.len() / 2;
        let is_order_free = self.is_expecting || count < 2 && self.style != Style::Exact && !self.is_changed(id);
        if is_order_free && !items.contains(&Datum::Null) && count <= MOST_ENTRIES_OF_LITERAL {
            let made = Code::new(format!("{}.of({})", self.needed_type(MAP)?, self.list_of(items, OBJECT)?), MAP);
            return self.remember_if_repeated(id, hint, made);
        }
        let class =
            if is_constructed(class) || class == "java.util.Properties" { class } else { "java.util.LinkedHashMap" };
        let empty = Code::new(format!("new {}()", self.needed_type(class)?), class);
        let map = self.remember(id, if hint.is_empty() { "map" } else { hint }, empty)?;
        for entry in items.chunks_exact(2) {
            let pair = self.list_of(entry, OBJECT)?;
            self.line(format!("{}.put({pair});", map.text));
        }
        Ok(map)
    }

    /// The constructor that takes most of an object's fields, with the index of the field for each parameter. A
    /// parameter is matched by its name, or else with the first field that is left and has, or holds, its type.
    fn constructor_for(&self, class: &Class, fields: &[(String, Datum)]) -> Option<Vec<usize>> {
        let mut best: Option<Vec<usize>> = None;
        for constructor in class.constructors.iter().filter(|found| self.reaches(&class.name, found.access)) {
            let field_named = |name: &String| class.fields.iter().position(|field| field.name == *name);
            let mut taken = Vec::from_iter(
                (0..constructor.types.len()).map(|index| constructor.names.get(index).and_then(field_named)),
            );
            for (index, type_name) in constructor.types.iter().enumerate() {
                let holds_it = |field: usize| {
                    let held = fields.get(field).and_then(|(_, held)| literals::plain(held));
                    class.fields[field].type_name == OBJECT && held.is_some_and(|(_, held_type)| held_type == type_name)
                };
                let is_free = |&field: &usize| {
                    (class.fields[field].type_name == *type_name || holds_it(field)) && !taken.contains(&Some(field))
                };
                taken[index] = taken[index].or((0..class.fields.len()).find(is_free));
            }
            let is_recorded =
                |&field: &usize| fields.get(field).is_some_and(|(name, _)| *name == class.fields[field].name);
            if let Some(taken) =
                taken.into_iter().collect::<Option<Vec<_>>>().filter(|taken| taken.iter().all(is_recorded))
                && best.as_ref().is_none_or(|best| taken.len() > best.len())
            {
                best = Some(taken);
            }
        }
        best
    }

    fn object(
        &mut self,
        whole: &Datum,
        id: u32,
        name: &str,
        fields: &[(String, Datum)],
        hint: &str,
    ) -> Result<Code, Reason> {
        let class = self.facts.classes.get(name).ok_or("it needs one of the JDK's objects that a test cannot build")?;
        if name.starts_with("java.") || class.fields.len() > fields.len() {
            return self.exception(whole).ok_or("it needs one of the JDK's objects that a test cannot build");
        }
        let holds_itself = whole.contains(&|part| *part == Datum::Same(id));
        let is_set_by_hand = !class.is_record && (self.style == Style::Exact || holds_itself);
        let parameters =
            self.constructor_for(class, fields).filter(|_| !is_set_by_hand && self.type_name(name).is_some());
        // A constructor that makes its own collaborator might connect to the real thing.
        let makes_its_own = |taken: &Vec<usize>| {
            let is_its_own = |index: usize| {
                !taken.contains(&index) && class.fields.get(index).is_none_or(|field| field.setter.is_none())
            };
            fields.iter().enumerate().any(|(index, (_, held))| {
                is_its_own(index) && held.contains(&|part| matches!(part, Datum::Collaborator { .. }))
            })
        };
        let Some(parameters) = parameters.filter(|taken| !makes_its_own(taken)) else {
            return self.object_by_reflection(id, class, fields, hint);
        };

        let is_overloaded = class.constructors.iter().filter(|other| other.types.len() == parameters.len()).count() > 1;
        let mut arguments = Vec::new();
        for &index in &parameters {
            let field = &class.fields[index];
            let code = self.build(&fields[index].1, &field.type_name, &field.name)?;
            arguments.push(self.passed_as(&code, &field.type_name, is_overloaded && code.text == "null")?);
        }
        let mut made = Code::new(format!("new {}({})", self.needed_type(name)?, arguments.join(", ")), name);
        let mut has_variable = false;
        for (index, (field, (_, held))) in class.fields.iter().zip(fields).enumerate() {
            let is_open = !field.is_final && self.reaches(name, field.access);
            let setter = field.setter.as_deref().filter(|setter| is_name(setter));
            if parameters.contains(&index) || is_default(held) && setter.is_none() && !is_open || *held == Datum::Null {
                continue;
            }
            if setter.is_none() && !(is_open && is_name(&field.name)) {
                if self.is_expecting {
                    return Err("it is no single expression");
                }
                self.draft.is_faithful = false;
                continue;
            }
            if !std::mem::replace(&mut has_variable, true) {
                made = self.remember(id, hint, made)?;
            }
            let code = self.build(held, &field.type_name, &field.name)?;
            let value = self.passed_as(&code, &field.type_name, false)?;
            self.line(match setter {
                Some(setter) => format!("{}.{setter}({value});", made.text),
                None => format!("{}.{} = {value};", made.text, field.name),
            });
        }
        if has_variable { Ok(made) } else { self.remember_if_repeated(id, hint, made) }
    }

    /// A field whose value cannot be built stays empty. Running the test tells whether it was needed.
    fn object_by_reflection(
        &mut self,
        id: u32,
        class: &Class,
        fields: &[(String, Datum)],
        hint: &str,
    ) -> Result<Code, Reason> {
        if class.is_record || self.is_expecting {
            return Err("it needs a record that a test cannot construct");
        }
        let blank = Code::new(format!("blank({})", string(&class.name)), OBJECT);
        let made = match self.cast(&blank, &class.name) {
            Ok(cast) => Code::new(cast, &class.name),
            Err(_) => Code::new(blank.text, &class.name),
        };
        let made = self.remember(id, hint, made)?;
        self.draft.helpers.insert(BLANK);
        for (field, (_, held)) in class.fields.iter().zip(fields).filter(|(_, (_, held))| !is_default(held)) {
            let is_unused = matches!(held, Datum::Collaborator { id, .. } if !self.is_called(*id));
            match if is_unused { Err(CUT) } else { self.build(held, &field.type_name, &field.name) } {
                Ok(code) => {
                    self.line(format!("set({}, {}, {});", made.text, string(&field.name), code.text));
                    self.draft.helpers.extend([SET, FIND]);
                }
                Err(_) => self.draft.is_faithful &= is_unused,
            }
        }
        Ok(made)
    }

    /// A new exception with the recorded message. `None` if its class has no constructor for that.
    pub fn exception(&mut self, thrown: &Datum) -> Option<Code> {
        let Datum::Object { class, .. } = thrown else { return None };
        let message = thrown.field("message")?;
        let wanted: &[&str] = if *message == Datum::Null { &[] } else { &["java.lang.String"] };
        let constructors = &self.facts.classes.get(class)?.constructors;
        constructors.iter().find(|found| found.types == wanted && self.reaches(class, found.access))?;
        let text = if wanted.is_empty() { String::new() } else { string(&message.leaf_text()?) };
        Some(Code::new(format!("new {}({text})", self.type_name(class)?), class))
    }
}
