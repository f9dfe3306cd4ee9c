//! Paging through lists.

use nomadpaas_shared::api::Page;
use serde::Deserialize;
use utoipa::IntoParams;

/// How many items a page may hold.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "u32")]
pub struct Limit(pub u32);

impl Limit {
    /// A page of this many is about a megabyte.
    const MAX: u32 = 1000;
}

impl Default for Limit {
    fn default() -> Self {
        Self(200)
    }
}

impl TryFrom<u32> for Limit {
    type Error = String;

    fn try_from(limit: u32) -> Result<Self, String> {
        let is_valid = (1..=Self::MAX).contains(&limit);
        is_valid.then_some(Self(limit)).ok_or_else(|| format!("it must be from 1 to {}", Self::MAX))
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// 200 unless given.
    #[serde(default)]
    #[param(value_type = Option<u32>, minimum = 1, maximum = 1000)]
    pub limit: Limit,
    /// The `next` of the page before.
    pub cursor: Option<String>,
}

impl Paging {
    /// The requested page of `records`, which come in the order of their names.
    pub fn of<'a, R, T>(
        &self,
        records: impl IntoIterator<Item = (&'a str, R)>,
        show: impl Fn(R) -> T,
    ) -> Page<T> {
        let cursor = self.cursor.as_deref().unwrap_or_default();
        let mut rest = records.into_iter().skip_while(|(name, _)| *name <= cursor);
        let page: Vec<_> = rest.by_ref().take(self.limit.0 as usize).collect();
        let next = rest.next().and(page.last()).map(|(name, _)| (*name).to_owned());
        Page { items: page.into_iter().map(|(_, record)| show(record)).collect(), next }
    }
}
