//! Keeps a tenant's text as text in each of the three languages that Nomad evaluates.

/// The key of the group metadata that holds a dollar sign.
const DOLLAR_KEY: &str = "nomadpaas_dollar";

/// The group metadata that [`substitution`] relies on.
pub(super) fn dollar_meta() -> (String, String) {
    (DOLLAR_KEY.to_owned(), "$".to_owned())
}

/// For environment values and checks, where Nomad replaces each `${name}` that it knows.
///
/// That syntax has no escape, but it makes one pass, so a `$` that comes from a replacement starts
/// nothing. The `$` comes from metadata because variables are replaced in no fixed order.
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
