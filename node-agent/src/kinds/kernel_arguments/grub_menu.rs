//! Finds the default entry in a grub.cfg that grub-mkconfig has written.

use hostconfig_crds::formats::command_line::split;

struct Item<'a> {
    title: &'a str,
    id: Option<&'a str>,
    is_submenu: bool,
    body: &'a [&'a str],
}

/// Returns the lines between the default entry's braces. `saved` is the environment block's `saved_entry`.
pub fn default_entry(config: &str, saved: Option<&str>) -> Option<Vec<String>> {
    let lines = Vec::from_iter(config.lines());
    let settings = lines.iter().filter_map(|line| line.trim().strip_prefix("set default="));
    let setting =
        settings.map(|it| it.trim_matches(['"', '\''])).rfind(|it| !it.contains("next_entry"));
    let name = if setting == Some("${saved_entry}") { saved } else { setting };
    // GRUB boots the first entry if it can't find the named one.
    let body = name.and_then(|name| follow(&lines, name)).or_else(|| follow(&lines, "0"))?;
    Some(body.iter().map(|line| (*line).to_owned()).collect())
}

/// Returns the lines of the first entry that is wanted, which may be in a submenu.
pub fn find_entry(config: &str, is_wanted: &dyn Fn(&[&str]) -> bool) -> Option<Vec<String>> {
    items(&Vec::from_iter(config.lines())).into_iter().find_map(|item| match item.is_submenu {
        true => find_entry(&item.body.join("\n"), is_wanted),
        false => {
            is_wanted(item.body).then(|| item.body.iter().map(|line| (*line).to_owned()).collect())
        }
    })
}

fn follow<'a>(lines: &'a [&'a str], name: &str) -> Option<&'a [&'a str]> {
    let (first, rest) = name.split_once('>').unwrap_or((name, "0"));
    let mut all = items(lines).into_iter();
    let item = match first.parse() {
        Ok(number) => all.nth(number),
        Err(_) => all.find(|it| it.title == first || it.id == Some(first)),
    }?;
    if item.is_submenu { follow(item.body, rest) } else { Some(item.body) }
}

fn items<'a>(mut lines: &'a [&'a str]) -> Vec<Item<'a>> {
    let mut all = Vec::new();
    while let [head, rest @ ..] = lines {
        let word =
            head.split_whitespace().next().filter(|it| ["menuentry", "submenu"].contains(it));
        let margin = &head[..head.len() - head.trim_start().len()];
        let end = word.and_then(|_| {
            rest.iter().position(|it| it.strip_prefix(margin).map(str::trim_end) == Some("}"))
        });
        lines = &rest[end.map_or(0, |end| end + 1)..];
        let quoted = |text: &'a str| text.split(['\'', '"']).nth(1);
        all.extend(end.map(|end| Item {
            title: quoted(head).unwrap_or_default(),
            id: head.split_once("$menuentry_id_option").and_then(|(_, rest)| quoted(rest)),
            is_submenu: word == Some("submenu"),
            body: &rest[..end],
        }));
    }
    all
}

/// Splits a `linux` line into the command with the kernel's path, and the arguments. An entry for Xen
/// has no such line, because it loads Linux as a module.
pub fn kernel_line(line: &str) -> Option<(String, String)> {
    let [command @ ("linux" | "linuxefi" | "linux16"), kernel, ref arguments @ ..] =
        split(line)[..]
    else {
        return None;
    };
    Some((format!("\t{command} {kernel}"), arguments.join(" ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    const MENU: &str = "\
if [ \"${next_entry}\" ] ; then
   set default=\"${next_entry}\"
else
   set default=\"DEFAULT\"
fi
function load_video {
}
menuentry 'Ubuntu' --class os $menuentry_id_option 'simple' {
\tif [ \"${initrdfail}\" = 1 ]; then
\t\tlinux /new root=/dev/a ro
\tfi
}
submenu 'Advanced' $menuentry_id_option 'advanced' {
\tmenuentry 'Ubuntu, new' $menuentry_id_option 'new' {
\t\tlinux /inner root=/dev/a
\t}
\tmenuentry 'Ubuntu, old' $menuentry_id_option 'old' {
\t\tlinux /old root=/dev/a
\t}
}
";

    #[test]
    fn the_default_is_found_by_number_id_or_title() {
        for (default, saved, kernel) in [
            ("0", None, "/new"),
            ("1>1", None, "/old"),
            ("Advanced>Ubuntu, new", None, "/inner"),
            ("${saved_entry}", Some("advanced>old"), "/old"),
            ("${saved_entry}", None, "/new"),
            ("gone", None, "/new"),
        ] {
            let body = default_entry(&MENU.replace("DEFAULT", default), saved).unwrap();
            let (start, _) = body.iter().find_map(|line| kernel_line(line)).unwrap();
            assert_eq!(start, format!("\tlinux {kernel}"), "{default}");
        }
    }
}
