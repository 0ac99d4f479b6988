//! Parses `sasl.jaas.config`: `Module flag name=value ...;`, split as Java's `StreamTokenizer` does.

use std::{iter::Peekable, str::Chars};

use crate::config::properties::Properties;

/// Says where and never what: after one stray quote, any word may be part of a password.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("expected {expected} at character {position}")]
pub struct SyntaxError {
    expected: &'static str,
    position: usize,
}

/// The options of the one login module. Its name adds nothing to `sasl.mechanism`.
pub fn options(text: &str) -> Result<Properties, SyntaxError> {
    const FLAGS: [&str; 4] = ["required", "requisite", "sufficient", "optional"];
    let mut parser = Parser { chars: text.chars().peekable(), position: 1 };
    parser.text("the name of a login module")?;
    let flag = "`required` after the login module";
    if !FLAGS.contains(&&*parser.text(flag)?.to_lowercase()) {
        return Err(parser.expected(flag));
    }
    let mut options = Properties::new();
    while !parser.eat(';') {
        let name = parser.text("an option or the final `;`")?;
        if !parser.eat('=') {
            return Err(parser.expected("`=` (a value with special characters needs quotes)"));
        }
        options.insert(name, parser.text("a value")?);
    }
    parser.skip_blanks();
    match parser.chars.peek() {
        None => Ok(options),
        Some(_) => Err(parser.expected("nothing after the first `;`")),
    }
}

struct Parser<'a> {
    chars: Peekable<Chars<'a>>,
    position: usize,
}

impl Parser<'_> {
    /// A word or a quoted string.
    fn text(&mut self, expected: &'static str) -> Result<String, SyntaxError> {
        self.skip_blanks();
        if let Some(quote) = self.next_if(|c| c == '"' || c == '\'') {
            return self.quoted(quote);
        }
        let in_word = |c: char| c.is_ascii_alphanumeric() || "._-$".contains(c) || c >= '\u{a0}';
        let word: String = std::iter::from_fn(|| self.next_if(in_word)).collect();
        if word.is_empty() { Err(self.expected(expected)) } else { Ok(word) }
    }

    fn quoted(&mut self, quote: char) -> Result<String, SyntaxError> {
        let mut text = String::new();
        loop {
            match self.next_if(|c| c != '\n' && c != '\r') {
                None => return Err(self.expected("a closing quote")),
                Some('\\') => text.extend(self.escaped()),
                Some(c) if c == quote => return Ok(text),
                Some(c) => text.push(c),
            }
        }
    }

    fn escaped(&mut self) -> Option<char> {
        Some(match self.next_if(|_| true)? {
            'a' => '\x07',
            'b' => '\x08',
            'f' => '\x0c',
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            'v' => '\x0b',
            first @ '0'..='7' => {
                let more = std::iter::from_fn(|| self.next_if(|c| c.is_digit(8)));
                let digits = [first].into_iter().chain(more.take(if first <= '3' { 2 } else { 1 }));
                digits.fold(0, |code, digit| code * 8 + (digit as u8 - b'0')).into()
            }
            other => other,
        })
    }

    fn eat(&mut self, wanted: char) -> bool {
        self.skip_blanks();
        self.next_if(|c| c == wanted).is_some()
    }

    /// Skips spaces and comments. To Java, even a lone `/` starts one that runs to the line's end.
    fn skip_blanks(&mut self) {
        while let Some(c) = self.next_if(|c| c <= ' ' || c == '/') {
            if c == '/' && self.next_if(|c| c == '*').is_some() {
                while let Some(c) = self.next_if(|_| true)
                    && !(c == '*' && self.next_if(|c| c == '/').is_some())
                {}
            } else if c == '/' {
                while self.next_if(|c| c != '\n').is_some() {}
            }
        }
    }

    fn next_if(&mut self, wanted: impl Fn(char) -> bool) -> Option<char> {
        self.chars.next_if(|&c| wanted(c)).inspect(|_| self.position += 1)
    }

    fn expected(&self, expected: &'static str) -> SyntaxError {
        SyntaxError { expected, position: self.position }
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    fn noise(random: &mut Rng) -> String {
        let alphabet = Vec::from_iter("ab07 \t\n\"'\\=;/*$.-é🔑".chars());
        (0..random.usize(..12)).map(|_| alphabet[random.usize(..alphabet.len())]).collect()
    }

    #[test]
    fn reads_quotes_escapes_and_comments() {
        let text =
            r#"a.b.Module Required /* note */ user = ada word='x "y";' code="\101\t\\\q" ; // end"#;
        let options = options(text).unwrap();
        assert_eq!(Vec::from_iter(options.values()), ["A\t\\q", "ada", "x \"y\";"]);
    }

    #[test]
    fn says_what_is_missing_and_where() {
        for (text, message) in [
            ("M required a=\"b\"", "expected an option or the final `;` at character 17"),
            ("M required a=\"b;", "expected a closing quote at character 17"),
            ("M a=b;", "expected `required` after the login module at character 4"),
            ("M required; N required;", "expected nothing after the first `;` at character 13"),
        ] {
            assert_eq!(options(text).unwrap_err().to_string(), message);
        }
    }

    #[test]
    fn any_password_survives_quoting() {
        for seed in 0..5_000 {
            let password = noise(&mut Rng::with_seed(seed));
            let quoted = password.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
            let options = options(&format!("M required password=\"{quoted}\";"));
            assert_eq!(options, Ok([("password".into(), password)].into()), "seed {seed}");
        }
    }

    #[test]
    fn noise_is_read_or_refused_at_a_place_in_it() {
        for seed in 0..20_000 {
            let random = &mut Rng::with_seed(seed);
            let text = format!("M required {}={};{}", noise(random), noise(random), noise(random));
            if let Err(error) = options(&text) {
                assert!(error.position <= text.chars().count() + 1, "seed {seed}");
            }
        }
    }
}
