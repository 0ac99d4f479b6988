//! Finds the JSON in a file that may have notes, a code fence or a tool's output around it.

use serde::Deserialize;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum JsonError {
    #[error("it holds no JSON object")]
    Absent,
    #[error("line {line}: {cause}")]
    Syntax { line: usize, cause: String },
    #[error("line {line} has \"{key}\" outside the first JSON object: keep one in the file")]
    Stray { line: usize, key: &'static str },
}

/// Reads from the first line past `top` that opens an object. The text around that is passed over,
/// unless it has `key`: something would then be left out without a word.
pub fn find<'a, T: Deserialize<'a>>(
    text: &'a str,
    top: usize,
    key: &'static str,
) -> Result<T, JsonError> {
    let line_at = |offset: usize| 1 + newlines(&text[..offset]);
    let opens_line = |&at: &usize| {
        let before = text[top..at].trim_end_matches([' ', '\t']);
        before.is_empty() || before.ends_with(['\n', '\r'])
    };
    let braces = text[top..].match_indices('{').map(|(at, _)| top + at);
    let start = braces.clone().find(opens_line).or(braces.min()).ok_or(JsonError::Absent)?;

    let mut stream = serde_json::Deserializer::from_str(&text[start..]).into_iter();
    let found = stream.next().ok_or(JsonError::Absent)?.map_err(|error| JsonError::Syntax {
        line: line_at(start) + error.line().saturating_sub(1),
        cause: format!("{}, at column {}", cause(&error), error.column()),
    })?;
    for prose in [top..start, start + stream.byte_offset()..text.len()] {
        if let Some(at) = text[prose.clone()].find(&format!("\"{key}\"")) {
            return Err(JsonError::Stray { line: line_at(prose.start + at), key });
        }
    }
    Ok(found)
}

pub fn newlines(text: &str) -> usize {
    text.bytes().filter(|&byte| byte == b'\n').count()
}

/// The message without its position, which counts from the start of the JSON and not of the file.
pub fn cause(error: &serde_json::Error) -> String {
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause);
    cause.replace("expected i32", "expected a whole number")
}
