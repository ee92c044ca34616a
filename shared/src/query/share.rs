//! The open profile as one page that can be passed on.

use super::{Query, Redaction, Session};
use crate::bundle;
use crate::formats::html::Page;
use serde::{Deserialize, Serialize};
use std::io::{self, Write};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ShareQuery {
    pub name: String,
    /// The view that it opens at. All samples are in it, whatever that shows.
    pub fragment: String,
    pub left_out: Redaction,
    /// As [`Page::viewer`].
    pub viewer: Vec<Vec<u8>>,
}

impl ShareQuery {
    pub fn write(&self, session: &Session, out: &mut dyn Write) -> io::Result<()> {
        let mut bundle = Vec::new();
        bundle::write(&self.left_out.applied_to(&session.profile), &mut bundle)?;
        Page { name: &self.name, fragment: &self.fragment, bundle: &bundle, viewer: &self.viewer }.write(out)
    }
}

impl Query for ShareQuery {
    type Answer = Result<Vec<u8>, String>;

    fn answer(&self, session: &mut Session) -> Self::Answer {
        let mut bytes = Vec::new();
        self.write(session, &mut bytes).map(|()| bytes).map_err(|error| error.to_string())
    }
}
