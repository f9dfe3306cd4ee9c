//! An empty list in place of Mozilla's certificate authorities.
//!
//! sqlx trusts that list on top of any `sslrootcert`, and has no setting to stop it. With the list
//! empty, the hub's PostgreSQL client trusts only the roots that it is given, as libpq does.

pub const TLS_SERVER_ROOTS: &[rustls_pki_types::TrustAnchor<'static>] = &[];
