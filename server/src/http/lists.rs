//! Answers with lists. One that is not small is kept, and its next version costs what has changed.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;
use watchpost::acl::{Authorizer, Permissions, Readable};
use watchpost::filter::{Filter, Filterable};
use watchpost::unstable::{Callee, Fate, KeptHealth, KeptList, KeptServices, Listed, ServicesMark};
use watchpost::{CatalogView, Indexed, ServiceHealth, ServiceNode};

use super::answer::Answer;
use super::blocked::Halt;
use super::evaluation::{Body, Keeps, Run};
use super::json::Json;
use super::pages::{Pages, Shared};
use super::params::{Params, Reader};

/// A kept result, and its body.
#[derive(Default)]
struct Kept<S> {
    result: S,
    body: Option<Json>,
}

impl Params {
    /// Answers with the rows that the caller may read and the filter keeps.
    pub async fn rows<T, Q>(self, query: Q) -> Answer
    where
        T: Shared + Filterable + Readable,
        Q: Fn(CatalogView<'_, '_>) -> Indexed<Vec<T>> + Send + Sync + 'static,
    {
        let filter = Filter::<T>::parse(&self.reading.filter)?;
        let query = move |view: CatalogView<'_, '_>, run: &Run<'_>| {
            let Indexed { index, value: rows, .. } = query(view);
            run.check_size()?;
            let rows = shown(rows, run.caller, &filter);
            let paged = run.with_memo(|pages| run.encode_rows(&rows, pages));
            Ok(Indexed::new(index, Ok(paged.unwrap_or_else(|| run.encode_list(rows))?)))
        };
        self.evaluate(Box::new(query), Keeps::Memo).await
    }

    /// As [`rows`](Self::rows), for a query that goes through a whole table and keeps the rows that
    /// `belong`. It runs again only on those that have changed.
    pub async fn table_rows<R, Q, B>(self, query: Q, belongs: B) -> Answer
    where
        R: Listed + Serialize + Send + Sync + 'static,
        Arc<R>: Filterable + Readable,
        Q: Fn(CatalogView<'_, '_>) -> Indexed<Vec<Arc<R>>> + Send + Sync + 'static,
        B: Fn(&R) -> bool + Send + Sync + 'static,
    {
        let filter = Filter::<Arc<R>>::parse(&self.reading.filter)?;
        let query = move |view: CatalogView<'_, '_>, run: &Run<'_>| {
            let judge = |row: &Arc<R>| {
                if belongs(row) { fate(row, run.caller, &filter) } else { Fate::Skipped }
            };
            let refresh = |kept: &mut Kept<(KeptList<R>, Pages<Arc<R>>)>| {
                let changed = kept.result.0.refresh(view, |view| query(view).value, judge);
                run.caller.note_hidden(kept.result.0.hides_rows());
                kept.body(run, changed, |(list, pages)| run.encode_rows(list.rows(), pages))
            };
            run.with_memo(refresh).unwrap_or_else(|| {
                afresh(run, query(view), |rows| run.encode_list(shown(rows, run.caller, &filter)))
            })
        };
        self.evaluate(Box::new(query), Keeps::Memo).await
    }

    /// As [`rows`](Self::rows), for the health of a service's instances. Only those that have changed
    /// are copied and judged again.
    pub async fn health_rows(self, name: String, callee: fn(&str) -> Callee<'_>) -> Answer {
        let filter = Filter::<ServiceHealth>::parse(&self.reading.filter)?;
        let query = move |view: CatalogView<'_, '_>, run: &Run<'_>| {
            let judge = |row: &ServiceHealth| fate(row, run.caller, &filter);
            let refresh = |kept: &mut Kept<(KeptHealth, Pages<ServiceHealth>)>| {
                let changed = kept.result.0.refresh(view, callee(&name), judge);
                run.caller.note_hidden(kept.result.0.hides_rows());
                kept.body(run, changed, |(list, pages)| run.encode_rows(list.rows(), pages))
            };
            run.with_memo(refresh).unwrap_or_else(|| {
                afresh(run, view.health_of(callee(&name)), |rows| {
                    run.encode_list(shown(rows, run.caller, &filter))
                })
            })
        };
        self.evaluate(Box::new(query), Keeps::Memo).await
    }

    /// Answers with the names and tags of the services that the caller may read.
    pub async fn services(self) -> Answer {
        let query = |view: CatalogView<'_, '_>, run: &Run<'_>| {
            let refresh = |kept: &mut Kept<(ServicesMark, bool)>| {
                let changed = kept.result.0.refresh(view);
                let body = kept.body(run, changed, |(_, hides_rows)| {
                    let all = view.untracked().services().value;
                    run.check_size()?;
                    let (count, shown) = (all.len(), run.caller.readable(all));
                    *hides_rows = shown.len() < count;
                    run.encode(BTreeMap::from_iter(shown))
                });
                run.caller.note_hidden(kept.result.1);
                body
            };
            run.with_memo(refresh).unwrap_or_else(|| {
                afresh(run, view.services(), |all| {
                    run.encode(BTreeMap::from_iter(run.caller.readable(all)))
                })
            })
        };
        self.evaluate(Box::new(query), Keeps::Memo).await
    }

    /// Answers with the names and tags of the instances that the caller may read and the filter keeps.
    pub async fn services_of_instances(self) -> Answer {
        let filter = Filter::<ServiceNode>::parse(&self.reading.filter)?;
        let query = move |view: CatalogView<'_, '_>, run: &Run<'_>| {
            let judge = |row: &ServiceNode| fate(row, run.caller, &filter);
            let refresh = |kept: &mut Kept<KeptServices>| {
                let changed = kept.result.refresh(view, judge);
                run.caller.note_hidden(kept.result.hides_rows());
                kept.body(run, changed, |result| run.encode(Arc::clone(result.services())))
            };
            run.with_memo(refresh).unwrap_or_else(|| {
                let services = view.services_where(|row| {
                    let fate = judge(row);
                    run.caller.note_hidden(fate == Fate::Hidden);
                    fate == Fate::Shown
                });
                afresh(run, services, |services| run.encode(services))
            })
        };
        self.evaluate(Box::new(query), Keeps::Memo).await
    }
}

