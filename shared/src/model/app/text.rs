//! Text that is checked once, so that it is safe wherever it is later placed.

use crate::names::checked_type;

checked_type! {
    /// The path of a route. It has no quote, brace, backtick or space, so it is plain text inside
    /// a Traefik rule and a Go template.
    UrlPath, "URL path", url_path
}

checked_type! {
    /// A container image. Nomad interpolates these, so it has no `$`, `%` or brace.
    ImageName, "image", image
}

checked_type! {
    VariableName, "environment variable name", variable
}

checked_type! {
    /// A file path from the root, with no `.`, `..` or repeated slash.
    AbsolutePath, "path", |text| match text.strip_prefix('/') {
        Some(rest) => Ok(format!("/{}", file_path(rest)?)),
        None => Err("start it with a slash".into()),
    }
}

checked_type! {
    /// A file path that stays below its folder.
    RelativePath, "relative path", |text| match file_path(text)? {
        path if path.is_empty() || text.starts_with('/') => {
            Err("name a file or folder, with no leading slash".into())
        }
        path => Ok(path),
    }
}

checked_type! {
    /// The key or the value of a label that placement compares.
    Label, "label", |text| made_of(text, "-_./:", 253)
}

checked_type! {
    /// A name from the IANA time zone database.
    TimeZone, "time zone", |text| match text.parse::<chrono_tz::Tz>() {
        Ok(zone) => Ok(zone.name().to_owned()),
        Err(_) => Err("use an IANA name such as Europe/Paris or UTC".into()),
    }
}

impl UrlPath {
    pub fn root() -> Self {
        Self("/".to_owned())
    }

    /// A sample path just below this one. No route can name it, since a parsed path has no `*`.
    pub(crate) fn unnamed_child(&self) -> Self {
        Self(format!("{}/*", self.0.trim_end_matches('/')))
    }
}

impl VariableName {
    /// Whether Nomad can read it from a file of variables, which is how secrets arrive.
    pub fn can_hold_secret(&self) -> bool {
        !self.0.contains('-') && !self.0.starts_with('.')
    }
}

impl ImageName {
    /// Stands in for an invalid image, so that the rest of its container can still be checked.
    pub(crate) fn placeholder() -> Self {
        Self("unnamed".to_owned())
    }
}

fn made_of(text: &str, punctuation: &str, limit: usize) -> Result<String, String> {
    if let Some(bad) =
        text.chars().find(|&c| !c.is_ascii_alphanumeric() && !punctuation.contains(c))
    {
        Err(format!("remove the {bad:?}; it may have only letters, digits and {punctuation:?}"))
    } else if text.is_empty() || text.len() > limit {
        Err(format!("it must be 1 to {limit} characters long"))
    } else {
        Ok(text.to_owned())
    }
}

fn url_path(text: &str) -> Result<String, String> {
    /// A route's priority grows with its path's length, and must stay in its range.
    const LIMIT: usize = 255;

    if !text.starts_with('/') {
        Err("start it with a slash".into())
    } else if text.contains('*') {
        Err("it is not a pattern; a prefix already matches everything below it".into())
    } else if text.contains("//") || text.split('/').any(|part| matches!(part, "." | "..")) {
        Err("proxies remove \"//\", \".\" and \"..\" from requests, so it would never match".into())
    } else {
        made_of(text, "/-._~:@+,=", LIMIT)
    }
}

fn image(text: &str) -> Result<String, String> {
    /// A 255-character repository, a 128-character tag and a SHA-512 digest.
    const LIMIT: usize = 520;

    if text.is_empty() {
        return Err("name one, such as nginx:1.27".into());
    }
    let image = made_of(text, "/-._:@", LIMIT)?;
    let name = text.split_once('@').map_or(text, |(name, _digest)| name);
    let path = match name.split_once('/') {
        Some((registry, path)) if registry.contains(['.', ':']) => path,
        _ => name,
    };
    let (repository, tag) = path.split_once(':').unwrap_or((path, "latest"));
    let is_word = |part: &str| part.starts_with(|c: char| c.is_ascii_alphanumeric());
    if !repository.split('/').all(is_word) || tag.is_empty() || tag.contains([':', '/']) {
        Err("write it as [registry/]name[:tag][@digest], with no scheme".into())
    } else if repository.contains(|c: char| c.is_ascii_uppercase()) {
        Err("the name before the tag must be in lower case".into())
    } else {
        Ok(image)
    }
}

fn variable(text: &str) -> Result<String, String> {
    if text.starts_with(|c: char| c.is_ascii_digit()) {
        return Err("it must not start with a digit".into());
    }
    made_of(text, "_.-", 253)
}

fn file_path(text: &str) -> Result<String, String> {
    /// Well inside Linux's 4,096 bytes, with an allocation's folder before it.
    const LIMIT: usize = 1024;

    let parts: Vec<_> = text.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    if parts.contains(&"..") {
        Err("write it without \"..\"".into())
    } else if text.len() > LIMIT {
        Err(format!("it must be at most {LIMIT} bytes long"))
    } else if text.contains(|c: char| c.is_control() || ":${}\\".contains(c)) {
        Err("it must not contain a colon, dollar sign, brace, backslash or line break".into())
    } else {
        Ok(parts.join("/"))
    }
}

#[cfg(test)]
mod tests {
    use std::str::FromStr;

    use super::*;
    use crate::model::app::Cron;

    #[track_caller]
    fn sorts<T: FromStr>(good: &[&str], bad: &[&str]) {
        for text in good {
            assert!(text.parse::<T>().is_ok(), "{text:?} should be accepted");
        }
        for text in bad {
            assert!(text.parse::<T>().is_err(), "{text:?} should be refused");
        }
    }

    #[test]
    fn a_url_path_cannot_end_a_rule_or_start_a_template() {
        sorts::<UrlPath>(&["/", "/api/v1.2/"], &["api", "/a`)", "/{{x}}", "/a b", "/*", "/a/../b"]);
    }

    #[test]
    fn an_image_is_a_reference_and_nothing_to_interpolate() {
        sorts::<ImageName>(
            &["nginx", "a/b:V1", "Registry.example:5000/a/b@sha256:00ff", "localhost:5000/a"],
            &["", "lab/${IMG}:1", "<image>", "Nginx", "nginx:", "https://a.example/b", "a//b"],
        );
    }

    #[test]
    fn a_file_path_has_one_spelling_and_cannot_climb() {
        assert_eq!("/a//b/./".parse::<AbsolutePath>().unwrap().as_str(), "/a/b");
        sorts::<AbsolutePath>(&["/"], &["a", "/a/../b", "/a:/b", "/${x}"]);
        sorts::<RelativePath>(&["a/b"], &["/a", ".", "../a"]);
    }

    #[test]
    fn a_schedule_has_five_fields_and_comes_true() {
        sorts::<Cron>(
            &["*/5 * * * *", "0 3 * * MON-FRI", "0/15 * * * *", "0 0 29 2 *", "@daily"],
            &["*/5 * * * * *", "@every 5m", "0 0 30 2 *", "61 * * * *", "TZ=UTC 0 0 * * *"],
        );
    }
}
