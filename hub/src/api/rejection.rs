//! Rewords the errors of axum and serde, which speak of Rust's types, in terms of the request.

use axum::extract::path::ErrorKind;
use axum::extract::rejection::{PathRejection, QueryRejection};

use crate::model::{Error, Refusal};

pub fn of_query(rejection: &QueryRejection) -> Error {
    // Axum writes a fixed prefix, then the parameter's name if it knows it, and then the cause.
    let text = rejection.body_text();
    let text = text.split_once(": ").map_or(&*text, |(_prefix, rest)| rest);
    let (name, cause) = text.split_once(": ").unwrap_or(("", text));
    Refusal::Invalid.because(of_value("query parameter", name, cause))
}

pub fn of_path(rejection: &PathRejection) -> Error {
    let kind = match rejection {
        PathRejection::FailedToDeserializePathParams(failure) => Some(failure.kind()),
        _ => None,
    };
    let cause = match kind {
        Some(ErrorKind::Message(message) | ErrorKind::DeserializeError { message, .. }) => {
            reword(message)
        }
        Some(
            ErrorKind::ParseErrorAtKey { value, expected_type, .. }
            | ErrorKind::ParseErrorAtIndex { value, expected_type, .. }
            | ErrorKind::ParseError { value, expected_type },
        ) => format!("expected {}, found {value:?}", type_name(expected_type)),
        Some(ErrorKind::InvalidUtf8InPathParam { key }) => format!("its {key} is not UTF-8 text"),
        _ => return Refusal::NotFound.because("the URL's path is not valid"),
    };
    Refusal::NotFound.because(format!("the URL's path is not valid: {cause}"))
}

/// Explains serde's `cause` for refusing the field or parameter `name`. An empty `name` stands for
/// the request as a whole.
pub fn of_value(noun: &str, name: &str, cause: &str) -> String {
    if let Some(field) = cause.strip_prefix("missing field ") {
        format!("the {noun} {field} is required")
    } else if let Some(field) = cause.strip_prefix("duplicate field ") {
        format!("the {noun} {field} is given twice")
    } else if let Some(rest) = cause.strip_prefix("unknown field ") {
        let rest = rest.replace(", expected ", "; try ").replace(", there are no fields", "");
        format!("there is no {noun} {rest}")
    } else if name.is_empty() {
        format!("the request is not valid: {}", reword(cause))
    } else {
        format!("the {noun} `{name}` is not valid: {}", reword(cause))
    }
}

/// Our own types' messages pass through unchanged.
fn reword(cause: &str) -> String {
    if let Some((given, expected)) = cause.rsplit_once(", expected ") {
        let prefixes = ["invalid type: ", "invalid value: ", "unknown variant "];
        if let Some(found) = prefixes.iter().find_map(|prefix| given.strip_prefix(prefix)) {
            return format!("expected {}, found {}", type_name(expected), type_name(found));
        }
        if given.starts_with("invalid length ") {
            return format!("expected {}", type_name(expected));
        }
    }
    match cause {
        "invalid digit found in string" | "cannot parse integer from empty string" => {
            "expected a whole number of 0 or more"
        }
        "number too large to fit in target type" => "the number is too large",
        "provided string was not `true` or `false`" => "expected true or false",
        "input contains invalid characters" | "premature end of input" | "trailing input" => {
            "expected a time such as 2030-01-31T09:00:00Z"
        }
        other => other,
    }
    .to_owned()
}

fn type_name(name: &str) -> &str {
    match name {
        "u8" => "a whole number from 0 to 255",
        "u16" => "a whole number from 0 to 65535",
        "u32" => "a whole number from 0 to 4294967295",
        "u64" | "usize" => "a whole number of 0 or more",
        "a boolean" => "true or false",
        "sequence" | "a sequence" => "an array",
        "map" | "a map" => "an object",
        _ if name.starts_with("struct ") => "an object",
        _ => name,
    }
}

#[cfg(test)]
mod tests {
    use chrono::{DateTime, Utc};
    use nomadpaas_shared::api::{NewTenant, Skew};
    use serde::Deserialize;

    use crate::api::extract;

    #[derive(Debug, Deserialize)]
    #[serde(deny_unknown_fields)]
    #[expect(dead_code, reason = "only its errors are of interest")]
    struct Filter {
        limit: u32,
        follow: Option<bool>,
        since: Option<DateTime<Utc>>,
        skew: Option<Skew>,
    }

    #[test]
    fn a_bad_query_names_the_parameter_and_what_it_takes() {
        for (query, start) in [
            ("", "the query parameter `limit` is required"),
            ("limit=1&limit=2", "the query parameter `limit` is given twice"),
            ("limt=1", "there is no query parameter `limt`; try one of `limit`, "),
            ("limit=x", "the query parameter `limit` is not valid: expected a whole number"),
            ("follow=1", "the query parameter `follow` is not valid: expected true or false"),
            ("since=x", "the query parameter `since` is not valid: expected a time such as"),
            ("skew=x", "the query parameter `skew` is not valid: expected one of `none`, "),
        ] {
            let said = extract::query::<Filter>(query).unwrap_err().to_string();
            assert!(said.starts_with(start), "{said}");
        }
    }

    #[test]
    fn a_bad_body_names_the_field_and_no_rust_type() {
        for (body, start) in [
            ("{}", "the field `name` is required"),
            ("[]", "the request is not valid: expected an object"),
            (r#"{"nme": 1}"#, "there is no field `nme`; try one of `name`, "),
            (r#"{"quotas": 3}"#, "the field `quotas` is not valid: expected an object, found"),
            (r#"{"quotas": {"apps": "x"}}"#, "the field `quotas.apps` is not valid: expected a w"),
        ] {
            let said = extract::json::<NewTenant>(body.as_bytes()).err().unwrap().to_string();
            assert!(said.starts_with(start), "{said}");
        }
    }
}