impl<S> Kept<S> {
    fn body(
        &mut self,
        run: &Run<'_>,
        changed: Indexed<bool>,
        encode: impl FnOnce(&mut S) -> Result<Json, Halt>,
    ) -> Result<Body, Halt> {
        run.check_size()?;
        let body = match self.body.take().filter(|_| !changed.value) {
            Some(body) => run.comparable(body)?,
            None => encode(&mut self.result)?,
        };
        Ok(changed.map(|_| Ok(self.body.insert(body).clone())))
    }
}

pub fn shown<T: Filterable + Readable>(
    rows: Vec<T>,
    caller: &Reader,
    filter: &Filter<T>,
) -> Vec<T> {
    let mut rows = caller.readable(rows);
    rows.retain(|row| filter.matches(row));
    rows
}

/// Access first, or the header for hidden rows would tell which of them the filter keeps.
fn fate<T: Clone + Filterable + Readable>(
    row: &T,
    caller: &Permissions,
    filter: &Filter<T>,
) -> Fate {
    if caller.readable([row.clone()]).is_empty() {
        Fate::Hidden
    } else if filter.matches(row) {
        Fate::Shown
    } else {
        Fate::Skipped
    }
}

fn afresh<T>(
    run: &Run<'_>,
    found: Indexed<T>,
    encode: impl FnOnce(T) -> Result<Json, Halt>,
) -> Result<Body, Halt> {
    run.check_size()?;
    Ok(Indexed::new(found.index, Ok(encode(found.value)?)))
}
