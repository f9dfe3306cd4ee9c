//! The desired state of the whole fleet, as a value.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::sync::Arc;

use imbl::OrdMap;
use imbl::ordmap::DiffItem;
use nomadpaas_shared::format::Stored;
use nomadpaas_shared::model::intent::ObjectKey;
use nomadpaas_shared::model::{Hash, Version};
use nomadpaas_shared::names::{
    AppId, CertificateId, ClassName, ClusterName, EnvId, SecretId, TenantName,
};
use nomadpaas_shared::tls::Pin;
use uuid::Uuid;

use super::records::{
    App, Certificate, Cluster, RemovalRecord, Secret, TenantRecord, TokenRecord, Tombstone,
};
use super::trust::{Member, Singleton, Trust};
use super::{
    ApiKey, ClassRecord, ClusterHistory, ClusterInventory, GitSource, NameHistory, Object,
    Outcomes, Owned, Refusal, Result, Retained, RollCall, SourceId, StoreError, TombstoneCutoff,
    Write,
};

/// A persistent map. Snapshots share all but what differs, so a write copies little and a
/// comparison skips the rest.
pub type Table<R> = OrdMap<<R as Record>::Key, Arc<R>>;

/// A value with a table in the [`World`].
pub trait Record: Stored + Clone + PartialEq {
    type Key: Ord + Clone + Display;
    const PREFIX: &str;

    fn key(&self) -> &Self::Key;
    fn table(world: &mut World) -> &mut Table<Self>;
}

macro_rules! world {
    ($($table:ident at $prefix:literal: $record:ident by $($field:ident).+ as $key:ty, format $format:literal;)+) => {
        /// A snapshot that is cheap to clone.
        #[derive(Debug, Clone, Default)]
        pub struct World {
            $(pub $table: Table<$record>,)+
        }

        impl World {
            /// What the keys of each table start with in the store.
            pub const PREFIXES: &[&str] = &[$($record::PREFIX),+];

            /// Applies writes that are already in the store.
            pub fn apply(&mut self, writes: &[Write]) -> Result<(), StoreError> {
                $(apply_to(&mut self.$table, writes)?;)+
                Ok(())
            }

            /// Whether the two are clones with no write in between.
            pub fn is_same_snapshot(&self, other: &Self) -> bool {
                $(self.$table.ptr_eq(&other.$table))&&+
            }
        }

        $(
            impl Stored for $record {
                const FORMAT: u32 = $format;
            }

            impl Record for $record {
                type Key = $key;
                const PREFIX: &str = $prefix;

                fn key(&self) -> &$key {
                    &self.$($field).+
                }

                fn table(world: &mut World) -> &mut Table<Self> {
                    &mut world.$table
                }
            }
        )+
    };
}

world! {
    api_keys at "api_keys/": ApiKey by hash as Hash, format 1;
    clusters at "clusters/": Cluster by name as ClusterName, format 1;
    histories at "histories/": ClusterHistory by cluster as Uuid, format 1;
    cutoffs at "horizons/": TombstoneCutoff by cluster as Uuid, format 1;
    join_tokens at "invitations/": TokenRecord by secret as Hash, format 1;
    tenants at "tenants/": TenantRecord by tenant.name as TenantName, format 1;
    name_histories at "ancestries/": NameHistory by name as TenantName, format 1;
    inventories at "inventories/": ClusterInventory by cluster as Uuid, format 1;
    certificates at "certificates/": Certificate by encrypted.id as CertificateId, format 1;
    secrets at "secrets/": Secret by encrypted.id as SecretId, format 1;
    apps at "apps/": App by id as AppId, format 1;
    outcomes at "outcomes/": Outcomes by id as AppId, format 1;
    tombstones at "tombstones/": Tombstone by key as ObjectKey, format 1;
    classes at "classes/": ClassRecord by name as ClassName, format 1;
    retained at "retained/": Retained by id as AppId, format 1;
    members at "members/": Member by id as Pin, format 1;
    trust at "trust/": Trust by id as Singleton, format 1;
    roll_calls at "roll_calls/": RollCall by id as Singleton, format 1;
    sources at "sources/": GitSource by id as SourceId, format 1;
    owned at "owned/": Owned by object as Object, format 1;
}

fn apply_to<R: Record>(table: &mut Table<R>, writes: &[Write]) -> Result<(), StoreError> {
    let mut deleted = BTreeSet::new();
    for write in writes {
        match (write, write.key().strip_prefix(R::PREFIX)) {
            (_, None) => {}
            (Write::Delete(_), Some(key)) => deleted.extend([key]),
            (Write::Put(entry), Some(_)) => {
                let record: R = entry.decode()?;
                table.insert(record.key().clone(), Arc::new(record));
            }
        }
    }
    if !deleted.is_empty() {
        let gone = table.keys().filter(|key| deleted.contains(key.to_string().as_str()));
        for key in gone.cloned().collect::<Vec<_>>() {
            table.remove(&key);
        }
    }
    Ok(())
}

impl World {
    /// The world as it would be with `record`.
    pub fn with<R: Record>(&self, record: R) -> Self {
        let mut world = self.clone();
        R::table(&mut world).insert(record.key().clone(), Arc::new(record));
        world
    }

    pub fn cluster(&self, name: &str) -> Result<Arc<Cluster>> {
        let cluster = name.parse::<ClusterName>().ok().and_then(|name| self.clusters.get(&name));
        cluster.cloned().ok_or_else(|| missing("cluster", name))
    }

