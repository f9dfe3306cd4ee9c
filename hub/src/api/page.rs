//! Paging through lists.

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use nomadpaas_shared::api::Page;
use nomadpaas_shared::names::AppId;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use utoipa::IntoParams;

use super::extract;
use crate::model::{Error, Result};

/// The most work that one page may cost, counted in statuses of one object on one cluster. This is
/// 20 apps that run on 10,000 clusters each.
const MAX_WORK: usize = 200_000;

/// How many items a page may hold.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "u32")]
pub struct Limit(pub u32);

impl Default for Limit {
    fn default() -> Self {
        Self(200)
    }
}

impl TryFrom<u32> for Limit {
    type Error = String;

    fn try_from(limit: u32) -> Result<Self, String> {
        /// A page of this many is about a megabyte.
        const MAX: u32 = 1000;
        let is_valid = (1..=MAX).contains(&limit);
        is_valid.then_some(Self(limit)).ok_or_else(|| format!("it must be from 1 to {MAX}"))
    }
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// The most items to return in one page. Defaults to 200.
    #[param(value_type = Option<u32>, minimum = 1, maximum = 1000)]
    pub limit: Limit,
    /// Where to continue: the `next` field of the previous page.
    pub cursor: Option<String>,
}

/// A record as the list shows it, or `None` if it was filtered out, and its cost in [`MAX_WORK`].
pub struct Filtered<T> {
    pub item: Option<T>,
    pub work: usize,
}

/// The cursor of a record that several names identify. A comma sorts before all that a name may
/// hold, so the cursors are in the records' order.
pub fn cursor(names: &[&str]) -> String {
    names.join(",")
}

pub fn app_cursor(AppId { tenant, env, name }: &AppId) -> String {
    cursor(&[tenant.as_str(), env.as_str(), name.as_str()])
}

impl Paging {
    /// The requested page of `records`, which come in the order of their names.
    pub fn of<R, T>(
        &self,
        records: impl IntoIterator<Item = (impl AsRef<str>, R)>,
        show: impl Fn(R) -> T,
    ) -> Page<T> {
        self.filtered(records, |record| Filtered { item: Some(show(record)), work: 0 })
    }

    /// Like [`Self::of`], for records that are costly to show or to filter. The page ends early at
    /// [`MAX_WORK`], so a short page need not be the last.
    pub fn filtered<R, T>(
        &self,
        records: impl IntoIterator<Item = (impl AsRef<str>, R)>,
        show: impl Fn(R) -> Filtered<T>,
    ) -> Page<T> {
        let cursor = self.cursor.as_deref().unwrap_or_default();
        let rest = records.into_iter().skip_while(|(name, _)| name.as_ref() <= cursor);
        let mut rest = rest.peekable();
        let (mut items, mut spent) = (Vec::new(), 0);
        while let Some((name, record)) = rest.next() {
            let Filtered { item, work } = show(record);
            items.extend(item);
            spent += work;
            if items.len() == self.limit.0 as usize || spent >= MAX_WORK {
                return Page { items, next: rest.peek().map(|_| name.as_ref().to_owned()) };
            }
        }
        Page { items, next: None }
    }
}

/// The query of a list: which page, and the filter `F`.
pub struct Listing<F>(pub Paging, pub F);

impl<F: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for Listing<F> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        // Serde cannot both flatten a struct and refuse unknown fields, so each half is read alone.
        let pairs = parts.uri.query().unwrap_or_default().split('&');
        let (paging, filter): (Vec<_>, Vec<_>) =
            pairs.partition(|pair| matches!(pair.split('=').next(), Some("limit" | "cursor")));
        Ok(Self(extract::query(&paging.join("&"))?, extract::query(&filter.join("&"))?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cursors_are_in_the_apps_order_where_one_name_starts_another() {
        let ids = ["a/prod/z", "a/prod-2/a", "a-b/dev/a", "a-b/dev/a-1"];
        let ids = ids.map(|id| id.parse::<AppId>().unwrap());
        assert!(ids.is_sorted());
        assert!(ids.iter().map(app_cursor).is_sorted());
    }

    #[test]
    fn a_page_ends_early_once_it_has_cost_too_much_and_the_next_goes_on_from_there() {
        let page = |cursor| {
            let records = ["a", "b", "c"].map(|name| (name, name));
            let show = |name| Filtered { item: (name == "c").then_some(name), work: MAX_WORK / 2 };
            let Page { items, next } = Paging { limit: Limit(10), cursor }.filtered(records, show);
            (items, next)
        };
        assert_eq!(page(None), (vec![], Some("b".into())));
        assert_eq!(page(Some("b".into())), (vec!["c"], None));
    }
}
