//! Spells a method's name as a C# programmer would, in place of what the compiler made of it.
//!
//! | The compiler's | Ours |
//! |---|---|
//! | ``Shop.Cart`1::.ctor`` | `Shop.Cart<T>.Cart` |
//! | `Shop.Cart::get_Total` | `Shop.Cart.Total.get` |
//! | `Shop.Cart+<>c::<Sum>b__4_0` | `Shop.Cart.Sum.{lambda#1}` |
//! | `Shop.Cart::<Sum>g__Round\|4_1` | `Shop.Cart.Sum.Round` |
//! | `Shop.Cart+<PayAsync>d__5::MoveNext` | `Shop.Cart.PayAsync` |

/// The name of a class or a method, as the compiler wrote it.
#[derive(Clone, Default)]
pub struct Name {
    pub text: String,
    /// Only its own, without those of the classes around it. They are empty strings where only their number is known.
    pub type_parameters: Vec<String>,
}

impl Name {
    /// For a class of which only the name is at hand. That ends in the number of its type parameters.
    pub fn of_class(text: &str) -> Self {
        let count = text.rsplit_once('`').and_then(|(_, count)| count.parse::<u8>().ok()).unwrap_or(0);
        Self { text: text.into(), type_parameters: vec![String::new(); count.into()] }
    }

    fn angle_brackets(&self) -> String {
        if self.type_parameters.is_empty() {
            return String::new();
        }
        let separator = if self.type_parameters[0].is_empty() { "," } else { ", " };
        format!("<{}>", self.type_parameters.join(separator))
    }
}

pub fn without_arity(class: &str) -> &str {
    class.split_once('`').map_or(class, |(name, _)| name)
}

/// `classes` are outermost first, and the first has the namespace.
pub fn spell(classes: &[Name], method: &Name) -> String {
    let mut parts = Vec::new();
    let mut own_class = "";
    let mut state_machine = None;
    for class in classes {
        let name = without_arity(&class.text);
        match Generated::parse(name) {
            // It holds lambdas and what they capture, and the programmer never sees it.
            Some(Generated { source: "", suffix }) if suffix.starts_with('c') && !is_constructor(method) => {}
            Some(Generated { source, suffix }) if suffix.starts_with('d') => state_machine = Some(source),
            _ => {
                parts.push(format!("{name}{}", class.angle_brackets()));
                own_class = name.rsplit('.').next().unwrap_or(name);
            }
        }
    }
    if let Some(source) = state_machine {
        parts.push(member(source, own_class));
        if method.text == "MoveNext" {
            return parts.join(".");
        }
        own_class = "{state machine}";
    }
    parts.push(member(&method.text, own_class) + &method.angle_brackets());
    parts.join(".")
}

fn is_constructor(method: &Name) -> bool {
    method.text == ".ctor" || method.text == ".cctor"
}

/// A name that the compiler made up, in the form `<source>suffix`.
struct Generated<'a> {
    /// The member in which the programmer wrote the code. It may be a made-up name itself.
    source: &'a str,
    suffix: &'a str,
}

impl<'a> Generated<'a> {
    fn parse(name: &'a str) -> Option<Self> {
        let (source, suffix) = name.strip_prefix('<')?.rsplit_once('>')?;
        Some(Self { source, suffix })
    }
}

fn member(mut name: &str, class: &str) -> String {
    // Innermost first.
    let mut parts = Vec::new();
    while let Some(Generated { source, suffix }) = Generated::parse(name) {
        if let Some(numbers) = suffix.strip_prefix("b__") {
            let ordinal = numbers.rsplit('_').next().and_then(|last| last.parse::<u16>().ok()).unwrap_or(0);
            parts.push(format!("{{lambda#{}}}", u32::from(ordinal) + 1));
        } else if let Some(local_function) = suffix.strip_prefix("g__") {
            parts.push(local_function.split('|').next().unwrap_or_default().into());
        } else if suffix != "$" {
            break;
        }
        name = source;
    }
    parts.push(written_member(name, class));
    parts.reverse();
    parts.join(".")
}

fn written_member(name: &str, class: &str) -> String {
    match name {
        ".ctor" => return class.into(),
        ".cctor" => return format!("{class}.{{static}}"),
        _ => {}
    }
    // The explicit implementation of an interface's member has the interface's full name in front.
    let (interface, name) = name.rsplit_once('.').unwrap_or(("", name));
    let interface = interface.split('<').next().and_then(|plain| plain.rsplit('.').next()).unwrap_or_default();
    let name = match name.split_once('_') {
        Some((accessor @ ("get" | "set"), property)) => format!("{property}.{accessor}"),
        _ => name.into(),
    };
    if interface.is_empty() { name } else { format!("{interface}.{name}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_the_compiler_made_up_is_named_after_its_source() {
        for (classes, method, expected) in [
            ("Shop.Cart", "Sum", "Shop.Cart.Sum"),
            ("Shop.Cart`2+Line", ".ctor", "Shop.Cart<,>.Line.Line"),
            ("Shop.Cart", ".cctor", "Shop.Cart.Cart.{static}"),
            ("Shop.Cart", "get_Total", "Shop.Cart.Total.get"),
            ("Shop.Cart", "System.Collections.Generic.IList<System.Int32>.get_Item", "Shop.Cart.IList.Item.get"),
            ("Shop.Cart+<>c", "<Sum>b__4_0", "Shop.Cart.Sum.{lambda#1}"),
            ("Shop.Cart+<>c__DisplayClass4_0`1", "<.ctor>b__2", "Shop.Cart.Cart.{lambda#3}"),
            ("Shop.Cart", "<Sum>g__Round|4_1", "Shop.Cart.Sum.Round"),
            ("Shop.Cart+<PayAsync>d__5", "MoveNext", "Shop.Cart.PayAsync"),
            ("Shop.Cart+<Lines>d__6", "System.IDisposable.Dispose", "Shop.Cart.Lines.IDisposable.Dispose"),
            ("Program+<>c+<<<Main>$>b__0_1>d", "MoveNext", "Program.Main.{lambda#2}"),
            ("Program", "<Main>$", "Program.Main"),
            ("<PrivateImplementationDetails>", "ComputeStringHash", "<PrivateImplementationDetails>.ComputeStringHash"),
        ] {
            let classes: Vec<_> = classes.split('+').map(Name::of_class).collect();
            assert_eq!(spell(&classes, &Name { text: method.into(), ..Name::default() }), expected);
        }
    }
}