    /// Finds a tenant by name or id. No name is long enough to parse as an id.
    pub fn tenant(&self, name_or_id: &str) -> Result<Arc<TenantRecord>> {
        let tenant = match name_or_id.parse::<Uuid>() {
            Ok(id) => self.tenants.values().find(|record| record.tenant.id == id),
            Err(_) => {
                name_or_id.parse::<TenantName>().ok().and_then(|name| self.tenants.get(&name))
            }
        };
        tenant.cloned().ok_or_else(|| missing("tenant", name_or_id))
    }

    pub fn app(&self, id: &AppId) -> Result<Arc<App>> {
        self.apps.get(id).cloned().ok_or_else(|| missing("app", &id.to_string()))
    }

    /// The app or claim, unless it is being deleted.
    pub fn live_app(&self, id: &AppId) -> Option<&Arc<App>> {
        self.apps.get(id).filter(|app| !app.deleting)
    }

    pub fn live_apps_of<'a>(
        &'a self,
        tenant: &'a TenantName,
    ) -> impl Iterator<Item = &'a Arc<App>> {
        self.apps_of(tenant).filter(|app| !app.deleting)
    }

    pub fn live_tenant(&self, name: &TenantName) -> Option<&Arc<TenantRecord>> {
        self.tenants.get(name).filter(|record| !record.deleting)
    }

    pub fn certificate(&self, tenant: &str, name: &str) -> Result<Arc<Certificate>> {
        let id = format!("{}/{name}", self.tenant(tenant)?.tenant.name);
        let certificate =
            id.parse::<CertificateId>().ok().and_then(|id| self.certificates.get(&id));
        certificate.cloned().ok_or_else(|| missing("certificate", &id))
    }

    pub fn certificates_of<'a>(
        &'a self,
        tenant: &'a TenantName,
    ) -> impl Iterator<Item = &'a Arc<Certificate>> {
        let first: CertificateId = format!("{tenant}/0").parse().expect("0 is a valid name");
        let rest = self.certificates.range(first..).map(|(_, certificate)| certificate);
        rest.take_while(move |it| it.encrypted.id.tenant == *tenant)
    }

    pub fn secret(&self, id: &SecretId) -> Result<Arc<Secret>> {
        let missing = || format!("there is no secret {} in {}", id.path, id.env);
        self.secrets.get(id).cloned().ok_or_else(|| Refusal::NotFound.because(missing()))
    }

    pub fn secrets_of<'a>(
        &'a self,
        tenant: &'a TenantName,
    ) -> impl Iterator<Item = &'a Arc<Secret>> {
        // No path sorts before a lone hyphen.
        let first: SecretId = format!("{tenant}/0/-").parse().expect("- is a valid path");
        let rest = self.secrets.range(first..).map(|(_, secret)| secret);
        rest.take_while(move |it| it.encrypted.id.env.tenant == *tenant)
    }

    pub fn secrets_in<'a>(&'a self, env: &'a EnvId) -> impl Iterator<Item = &'a Arc<Secret>> {
        self.secrets_of(&env.tenant).filter(move |it| it.encrypted.id.env == *env)
    }

    /// The app that has this secret inline, which means that its file holds the values.
    pub fn app_with_inline<'a>(&'a self, id: &'a SecretId) -> Option<&'a Arc<App>> {
        self.apps_in(&id.env).find(|app| app.inline_secrets().contains(&id.path))
    }

    /// The version of the object's record, if it has one.
    pub fn version_of(&self, key: &ObjectKey) -> Option<Version> {
        match key {
            ObjectKey::Tenant(name) => self.tenants.get(name).map(|it| it.version),
            ObjectKey::Certificate(id) => self.certificates.get(id).map(|it| it.version),
            ObjectKey::Secret(id) => self.secrets.get(id).map(|it| it.version),
            ObjectKey::App(id) => self.apps.get(id).map(|it| it.version),
        }
    }

    /// The newest removal of `key` from `cluster`.
    pub fn removed(&self, key: &ObjectKey, cluster: &ClusterName) -> Option<RemovalRecord> {
        self.tombstones.get(key)?.clusters.get(cluster).copied()
    }

    pub fn apps_in<'a>(&'a self, env: &'a EnvId) -> impl Iterator<Item = &'a Arc<App>> {
        self.apps_of(&env.tenant).filter(move |app| app.id.env == env.env)
    }

    /// The tenant's apps in every environment.
    pub fn apps_of<'a>(&'a self, tenant: &'a TenantName) -> impl Iterator<Item = &'a Arc<App>> {
        // No name sorts before a lone zero.
        let first: AppId = format!("{tenant}/0/0").parse().expect("0 is a valid name");
        self.apps.range(first..).map(|(_, app)| app).take_while(move |app| app.id.tenant == *tenant)
    }
}

fn missing(kind: &str, name: &str) -> crate::model::Error {
    let list = if kind == "app" { "apps".to_owned() } else { format!("{kind} list") };
    Refusal::NotFound.because(format!("there is no {kind} {name:?}; `nomadpaas {list}` lists them"))
}

/// Each key whose value differs, with the old value and the new. What the two share is skipped
/// unread, so the cost follows the size of the change.
pub fn differences<'a, K: Ord, V: PartialEq>(
    old: &'a OrdMap<K, V>,
    new: &'a OrdMap<K, V>,
) -> impl Iterator<Item = (&'a K, Option<&'a V>, Option<&'a V>)> {
    old.diff(new).map(|item| match item {
        DiffItem::Add(key, new) => (key, None, Some(new)),
        DiffItem::Update { old: (key, old), new: (_, new) } => (key, Some(old), Some(new)),
        DiffItem::Remove(key, old) => (key, Some(old), None),
    })
}
