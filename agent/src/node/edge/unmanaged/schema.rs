//! The fields that a tag can set, as Traefik 3 types them.
//!
//! Traefik rejects a whole folder of files for one field that it does not know, so only what is
//! listed here is ever written.

use self::Type::{
    Array, Bool, Duration, Free, Ignored, Int, List, Map, Port, Record, Switch, Text,
};
use crate::model::traefik::Release;

pub enum Type {
    Text,
    Bool,
    Int,
    Port,
    Duration,
    /// Texts with commas between them.
    List,
    /// An object, of which at least one field must be set.
    Record(&'static [Field]),
    /// A record that `=true` makes with no field set, and `=false` removes.
    Switch(&'static [Field]),
    Map(&'static Type),
    Array(&'static Type),
    /// A plugin's settings, which only the plugin can check.
    Free,
    /// A field that Traefik accepts in files and ignores in tags.
    Ignored,
}

pub struct Field {
    pub name: &'static str,
    pub since: Release,
    pub of: Type,
}

/// `name @4: Type` is a field that came with Traefik 3.4.
macro_rules! fields {
    ($($name:ident $(@$since:literal)?: $of:expr),* $(,)?) => {
        &[$(Field { name: stringify!($name), since: Release(0 $(+ $since)?), of: $of }),*]
    };
}

const DOMAINS: Type = Array(&Record(fields! { main: Text, sans: List }));

pub const HTTP_ROUTER: Type = Switch(fields! {
    entryPoints: List, middlewares: List, service: Text, rule: Text, ruleSyntax: Text,
    priority: Int, parentRefs: Ignored,
    tls: Switch(fields! { options: Text, certResolver: Text, domains: DOMAINS }),
    observability @3: Record(fields! {
        accessLogs: Bool, metrics: Bool, tracing: Bool, traceVerbosity @5: Text,
    }),
});

pub const HTTP_SERVICE: Type = Switch(fields! {
    middlewares @7: List,
    weighted: Ignored, highestRandomWeight: Ignored, mirroring: Ignored, failover: Ignored,
    loadBalancer: Switch(fields! {
        server: Record(fields! {
            url: Text, scheme: Text, port: Port, weight: Int, preservePath @2: Bool,
        }),
        sticky: Switch(fields! {
            cookie: Switch(fields! {
                name: Text, secure: Bool, httpOnly: Bool, sameSite: Text, maxAge: Int,
                path @3: Text, domain @4: Text,
            }),
        }),
        healthCheck: Record(fields! {
            scheme: Text, mode: Text, path: Text, method: Text, status: Int, port: Int,
            interval: Duration, unhealthyInterval @5: Duration, timeout: Duration,
            hostname: Text, followRedirects: Bool, headers: Map(&Text),
        }),
        passiveHealthCheck @6: Record(fields! { failureWindow: Duration, maxFailedAttempts: Int }),
        responseForwarding: Record(fields! { flushInterval: Duration }),
        strategy @4: Text, passHostHeader: Bool, serversTransport: Text,
    }),
});

const CREDENTIALS: Type = Record(fields! {
    users: List, usersFile: Text, realm: Text, removeHeader: Bool, headerField: Text,
});

const CLIENT_TLS: Type = Record(fields! {
    ca: Text, cert: Text, key: Text, insecureSkipVerify: Bool,
});

const IP_STRATEGY: &[Field] = fields! { depth: Int, excludedIPs: List, ipv6Subnet @2: Int };

const SOURCE: Type = Record(fields! {
    ipStrategy: Record(IP_STRATEGY), requestHeaderName: Text, requestHost: Bool,
});

const HEADERS: Type = Record(fields! {
    customRequestHeaders: Map(&Text), customResponseHeaders: Map(&Text),
    accessControlAllowCredentials: Bool, accessControlAllowHeaders: List,
    accessControlAllowMethods: List, accessControlAllowOriginList: List,
    accessControlAllowOriginListRegex: List, accessControlExposeHeaders: List,
    accessControlMaxAge: Int, addVaryHeader: Bool, allowedHosts: List, hostsProxyHeaders: List,
    sslProxyHeaders: Map(&Text), stsSeconds: Int, stsIncludeSubdomains: Bool, stsPreload: Bool,
    forceSTSHeader: Bool, frameDeny: Bool, customFrameOptionsValue: Text, contentTypeNosniff: Bool,
    browserXssFilter: Bool, customBrowserXSSValue: Text, contentSecurityPolicy: Text,
    contentSecurityPolicyReportOnly @1: Text, publicKey: Text, referrerPolicy: Text,
    permissionsPolicy: Text, isDevelopment: Bool, featurePolicy: Text, sslRedirect: Bool,
    sslTemporaryRedirect: Bool, sslHost: Text, sslForceHost: Bool,
});

const CERTIFICATE_INFO: Type = Record(fields! {
    notAfter: Bool, notBefore: Bool, sans: Bool, serialNumber: Bool,
    subject: Record(fields! {
        country: Bool, province: Bool, locality: Bool, organization: Bool, commonName: Bool,
        serialNumber: Bool, domainComponent: Bool, organizationalUnit: Bool,
    }),
    issuer: Record(fields! {
        country: Bool, province: Bool, locality: Bool, organization: Bool, commonName: Bool,
        serialNumber: Bool, domainComponent: Bool,
    }),
});

pub const HTTP_MIDDLEWARE: Type = Record(fields! {
    addPrefix: Record(fields! { prefix: Text }),
    basicAuth: CREDENTIALS,
    buffering: Record(fields! {
        maxRequestBodyBytes: Int, memRequestBodyBytes: Int, maxResponseBodyBytes: Int,
        memResponseBodyBytes: Int, retryExpression: Text,
    }),
    chain: Record(fields! { middlewares: List }),
    circuitBreaker: Record(fields! {
        expression: Text, checkPeriod: Duration, fallbackDuration: Duration,
        recoveryDuration: Duration, responseCode: Int,
    }),
    compress: Switch(fields! {
        excludedContentTypes: List, includedContentTypes: List, minResponseBodyBytes: Int,
        encodings @2: List, defaultEncoding @1: Text,
    }),
    contentType: Switch(fields! { autoDetect: Bool }),
    digestAuth: CREDENTIALS,
    encodedCharacters @7: Record(fields! {
        allowEncodedSlash: Bool, allowEncodedBackSlash: Bool, allowEncodedNullCharacter: Bool,
        allowEncodedSemicolon: Bool, allowEncodedPercent: Bool, allowEncodedQuestionMark: Bool,
        allowEncodedHash: Bool,
    }),
    errors: Record(fields! {
        status: List, statusRewrites @4: Map(&Int), service: Text, query: Text,
        errorRequestHeaders @7: List,
    }),
    forwardAuth: Record(fields! {
        address: Text, tls: CLIENT_TLS, trustForwardHeader: Bool, authResponseHeaders: List,
        authResponseHeadersRegex: Text, authRequestHeaders: List, addAuthCookiesToResponse: List,
        headerField @2: Text, forwardBody @3: Bool, maxBodySize @3: Int,
        preserveLocationHeader @3: Bool, preserveRequestMethod @4: Bool,
        maxResponseBodySize @7: Int, authSigninURL @7: Text,
    }),
    grpcWeb: Record(fields! { allowOrigins: List }),
    headers: HEADERS,
    inFlightReq: Record(fields! { amount: Int, sourceCriterion: SOURCE }),
    ipAllowList: Record(fields! {
        sourceRange: List, ipStrategy: Switch(IP_STRATEGY), rejectStatusCode: Int,
    }),
    ipWhiteList: Record(fields! { sourceRange: List, ipStrategy: Switch(IP_STRATEGY) }),
    passTLSClientCert: Record(fields! { pem: Bool, info: CERTIFICATE_INFO }),
    plugin: Map(&Map(&Free)),
    rateLimit: Record(fields! {
        average: Int, period: Duration, burst: Int, sourceCriterion: SOURCE,
        redis @4: Record(fields! {
            endpoints: List, tls: CLIENT_TLS, username: Text, password: Text, db: Int,
            poolSize: Int, minIdleConns: Int, maxActiveConns: Int, readTimeout: Duration,
            writeTimeout: Duration, dialTimeout: Duration,
        }),
    }),
    redirectRegex: Record(fields! { regex: Text, replacement: Text, permanent: Bool }),
    redirectScheme: Record(fields! { scheme: Text, port: Text, permanent: Bool }),
    replacePath: Record(fields! { path: Text }),
    replacePathRegex: Record(fields! { regex: Text, replacement: Text }),
    retry: Record(fields! {
        attempts: Int, initialInterval: Duration, timeout @7: Duration, status @7: List,
        maxRequestBodyBytes @7: Int, disableRetryOnNetworkError @7: Bool,
        retryNonIdempotentMethod @7: Bool,
    }),
    stripPrefix: Record(fields! { prefixes: List, forceSlash: Bool }),
    stripPrefixRegex: Record(fields! { regex: List }),
});

pub const TCP_ROUTER: Type = Switch(fields! {
    entryPoints: List, middlewares: List, service: Text, rule: Text, ruleSyntax: Text,
    priority: Int,
    tls: Switch(fields! { passthrough: Bool, options: Text, certResolver: Text, domains: DOMAINS }),
});

pub const TCP_SERVICE: Type = Switch(fields! {
    weighted: Ignored,
    loadBalancer: Switch(fields! {
        server: Record(fields! { port: Port, tls: Bool, address: Ignored }),
        serversTransport: Text, terminationDelay: Int,
        proxyProtocol: Switch(fields! { version: Int }),
        healthCheck @6: Switch(fields! {
            port: Int, send: Text, expect: Text, interval: Duration, unhealthyInterval: Duration,
            timeout: Duration,
        }),
    }),
});

pub const TCP_MIDDLEWARE: Type = Record(fields! {
    inFlightConn: Record(fields! { amount: Int }),
    ipAllowList: Record(fields! { sourceRange: List }),
    ipWhiteList: Record(fields! { sourceRange: List }),
});

pub const UDP_ROUTER: Type = Switch(fields! { entryPoints: List, service: Text });

pub const UDP_SERVICE: Type = Switch(fields! {
    weighted: Ignored,
    loadBalancer: Switch(fields! { server: Record(fields! { port: Port, address: Ignored }) }),
});

#[cfg(test)]
mod tests {
    use super::*;

    fn examples(key: &str, of: &Type) -> String {
        let tag = |value| format!("{key}={value}\n");
        match of {
            Text => tag("text"),
            Bool => tag("true"),
            Int | Port => tag("2"),
            Duration => tag("1m30s"),
            List | Free => tag("a, b"),
            Record(fields) | Switch(fields) => {
                fields.iter().map(|it| examples(&format!("{key}.{}", it.name), &it.of)).collect()
            }
            Map(of) => examples(&format!("{key}.Key"), of),
            Array(of) => examples(&format!("{key}[0]"), of),
            Ignored => String::new(),
        }
    }

    /// The end-to-end tests give each tag of the snapshot to a real Traefik.
    #[test]
    fn every_field_has_an_example() {
        let sections = [
            ("http.routers", HTTP_ROUTER),
            ("http.middlewares", HTTP_MIDDLEWARE),
            ("http.services", HTTP_SERVICE),
            ("tcp.routers", TCP_ROUTER),
            ("tcp.middlewares", TCP_MIDDLEWARE),
            ("tcp.services", TCP_SERVICE),
            ("udp.routers", UDP_ROUTER),
            ("udp.services", UDP_SERVICE),
        ];
        let tags = sections.map(|(section, of)| examples(&format!("traefik.{section}.NAME"), &of));
        insta::with_settings!({snapshot_path => ".", prepend_module_to_snapshot => false}, {
            insta::assert_snapshot!("fields", tags.concat());
        });
    }
}
