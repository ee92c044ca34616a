//! Names the owners of built-in methods where a class does not hold its own name, as before Ruby 3.3.
//!
//! Ruby exports a variable for each core class, for extensions to use, and never moves those classes.

use crate::runtimes::outside::{Exports, Pages};

const CLASSES: &str = "Array BasicObject Binding Class Complex Dir Encoding Enumerator File Float Hash IO Integer Method \
    Module NilClass Numeric Object Proc Random Range Rational Regexp String Struct Symbol Thread Time";
const MODULES: &str = "Comparable Enumerable GC Kernel Math Process";
/// `RBasic.klass`, which for a class is the owner of its class methods
const CLASS_OF_OBJECT: u64 = 8;

#[derive(Clone)]
pub struct CoreClasses {
    /// Each name with the address of its variable.
    variables: Vec<(&'static str, u64)>,
}

impl CoreClasses {
    pub fn of(exports: &Exports) -> Self {
        let mut variables = Vec::new();
        for (prefix, names) in [("rb_c", CLASSES), ("rb_m", MODULES)] {
            for name in names.split(' ') {
                variables.extend(exports.range(&format!("{prefix}{name}")).map(|variable| (name, variable.start)));
            }
        }
        Self { variables }
    }

    pub fn loaded(&self, bias: u64) -> Self {
        Self { variables: self.variables.iter().map(|&(name, address)| (name, address.wrapping_add(bias))).collect() }
    }

    /// What Ruby writes before the name of a method with this owner: `Array#`, or `File.` for a class method.
    pub fn prefix_of(&self, owner: u64, pages: &mut Pages) -> Option<String> {
        let classes: Vec<_> =
            self.variables.iter().filter_map(|&(name, variable)| Some((name, pages.word(variable)?))).collect();
        // A module without methods of its own has `Module` for its class, so instance methods are ruled out first.
        if let Some((name, _)) = classes.iter().find(|&&(_, class)| class == owner) {
            return Some(format!("{name}#"));
        }
        let (name, _) = classes.iter().find(|&&(_, class)| pages.field(class, CLASS_OF_OBJECT) == Some(owner))?;
        Some(format!("{name}."))
    }
}
