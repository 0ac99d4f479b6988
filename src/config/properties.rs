//! Java `.properties` files, read as Kafka reads them. Errors name keys and lines, never values.

use std::{
    collections::BTreeMap,
    env,
    io::Read,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use java_properties::{LineContent, PropertiesError, PropertiesIter};
use regex::Regex;

use super::file::{self, FileError, SIZE_LIMIT};

pub type Properties = BTreeMap<String, String>;

/// `${provider:key}` or `${provider:path:key}`, as in Kafka's `ConfigTransformer`.
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$\{(?<provider>[^}:]*):(?:(?<path>[^}:]*):)?(?<name>[^}]*)\}").expect("is valid")
});

/// The start of a setting that may be secret.
static SECRET_SETTING: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(ssl|sasl)\.[a-z.]*(password|config|key|secret)\s*[=:]").expect("is valid")
});

/// The settings that matter here and have no dot, by which the rest are told from prose.
const UNDOTTED: [&str; 3] = ["clusters", "enabled", "topics"];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("{path} is not a Java properties file: {cause}")]
    Syntax { path: PathBuf, cause: PropertiesError },
    #[error("{path}, line {line}: {mistake}")]
    Mistake { path: PathBuf, line: usize, mistake: &'static str },
    #[error("cannot resolve {reference} in {key}: {cause}")]
    Reference { key: String, reference: String, cause: Box<Error> },
    #[error("{path} has no key {name}")]
    NoSuchKey { path: PathBuf, name: String },
    #[error("that environment variable is not set")]
    NoSuchVariable,
    #[error("flyball has only the file, directory and env config providers")]
    NoSuchProvider,
}

/// Reads a file and resolves its references.
pub fn load(path: &Path) -> Result<Properties, Error> {
    resolve(&read(path)?)
}

/// Reads a file and leaves its references as they are. Values are trimmed, as Kafka trims them.
pub fn read(path: &Path) -> Result<Properties, Error> {
    let bytes = file::read(path, SIZE_LIMIT)?;
    let lines: Vec<_> = bytes.split(|&byte| byte == b'\n').collect();
    let mut properties = Properties::new();
    // The final newline ends a last line that has a trailing backslash.
    for line in PropertiesIter::new(bytes.chain(&b"\n"[..])) {
        match line.map(|line| (line.line_number(), line.consume_content())) {
            Ok((line, LineContent::KVPair(key, value))) => {
                if let Some(mistake) = mistake(&key, &value) {
                    return Err(Error::Mistake { path: path.into(), line, mistake });
                }
                properties.insert(key, value.trim_matches(|c| c <= ' ').into());
            }
            Ok((_, LineContent::Comment(_))) => {}
            Err(cause) if is_in_comment(&cause, &lines) => {}
            Err(cause) => return Err(Error::Syntax { path: path.into(), cause }),
        }
    }
    Ok(properties)
}

/// What Kafka would take for part of a key or a value, and then fail on far from the cause.
fn mistake(key: &str, value: &str) -> Option<&'static str> {
    // Read as Latin-1, a no-break space in UTF-8 has this letter before it.
    let is_indented = |item: &str| item.trim_start_matches([' ', 'Â']).starts_with('\u{a0}');
    let is_setting = key.contains('.') || UNDOTTED.iter().any(|name| key.starts_with(name));
    if is_setting && (key.contains('\u{a0}') || value.split(',').any(is_indented)) {
        return Some("it has a no-break space, as text from a web page does: retype its spaces");
    }
    // Messages quote addresses and paths, and would then quote the secret too.
    let is_joined = !key.ends_with("jaas.config")
        && ["bootstrap.", "security.", "ssl.", "sasl."].iter().any(|group| key.contains(group))
        && SECRET_SETTING.is_match(&REFERENCE.replace_all(value, ""));
    is_joined.then_some("another setting is joined on to it: is there a backslash at its end?")
}

/// The crate reads escapes in comments too, and trips on `# C:\users`. Java does not.
fn is_in_comment(error: &PropertiesError, lines: &[&[u8]]) -> bool {
    let line = error.line_number().and_then(|number| lines.get(number.checked_sub(1)?));
    line.is_some_and(|line| matches!(line.trim_ascii_start(), [b'#' | b'!', ..]))
}

/// Replaces `${file:PATH:KEY}`, `${directory:PATH:FILE}` and `${env:NAME}` in every value.
pub fn resolve(properties: &Properties) -> Result<Properties, Error> {
    let resolved = |(key, value): (&String, &String)| {
        Ok((key.clone(), resolve_value(properties, key, value)?))
    };
    properties.iter().map(resolved).collect()
}

/// The same for a setting that stands in no properties file.
pub fn resolve_alone(key: &str, value: &str) -> Result<String, Error> {
    resolve_value(&Properties::new(), key, value)
}

fn resolve_value(properties: &Properties, key: &str, value: &str) -> Result<String, Error> {
    let mut resolved = String::new();
    let mut copied = 0;
    for parts in REFERENCE.captures_iter(value) {
        let whole = parts.get_match();
        let path = Path::new(parts.name("path").map_or("", |path| path.as_str()));
        let found = look_up(provider_kind(properties, &parts["provider"]), path, &parts["name"]);
        // Kafka leaves such text alone. It may be part of a password.
        if matches!(found, Err(Error::NoSuchProvider)) && !declares(properties, &parts["provider"])
        {
            continue;
        }
        resolved += &value[copied..whole.start()];
        resolved += &found.map_err(|cause| Error::Reference {
            key: key.into(),
            reference: whole.as_str().into(),
            cause: cause.into(),
        })?;
        copied = whole.end();
    }
    Ok(resolved + &value[copied..])
}

