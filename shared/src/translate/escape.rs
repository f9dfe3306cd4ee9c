//! Escapes a tenant's text for each of the three languages that Nomad evaluates.

/// The key of the group metadata that holds a dollar sign.
const DOLLAR_KEY: &str = "nomadpaas_dollar";

/// The group metadata that [`substitution`] relies on.
pub(super) fn dollar_meta() -> (String, String) {
    (DOLLAR_KEY.to_owned(), "$".to_owned())
}

/// Escapes environment values and checks, where Nomad replaces each `${name}` that it knows.
///
/// That syntax has no escape, but Nomad makes only one pass, so `${` is written as a placeholder
/// for `$`, then `{`. The `$` comes from metadata because variables are replaced in no fixed order.
pub(super) fn substitution(text: &str) -> String {
    text.replace("${", &format!("${{NOMAD_META_{DOLLAR_KEY}}}{{"))
}

/// For a driver's configuration, where every string is an HCL template.
pub(super) fn hcl(text: &str) -> String {
    text.replace("${", "$${").replace("%{", "%%{")
}

/// For the body of a `template` block, which is a Go template and must not be empty.
pub(super) fn go_template(text: &str) -> String {
    if text.is_empty() { r#"{{ "" }}"#.to_owned() } else { text.replace("{{", r#"{{ "{{" }}"#) }
}
