//! The manual explains whatever a status can say.

#[test]
fn every_reason_is_in_the_manual() {
    let guide = include_str!("../../docs/reference/node-reasons.md");
    let rows: Vec<&str> = guide.lines().filter_map(|line| line.split('|').nth(1)).collect();
    for reason in hostconfig_crds::reason::Reason::ALL {
        let word = format!("`{}`", reason.as_str());
        assert!(rows.iter().any(|row| row.contains(&word)), "{word} has no row");
    }
}
