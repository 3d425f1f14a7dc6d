//! The model of a trial.

use crate::application::TABLES;
use crate::flow::{Delivery, Source};
use crate::rig::Rig;

/// The subscriber that reads the change log.
pub const SUBSCRIBER: &str = "out";

impl Rig {
    /// `limits` are keys of each source.
    pub fn write_model(&self, limits: &str) {
        let each_table = |text: &dyn Fn(&str, &str) -> String| -> String {
            TABLES.iter().map(|(table, columns)| text(table, columns[0])).collect()
        };
        let source = match self.flow.source {
            Source::Database(_) => format!("url = '{}'", self.source.url()),
            Source::Ibm => format!("url = '{}'\ncapture = 'cd'", self.source.url()),
            Source::Unloads => "kind = 'vsam'\nsettle = '30ms'".into(),
        };
        let mut model = format!("[server.shop]\n{source}\n{limits}\n");
        if self.flow.source == Source::Unloads {
            model += &each_table(&|table, key| {
                format!(
                    "[[registration]]\nserver = 'shop'\ntable = '{table}'\nfile = '{table}.g*'\ncopybook = '{table}.cpy'
                     key = ['{key}']\nrecfm = 'text'\ncodepage = 'ascii'\nmax_delete = '100%'\n"
                )
            });
        }
        if let Some(target) = &self.target {
            let limits = if self.flow.delivery == Delivery::TwoWay { limits } else { "" };
            model += &format!("[server.reports]\nurl = '{}'\n{limits}\n", target.url());
        }
        let tables = "tables = ['accounts', 'entries']";
        let map = |table: &str, keys: &str| {
            format!("[[subscription.{SUBSCRIBER}.map]]\nfrom = '{table}'\n{keys}\n")
        };
        let to = |target: &str| {
            format!("[subscription.{SUBSCRIBER}]\nsource = 'shop'\ntarget = '{target}'\n{tables}\n")
        };
        model += &match self.flow.delivery {
            Delivery::Copy => to("reports"),
            Delivery::Ccd => to("reports") + &each_table(&|table, _| map(table, "kind = 'ccd'")),
            Delivery::TwoWay => {
                to("reports")
                    + "two_way = true\nkeys = 'supplied'\n"
                    + &map("accounts", "counters = ['touched', 'balance']")
            }
            Delivery::Condense => format!(
                "[condense.{SUBSCRIBER}]\nsource = 'shop'\nto = 'lake'\n{tables}\ninitial = true
                 no_data_wait = '100ms'\nfile_switch = {{ every = '1s' }}\n"
            ),
            Delivery::Kafka => format!(
                "{}publish = {{ schemas = false }}\n[server.events]\nurl = '{}/p'
                 [subscription.in]\nsource = 'events'\ntarget = 'reports'\n{tables}\n",
                to("events"),
                self.kafka.as_ref().unwrap().url()
            ),
        };
        self.wakeline.model(&[], &model);
    }
}
