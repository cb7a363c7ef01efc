//! The tables that `apt-cache policy` prints.

use hostconfig_crds::updates::PackageSet;

/// A version of a package. A table lists the newest first.
pub struct Row<'a> {
    pub version: &'a str,
    pub priority: i32,
    is_installed: bool,
    /// Whether Ubuntu is still rolling this version out to only some hosts.
    is_phased: bool,
    is_security: bool,
}

pub struct Table<'a> {
    pub name: &'a str,
    candidate: &'a str,
    pub rows: Vec<Row<'a>>,
}

pub fn parse(output: &str) -> Vec<Table<'_>> {
    let mut tables: Vec<Table<'_>> = Vec::new();
    for line in output.lines() {
        if !line.starts_with(' ') {
            let name = line.strip_suffix(':');
            tables.extend(name.map(|name| Table { name, candidate: "", rows: Vec::new() }));
            continue;
        }
        let Some(table) = tables.last_mut() else { continue };
        match Vec::from_iter(line.trim_start_matches([' ', '*']).split_whitespace())[..] {
            ["Candidate:", version] => table.candidate = version,
            [version, priority, ref remark @ ..]
                if !version.ends_with(':')
                    && let Ok(priority) = priority.parse() =>
            {
                let (is_installed, is_phased) =
                    (line.starts_with(" ***"), remark.contains(&"(phased"));
                let is_security = false;
                table.rows.push(Row { version, priority, is_installed, is_phased, is_security });
            }
            // A source line has a priority, an address, and a suite with its component.
            [_, address, suite, ..] if is_security(address, suite) => {
                if let Some(row) = table.rows.last_mut() {
                    row.is_security = true;
                }
            }
            _ => {}
        }
    }
    tables
}

/// `suite` ends with a component, as in `noble-security/main`. Ubuntu's FIPS fixes have no suite of their own.
pub fn is_security(address: &str, suite: &str) -> bool {
    suite.contains("-security/")
        || suite.contains("/updates/")
        || address.contains("/fips-updates/")
}

/// Returns each package's newest allowed version that is above the installed one and not above the candidate.
pub fn upgrades(tables: &[Table<'_>], security_only: bool) -> PackageSet {
    let upgrade = |table: &Table<'_>| {
        let newer = &table.rows[..table.rows.iter().position(|row| row.is_installed)?];
        let up_to_candidate =
            &newer[newer.iter().position(|row| row.version == table.candidate)?..];
        let allowed =
            Vec::from_iter(up_to_candidate.iter().filter(|row| row.priority > 0 && !row.is_phased));
        let needed = allowed.iter().position(|row| row.is_security || !security_only)?;
        // A build that the host prefers, such as a FIPS one, is never replaced by one of lower priority. The
        // nearest preferred version above the fix is taken instead.
        let row =
            allowed[..=needed].iter().rfind(|row| row.priority >= up_to_candidate[0].priority)?;
        Some((table.name.to_owned(), row.version.to_owned()))
    };
    tables.iter().filter_map(upgrade).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const POLICY: &str = "\
openssl:
  Installed: 3.0-1
  Candidate: 3.0-4
  Version table:
     3.1-1 100
        100 http://mirror noble-backports/main amd64 Packages
     3.0-4 500 (phased 10%)
        500 http://mirror noble-updates/main amd64 Packages
     3.0-3 500
        500 http://mirror noble-updates/main amd64 Packages
     3.0-2 500
        500 http://mirror noble-security/main amd64 Packages
 *** 3.0-1 500
        100 /var/lib/dpkg/status
libc6:i386:
  Installed: 2
  Candidate: 2
  Version table:
     3 -1
        500 http://mirror noble-security/main i386 Packages
 *** 2 1001
        100 /var/lib/dpkg/status
";

    #[test]
    fn a_preferred_build_is_never_replaced_by_a_security_fix_of_lower_priority() {
        let table = |source: &str, fix: &str| {
            let rows = format!(
                "openssl:\n  Candidate: 18+Fips1\n  Version table:\n     18+Fips1 1001\n       1001 http://{source}/ubuntu jammy-updates/main amd64 Packages\n     18 500\n        500 http://mirror jammy-{fix}/main amd64 Packages\n *** 17+Fips1 1001\n        100 /var/lib/dpkg/status\n"
            );
            upgrades(&parse(&rows), true).remove("openssl")
        };
        assert_eq!(table("vendor", "security").as_deref(), Some("18+Fips1"));
        assert_eq!(table("esm/fips-updates", "updates").as_deref(), Some("18+Fips1"));
        assert_eq!(table("vendor", "updates"), None);
    }

    #[test]
    fn a_security_fix_is_found_behind_a_later_update_and_what_apt_would_not_take_is_left() {
        let tables = parse(POLICY);
        assert_eq!(upgrades(&tables, true), [("openssl".into(), "3.0-2".into())].into());
        assert_eq!(upgrades(&tables, false), [("openssl".into(), "3.0-3".into())].into());
        assert_eq!((tables[1].name, tables[1].rows[0].priority), ("libc6:i386", -1));
    }
}
