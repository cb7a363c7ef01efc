//! A dependency graph over indices, whose order is the same on every node and every run.

use std::{cmp::Reverse, collections::BinaryHeap};

pub struct Graph {
    needs: Vec<Vec<usize>>,
}

impl Graph {
    pub fn new(nodes: usize) -> Self {
        Self { needs: vec![Vec::new(); nodes] }
    }

    pub fn needs(&self, node: usize) -> &[usize] {
        &self.needs[node]
    }

    pub fn add(&mut self, node: usize, needed: usize) {
        if !self.needs[node].contains(&needed) {
            self.needs[node].push(needed);
        }
    }

    /// Adds an edge unless it would create a cycle.
    pub fn suggest(&mut self, node: usize, needed: usize) {
        if self.path(needed, node).is_none() {
            self.add(node, needed);
        }
    }

    /// Returns a shortest cycle through `node`, with `node` as its first and last element.
    pub fn cycle_through(&self, node: usize) -> Option<Vec<usize>> {
        let back = self.needs[node]
            .iter()
            .filter_map(|&next| self.path(next, node))
            .min_by_key(Vec::len)?;
        Some([vec![node], back].concat())
    }

    /// Sorts each node after the nodes that it needs, and breaks ties by index. The error is a cycle.
    pub fn order(&self) -> Result<Vec<usize>, Vec<usize>> {
        let mut missing: Vec<usize> = self.needs.iter().map(Vec::len).collect();
        let mut needed_by = vec![Vec::new(); self.needs.len()];
        for (node, needs) in self.needs.iter().enumerate() {
            needs.iter().for_each(|&needed| needed_by[needed].push(node));
        }
        let mut ready: BinaryHeap<_> =
            (0..missing.len()).filter(|&node| missing[node] == 0).map(Reverse).collect();
        let mut order = Vec::with_capacity(missing.len());
        while let Some(Reverse(node)) = ready.pop() {
            order.push(node);
            for &dependent in &needed_by[node] {
                missing[dependent] -= 1;
                if missing[dependent] == 0 {
                    ready.push(Reverse(dependent));
                }
            }
        }
        let mut unordered = (0..missing.len()).filter(|&node| missing[node] > 0);
        unordered.find_map(|node| self.cycle_through(node)).map_or(Ok(order), Err)
    }

    fn path(&self, from: usize, to: usize) -> Option<Vec<usize>> {
        let mut came_from = std::collections::HashMap::from([(from, from)]);
        let mut queue = std::collections::VecDeque::from([from]);
        while let Some(node) = queue.pop_front() {
            if node == to {
                let back = std::iter::successors(Some(to), |&step| {
                    (step != from).then(|| came_from[&step])
                });
                let mut path: Vec<usize> = back.collect();
                path.reverse();
                return Some(path);
            }
            for &next in &self.needs[node] {
                came_from.entry(next).or_insert_with(|| {
                    queue.push_back(next);
                    node
                });
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn ties_go_by_index() {
        let mut graph = Graph::new(4);
        graph.add(0, 2);
        assert_eq!(graph.order(), Ok(vec![1, 2, 0, 3]));
    }

    #[test]
    fn a_cycle_is_given_whole_and_without_bystanders() {
        let mut graph = Graph::new(4);
        [(0, 1), (1, 2), (2, 3), (3, 1)]
            .into_iter()
            .for_each(|(node, needed)| graph.add(node, needed));
        assert_eq!(graph.order(), Err(vec![1, 2, 3, 1]));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn suggested_edges_never_make_a_cycle_and_are_all_honoured(edges in vec((0..12usize, 0..12usize), 0..40)) {
            let mut graph = Graph::new(12);
            edges.iter().for_each(|&(node, needed)| graph.suggest(node, needed));
            let order = graph.order().unwrap();
            prop_assert_eq!(order.len(), 12);
            for (position, &node) in order.iter().enumerate() {
                prop_assert!(graph.needs(node).iter().all(|needed| order[..position].contains(needed)));
            }
        }
    }
}
