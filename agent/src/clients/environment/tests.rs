use super::*;
use crate::clients::consul::ENV_VARS;

type Variables<'a> = &'a [(&'a str, &'a str)];

fn with<T>(variables: Variables, table: &str, ask: impl Fn(ConnectionSources) -> T) -> T {
    let env = |name: &str| variables.iter().find(|it| it.0 == name).map(|it| it.1.to_owned());
    ask(ConnectionSources { vars: &ENV_VARS, env: &env, file: &toml::from_str(table).unwrap() })
}

fn url(variables: Variables, table: &str) -> anyhow::Result<String> {
    with(variables, table, |it| {
        Ok(it.configure(&mut Sources::default(), ClientBuilder::new())?.0.into())
    })
}

#[test]
fn an_address_is_read_as_consuls_own_tools_read_it() {
    let (bare, tls) = (("CONSUL_HTTP_ADDR", "127.0.0.1:8501"), ("CONSUL_HTTP_SSL", "T"));
    assert_eq!(url(&[], "").unwrap(), "http://127.0.0.1:8500/");
    assert_eq!(url(&[bare], "").unwrap(), "http://127.0.0.1:8501/");
    assert_eq!(url(&[bare, tls], "").unwrap(), "https://127.0.0.1:8501/");
    let named = url(&[bare, tls, ("CONSUL_TLS_SERVER_NAME", "server.dc1.consul")], "");
    assert_eq!(named.unwrap(), "https://server.dc1.consul:8501/");
}

#[test]
fn the_file_gives_what_no_variable_does() {
    let table = "address = '127.0.0.1:1'\nserverName = 'consul.test'";
    assert_eq!(url(&[], table).unwrap(), "https://consul.test:1/");
    let moved = url(&[("CONSUL_HTTP_ADDR", "127.0.0.1:2")], table);
    assert_eq!(moved.unwrap(), "https://consul.test:2/");
}

#[test]
fn a_token_comes_from_a_variable_then_the_file_then_the_unit() {
    let dir = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| {
        fs::write(dir.path().join(name), text).unwrap();
        dir.path().join(name).display().to_string()
    };
    let token = |variables: Variables, table: &str| {
        let headers = with(variables, table, |it| it.token(&mut Sources::default())).unwrap();
        headers.get("x-consul-token").map(|it| it.to_str().unwrap().to_owned())
    };
    let unit = ("CREDENTIALS_DIRECTORY", dir.path().to_str().unwrap());
    assert_eq!(token(&[unit], ""), None);
    write("consul-token", "\n");
    assert_eq!(token(&[unit], ""), None);
    write("consul-token", "unit\n");
    assert_eq!(token(&[unit], "").unwrap(), "unit");

    let table = format!("tokenFile = '{}'", write("file", "\u{feff}file\r\n"));
    assert_eq!(token(&[unit], &table).unwrap(), "file");
    assert_eq!(token(&[unit, ("CONSUL_HTTP_TOKEN", "variable")], &table).unwrap(), "variable");

    let utf16: Vec<_> = "\u{feff}wide\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    std::fs::write(dir.path().join("file"), utf16).unwrap();
    assert_eq!(token(&[unit], &table).unwrap(), "wide");
}

#[test]
fn a_bad_variable_is_named() {
    for (name, value) in [
        ("CONSUL_HTTP_ADDR", "ftp://127.0.0.1"),
        ("CONSUL_HTTP_SSL_VERIFY", "maybe"),
        ("CONSUL_HTTP_TOKEN", "two\nlines"),
        ("CONSUL_CLIENT_KEY", "key.pem"),
    ] {
        let error = url(&[(name, value), ("CONSUL_HTTP_SSL", "1")], "").unwrap_err().to_string();
        assert!(error.contains(name), "{error}");
    }
}

#[test]
fn a_bad_key_is_named_and_a_misplaced_secret_is_not_repeated() {
    for (table, cause) in [
        ("address = 'ftp://a'", "consul.address must start with"),
        ("tokenFile = 'hunter2'", "cannot read the file that consul.tokenFile names"),
        ("tokenFile = '/dev/null'", "/dev/null (consul.tokenFile) is empty"),
        ("caFile = 'Cargo.toml'", "consul.caFile holds no PEM certificate"),
        ("certFile = 'Cargo.toml'", "consul.certFile is given alone"),
        ("certFile = 'Cargo.toml'\nkeyFile = 'Cargo.toml'", "consul.certFile and consul.keyFile"),
        ("serverName = '127.0.0.2'", "consul.serverName must be a host name"),
    ] {
        let error = format!("{:#}", url(&[], table).unwrap_err());
        assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
    }
}
