//! The colours of the terminal view. Nothing is said by colour alone.

use emberline_shared::analysis::Kind;
use emberline_shared::source::Token;
use ratatui::style::{Color, Modifier, Style};

pub const STRONG: Style = Style::new().add_modifier(Modifier::BOLD);
pub const QUIET: Style = Style::new().add_modifier(Modifier::DIM);
pub const CHOSEN: Style = Style::new().add_modifier(Modifier::REVERSED);

#[derive(Clone, Copy)]
pub struct Theme {
    pub has_colour: bool,
}

impl Theme {
    pub fn of_terminal() -> Self {
        Self { has_colour: anstream::AutoStream::choice(&std::io::stdout()) != anstream::ColorChoice::Never }
    }

    fn ink(self, colour: Color) -> Style {
        if self.has_colour { Style::new().fg(colour) } else { Style::new() }
    }

    pub fn doubt(self) -> Style {
        self.ink(Color::Yellow)
    }

    pub fn hot(self) -> Style {
        self.ink(Color::Red).patch(STRONG)
    }

    /// As in the page, the user's own code is warm and the rest is muted. These are of xterm's 256 colours.
    pub fn frame(self, kind: Kind, shade: u8) -> Style {
        if !self.has_colour {
            return if kind == Kind::Mine { STRONG } else { Style::new() };
        }
        let shades = match kind {
            Kind::Mine => [215, 214, 216],
            Kind::Dependency => [153, 117, 111],
            Kind::Standard => [252, 250, 253],
            Kind::Kernel => [147, 141, 183],
            Kind::Jit => [151, 115, 114],
            Kind::Unknown => [247; 3],
        };
        Style::new().fg(Color::Indexed(16)).bg(Color::Indexed(shades[usize::from(shade) % shades.len()]))
    }

    pub fn matched(self) -> Style {
        let style = Style::new().add_modifier(Modifier::BOLD | Modifier::UNDERLINED);
        if self.has_colour { style.fg(Color::Indexed(231)).bg(Color::Indexed(127)) } else { style }
    }

    pub fn name(self, kind: Kind) -> Style {
        if kind == Kind::Mine { self.ink(Color::Indexed(208)) } else { Style::new() }
    }

    pub fn token(self, token: Token) -> Style {
        match token {
            Token::Plain | Token::Call => Style::new(),
            Token::Keyword => self.ink(Color::Magenta),
            Token::Type | Token::Number => self.ink(Color::Cyan),
            Token::Text => self.ink(Color::Green),
            Token::Comment => QUIET,
        }
    }
}
