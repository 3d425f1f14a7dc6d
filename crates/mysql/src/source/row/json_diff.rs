//! Partial updates of JSON, which the binlog holds as edits of the before image.

use std::borrow::Cow;

use wakeline_core::Result;

use super::json::{Binary, bad_json, longest, print_key, print_members};
use crate::connection::Fields;

/// The server's own limit on nesting is 100.
const LONGEST_PATH: usize = 128;

/// A value that is opened only as far as edits reach into it.
enum Node<'a> {
    Closed(Binary<'a>),
    /// An object's members are in the server's order: shorter keys first.
    Open {
        is_object: bool,
        members: Vec<(Cow<'a, [u8]>, Node<'a>)>,
    },
}

enum Leg {
    Key(Vec<u8>),
    Index(usize),
    FromLast(usize),
}

enum Edit<'a> {
    Replace(Binary<'a>),
    Insert(Binary<'a>),
    Remove,
}

/// Appends the text of the document `before` with `edits` made.
pub fn print_edited(before: &[u8], edits: &[u8], out: &mut Vec<u8>) -> Result<()> {
    let longest = longest(before.len() + edits.len(), out);
    let (mut root, mut edits) = (Node::Closed(Binary::document(before)), Fields(edits));
    while !edits.0.is_empty() {
        let (operation, path) = (edits.integer(1)?, edits.bytes()?);
        let edit = match operation {
            0 => Edit::Replace(Binary::document(edits.bytes()?)),
            1 => Edit::Insert(Binary::document(edits.bytes()?)),
            2 => Edit::Remove,
            _ => return Err(bad_json()),
        };
        root.edit(&str::from_utf8(path).ok().and_then(parse_path).ok_or_else(bad_json)?, edit)?;
    }
    root.print(longest, out)
}

/// Reads a path such as `$.a."b c"[2][last-1]`.
fn parse_path(path: &str) -> Option<Vec<Leg>> {
    let (mut rest, mut legs) = (path.strip_prefix('$')?, Vec::new());
    while !rest.is_empty() && legs.len() < LONGEST_PATH {
        let (leg, length) = if rest.starts_with(".\"") {
            let mut strings = serde_json::Deserializer::from_str(&rest[1..]).into_iter::<String>();
            (Leg::Key(strings.next()?.ok()?.into()), 1 + strings.byte_offset())
        } else if let Some(name) = rest.strip_prefix('.') {
            let name = name.split(['.', '[']).next()?;
            (Leg::Key(name.into()), 1 + name.len())
        } else {
            let (index, _) = rest.strip_prefix('[')?.split_once(']')?;
            let leg = match index.strip_prefix("last") {
                Some("") => Leg::FromLast(0),
                Some(back) => Leg::FromLast(back.strip_prefix('-')?.parse().ok()?),
                None => Leg::Index(index.parse().ok()?),
            };
            (leg, 2 + index.len())
        };
        legs.push(leg);
        rest = &rest[length..];
    }
    rest.is_empty().then_some(legs)
}

impl<'a> Node<'a> {
    fn open(&mut self) -> Result<()> {
        if let Self::Closed(binary) = self
            && let Some(container) = binary.container()?
        {
            let member =
                |at| Ok((container.key(at)?.unwrap_or_default().into(), Self::Closed(container.value(at)?)));
            let members = (0..container.count).map(member).collect::<Result<_>>()?;
            *self = Self::Open { is_object: container.is_object, members };
        }
        Ok(())
    }

    fn edit(&mut self, path: &[Leg], edit: Edit<'a>) -> Result<()> {
        let Some((leg, rest)) = path.split_first() else {
            let Edit::Replace(value) = edit else { return Err(bad_json()) };
            *self = Self::Closed(value);
            return Ok(());
        };
        self.open()?;
        let (members, key, found) = match (&mut *self, leg) {
            (Self::Open { is_object: true, members }, Leg::Key(key)) => {
                let found = members.binary_search_by(|(own, _)| (own.len(), &**own).cmp(&(key.len(), key)));
                (members, key.clone(), found)
            }
            (Self::Open { is_object: false, members }, &Leg::Index(at)) => {
                let found = if at < members.len() { Ok(at) } else { Err(members.len()) };
                (members, Vec::new(), found)
            }
            (Self::Open { is_object: false, members }, &Leg::FromLast(back)) => {
                let found = members.len().checked_sub(back.saturating_add(1)).ok_or(0);
                (members, Vec::new(), found)
            }
            // Whatever is no array counts as its own only element.
            (_, Leg::Index(0) | Leg::FromLast(0)) => return self.edit(rest, edit),
            _ => return Err(bad_json()),
        };
        match (found, rest, edit) {
            (Ok(at), [], Edit::Remove) => drop(members.remove(at)),
            (Ok(at) | Err(at), [], Edit::Insert(value)) => {
                members.insert(at, (key.into(), Self::Closed(value)))
            }
            (Ok(at), _, edit) => members[at].1.edit(rest, edit)?,
            (Err(_), ..) => return Err(bad_json()),
        }
        Ok(())
    }

    fn print(&self, longest: usize, out: &mut Vec<u8>) -> Result<()> {
        match self {
            Self::Closed(binary) => binary.print(0, longest, out),
            Self::Open { is_object, members } => print_members(*is_object, members.len(), out, |at, out| {
                let (key, value) = &members[at];
                if *is_object {
                    print_key(key, out);
                }
                value.print(longest, out)
            }),
        }
    }
}
