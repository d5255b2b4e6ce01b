//! What the spans that are still open would add if they ended now.

use std::collections::HashSet;

use super::{Node, Tree};
use crate::{
    account::nesting::{self, Role},
    model::{Sighting, Source},
    pipeline::{Unfinished, Which},
    plumbing::lock,
};

impl Unfinished for Tree {
    fn calls(&self, which: Which<'_>) -> Vec<Sighting> {
        let mut nodes: Vec<_> =
            self.noticed.values().iter().filter_map(|node| node.upgrade()).collect();
        if !matches!(which, Which::WithUsage) {
            nodes.extend(self.nodes.values());
            nodes.sort_by_key(|node| node.id.number);
            nodes.dedup_by_key(|node| node.id.number);
        }
        if let Which::Beneath(run) = which {
            nodes.retain(|node| node.is_beneath(run));
        }
        let calls = nodes.iter().map(|node| (node, node.calls_so_far(self)));
        let calls: Vec<_> = calls.filter(|(_, calls)| !calls.is_empty()).collect();
        let wrappers = calls
            .iter()
            .flat_map(|(node, _)| std::iter::successors(node.wrapper(), |it| it.wrapper()));
        let wrappers: HashSet<_> = wrappers.map(|wrapper| wrapper.id.number).collect();
        let innermost = calls.into_iter().filter(|(node, _)| !wrappers.contains(&node.id.number));
        innermost.flat_map(|(_, calls)| calls).collect()
    }
}

impl Node {
    fn calls_so_far(&self, tree: &Tree) -> Vec<Sighting> {
        let mut inner = lock(&self.inner);
        let role @ Role::Inference { .. } = inner.role() else { return Vec::new() };
        let own = inner.as_it_stands(self, tree);
        let span = inner.beneath.preview(role, own);
        drop(inner);

        let mut calls: Vec<_> = nesting::decide(span).calls.into_iter().flatten().collect();
        for call in calls.iter_mut().filter(|call| call.record.id.is_empty()) {
            self.attribution(tree).write_to(&mut call.record);
        }
        let strays = lock(&tree.strays);
        calls.retain(|Sighting { record: call, .. }| {
            call.source != Source::Span || strays.find(self.id.number, call).is_none()
        });
        calls
    }
}
