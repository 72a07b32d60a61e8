//! Every row of the rules has a test and a line in the docs.

use std::collections::BTreeSet;

use crate::support::verdicts::updates;
use crate::support::{Run, root};

/// The files that hold the rows.
const TABLES: [&str; 2] = ["src/kinds/rules.yaml", "src/kinds/validity.yaml"];

#[test]
fn every_row_that_refuses_has_an_update_to_play() {
    let played: BTreeSet<String> = updates().iter().map(|update| update["rule"].to_string()).collect();
    for table in TABLES {
        let rows = holdfast::manifest::parse(&std::fs::read_to_string(root().join(table)).unwrap()).unwrap();
        for row in rows[0].as_array().unwrap().iter().filter(|row| row["effect"] != "ignored") {
            assert!(played.contains(&row["id"].to_string()), "updates.yaml has nothing for {}", row["id"]);
        }
    }
}

#[test]
fn the_table_in_the_docs_is_what_the_command_prints() {
    let table = Run::holdfast().words("rules --output markdown").ok().stdout;
    let page = std::fs::read_to_string(root().join("docs/rules.md")).unwrap();
    assert!(page.ends_with(&table), "end docs/rules.md with the output of `holdfast rules --output markdown`");
}
