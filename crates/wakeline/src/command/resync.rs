use std::path::PathBuf;

use wakeline_core::{Error, ErrorKind, Result};
use wakeline_engine::Order;

use crate::control::Reach;
use crate::progress::while_busy;
use crate::{Context, scope::Scope};

#[derive(clap::Args)]
pub struct Arguments {
    /// Names on the source or on the target, or patterns with *. Without a model, the URLs of SOURCE and TARGET come first
    #[arg(value_name = "TABLE")]
    words: Vec<String>,
    /// Another way to name tables
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    tables: Vec<String>,
    /// Every table. If the source has lost changes, this also starts its capture over
    #[arg(long)]
    all: bool,
    /// Only these subscribers
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    only: Vec<String>,
    /// Without a model: as for replicate
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    /// Without a model: as for replicate
    #[arg(long)]
    name: Option<String>,
    /// Without a model: as for replicate
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    accept_lost_cascades: Vec<String>,
    /// Without a model: as for replicate
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    accept_side_effects: Vec<String>,
    #[command(flatten)]
    reach: Reach,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub fn is_url(word: &str) -> bool {
    word.contains("://") || ["sqlite:", "odbc:"].iter().any(|it| word.starts_with(it))
}

pub fn run(context: &Context, arguments: Arguments) -> Result<bool> {
    let Arguments {
        words,
        tables,
        all,
        only,
        state,
        name,
        accept_lost_cascades,
        accept_side_effects,
        reach,
        json,
    } = arguments;
    let (urls, tables): (Vec<String>, Vec<String>) =
        words.into_iter().chain(tables).partition(|word| is_url(word));
    let usage = |cause: &str, fix: &str| Err(Error::new(ErrorKind::Usage, cause).with_fix(fix));
    let [source, target] = match &urls[..] {
        [] if state.is_none()
            && name.is_none()
            && accept_lost_cascades.is_empty()
            && accept_side_effects.is_empty() =>
        {
            [None, None]
        }
        [source, target] => [source, target].map(|url| Some(url.clone())),
        _ => {
            return usage(
                "without a model, resync needs SOURCE and TARGET",
                "give the two URLs of `replicate`",
            );
        }
    };
    if all != tables.is_empty() {
        return usage("resync needs either tables or --all", "name the tables, or give --all and no table");
    }
    let scope =
        Scope { source, target, state, name, accept_lost_cascades, accept_side_effects, ..Scope::default() };
    let order = Order::Resync(scope.choice(tables, only)?);
    let tables: Vec<_> =
        while_busy("resyncing", || reach.give(context, &order, || scope.open_to_run(context)))?;
    Ok(super::verify::report(&tables, json))
}