fn declares(properties: &Properties, provider: &str) -> bool {
    let declared = properties.get("config.providers").into_iter().flat_map(|all| all.split(','));
    declared.map(str::trim).any(|name| name == provider)
}

/// A provider goes by any name that the file gives its class, or else by its usual name.
fn provider_kind<'a>(properties: &'a Properties, name: &'a str) -> &'a str {
    let class = properties.get(&format!("config.providers.{name}.class"));
    class.and_then(|class| class.rsplit('.').next()).unwrap_or(name)
}

fn look_up(provider: &str, path: &Path, name: &str) -> Result<String, Error> {
    match provider {
        "file" | "FileConfigProvider" => read(path)?
            .remove(name)
            .ok_or_else(|| Error::NoSuchKey { path: path.into(), name: name.into() }),
        "dir" | "directory" | "DirectoryConfigProvider" => {
            Ok(file::read_text(&path.join(name), SIZE_LIMIT)?.trim().into())
        }
        "env" | "EnvVarConfigProvider" => env::var(name).map_err(|_| Error::NoSuchVariable),
        _ => Err(Error::NoSuchProvider),
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn load_text(text: impl AsRef<[u8]>) -> Result<Properties, Error> {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, text).unwrap();
        load(file.path())
    }

    #[test]
    fn files_read_alike_however_they_were_saved() {
        let clean = load_text("a=one two\nb=x:1\n").unwrap();
        assert_eq!(clean["a"], "one two");
        for text in [
            "\u{feff}a=one two\r\n\r\nb=x:1",
            "# C:\\users\n! note\n  a : one \\\n    two  \nb x\\:1\n",
            "a=old\nb=x:1\na=one two\\",
        ] {
            assert_eq!(load_text(text).unwrap(), clean, "{text:?}");
        }
    }

    #[test]
    fn references_resolve_under_any_provider_name() {
        let secrets = tempfile::tempdir().unwrap();
        fs::write(secrets.path().join("all"), "user=ada").unwrap();
        fs::write(secrets.path().join("word"), "${env:kept}\n").unwrap();
        let dir = secrets.path().display();
        let loaded = load_text(format!(
            "config.providers.vault.class=org.apache.kafka.common.config.provider.FileConfigProvider
             login=${{vault:{dir}/all:user}} and ${{directory:{dir}:word}}!
             name=${{env:CARGO_PKG_NAME}} ${{plain}}"
        ))
        .unwrap();
        assert_eq!(loaded["login"], "ada and ${env:kept}!");
        assert_eq!(loaded["name"], "flyball ${plain}");
    }

    #[test]
    fn a_broken_reference_is_named_without_the_rest_of_the_value() {
        let message = load_text("jaas=hunter2 ${env:NOT_SET_ANYWHERE}").unwrap_err().to_string();
        assert!(message.contains("${env:NOT_SET_ANYWHERE} in jaas"), "{message}");
        assert!(!message.contains("hunter2"), "{message}");
    }

    #[test]
    fn only_a_declared_provider_is_refused_for_being_unknown() {
        assert_eq!(load_text("word=a${vault:b}${x:y}").unwrap()["word"], "a${vault:b}${x:y}");
        let refusal = load_text("config.providers=file, vault\nword=${vault:b}").unwrap_err();
        assert!(refusal.to_string().contains("only the file, directory and env"), "{refusal}");
    }

    #[test]
    fn only_what_java_calls_a_space_is_trimmed() {
        assert_eq!(load_text("word=voil\u{e0} \t").unwrap()["word"], "voil\u{c3}\u{a0}");
    }

    #[test]
    fn a_hidden_mistake_is_refused_with_its_line_and_no_value() {
        for (text, cause) in [
            ("A->B.enabled\u{a0}= true", "line 2: it has a no-break space"),
            ("clusters =\u{a0}A, B", "line 2: it has a no-break space"),
            ("A->B.topics = a,\u{a0}b", "line 2: it has a no-break space"),
            ("ssl.key.password =\u{a0}hunter2", "line 2: it has a no-break space"),
            (
                "ssl.keystore.location=/k\\\nssl.keystore.password=hunter2",
                "line 2: another setting",
            ),
            ("A.bootstrap.servers=a:1,\\\nA.sasl.jaas.config: hunter2", "line 2: another setting"),
        ] {
            let message = load_text(format!("Some\u{a0}prose\n{text}")).unwrap_err().to_string();
            assert!(message.contains(cause) && !message.contains("hunter2"), "{message}");
        }
    }

    #[test]
    fn a_broken_escape_is_refused_with_its_line() {
        let message = load_text("a=1\nstore=C:\\users\\ada").unwrap_err().to_string();
        assert!(message.contains("\\uxxxx") && message.contains("= 2"), "{message}");
    }

    #[test]
    fn a_file_over_the_limit_is_refused() {
        let refusal = load_text(vec![b'#'; SIZE_LIMIT.0 as usize + 1]);
        assert!(matches!(refusal, Err(Error::File(FileError::TooLarge { .. }))));
    }
}
