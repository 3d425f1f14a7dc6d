//! Lists, a page at a time.

use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
#[serde(default)]
pub struct Paging {
    pub offset: usize,
    pub limit: usize,
    pub q: String,
}

#[derive(Serialize, Deserialize)]
pub struct Page<T> {
    /// `None` where counting would be dear.
    pub total: Option<usize>,
    pub more: bool,
    pub items: Vec<T>,
}

impl Default for Paging {
    fn default() -> Self {
        Self::first(100)
    }
}

impl Paging {
    pub fn first(limit: usize) -> Self {
        Self { offset: 0, limit, q: String::new() }
    }

    pub fn all() -> Self {
        Self::first(usize::MAX)
    }

    pub fn end(&self) -> usize {
        self.offset.saturating_add(self.limit)
    }

    /// Says whether any of an item's names holds the text that is searched for.
    pub fn search(&self) -> impl Fn(&[&str]) -> bool + use<> {
        let wanted = self.q.trim().to_lowercase();
        move |names| wanted.is_empty() || names.iter().any(|name| name.to_lowercase().contains(&wanted))
    }

    pub fn cut<T>(&self, all: impl IntoIterator<Item = T>) -> Page<T> {
        let (mut total, mut items) = (0, Vec::new());
        for item in all {
            items.extend((self.offset..self.end()).contains(&total).then_some(item));
            total += 1;
        }
        Page { total: Some(total), more: total > self.end(), items }
    }
}

impl<T> Page<T> {
    pub fn map<U>(self, change: impl FnMut(T) -> U) -> Page<U> {
        Page { total: self.total, more: self.more, items: self.items.into_iter().map(change).collect() }
    }
}

/// A filter that is not given lets all pass.
pub fn passes<T: PartialEq>(filter: &Option<T>, value: &T) -> bool {
    filter.as_ref().is_none_or(|wanted| wanted == value)
}
