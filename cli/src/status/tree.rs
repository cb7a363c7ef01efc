//! Lays a list out as a tree.

/// Deeper branches are drawn at this depth, so that a long chain stays on the screen.
const DEEPEST: usize = 8;

/// Returns each index once, with the branch lines to draw before it. A cycle is cut at its first member.
pub fn rows(parents: &[Option<usize>]) -> Vec<(String, usize)> {
    let all = || 0..parents.len();
    let mut rows = Vec::new();
    let mut placed = vec![false; parents.len()];
    for root in all().filter(|at| parents[*at].is_none()).chain(all()) {
        if std::mem::replace(&mut placed[root], true) {
            continue;
        }
        // Each stack entry has a flag for every level down to its own: whether a sibling follows on that level.
        let mut stack = vec![(root, Vec::new())];
        while let Some((at, levels)) = stack.pop() {
            rows.push((branches(&levels), at));
            let children = all().rev().filter(|it| parents[*it] == Some(at) && !placed[*it]);
            for (from_last, child) in Vec::from_iter(children).into_iter().enumerate() {
                placed[child] = true;
                let above = levels.iter().copied().take(DEEPEST - 1);
                stack.push((child, above.chain([from_last > 0]).collect()));
            }
        }
    }
    rows
}

fn branches(levels: &[bool]) -> String {
    let Some((own, above)) = levels.split_last() else { return String::new() };
    let above = above.iter().map(|more| if *more { "│  " } else { "   " });
    above.chain([if *own { "├─ " } else { "└─ " }]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn children_follow_their_parent_and_a_cycle_loses_nobody() {
        let rows = rows(&[Some(2), Some(0), None, Some(2), Some(5), Some(4)]);
        let drawn: Vec<String> = rows.iter().map(|(lines, at)| format!("{lines}{at}")).collect();
        assert_eq!(drawn, ["2", "├─ 0", "│  └─ 1", "└─ 3", "4", "└─ 5"]);
    }
}
