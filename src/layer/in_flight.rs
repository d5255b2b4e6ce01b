//! What the spans that are still open would add if they ended now.

use std::collections::HashSet;

use super::{Node, Tree};
use crate::{
    account::nesting::{self, Role},
    model::{Record, Source},
    pipeline::Unfinished,
    plumbing::lock,
};

impl Unfinished for Tree {
    fn calls(&self, only_with_usage: bool) -> Vec<Record> {
        let mut nodes: Vec<_> =
            self.noticed.values().iter().filter_map(|node| node.upgrade()).collect();
        if !only_with_usage {
            nodes.extend(self.nodes.values());
            nodes.sort_by_key(|node| node.id.number);
            nodes.dedup_by_key(|node| node.id.number);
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
    fn calls_so_far(&self, tree: &Tree) -> Vec<Record> {
        let mut inner = lock(&self.inner);
        let role @ Role::Inference { .. } = inner.role() else { return Vec::new() };
        let own = inner.as_it_stands(self, tree);
        let span = inner.beneath.preview(role, own);
        drop(inner);

        let calls = nesting::decide(span).calls.into_iter().flatten().map(|call| call.record);
        let mut calls: Vec<_> = calls.collect();
        for call in calls.iter_mut().filter(|call| call.id.is_empty()) {
            self.attribution(tree).write_to(call);
        }
        let strays = lock(&tree.strays);
        calls.retain(|call| {
            call.source != Source::Span || strays.find(self.id.number, call).is_none()
        });
        calls
    }
}
