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
        let listed = self.listed_for_reader.values();
        let mut nodes: Vec<_> = listed.iter().filter_map(|node| node.upgrade()).collect();
        if !matches!(which, Which::WithUsage) {
            nodes.extend(self.nodes.values());
            nodes.sort_by_key(|node| node.id.number);
            nodes.dedup_by_key(|node| node.id.number);
        }
        if let Which::Beneath(run) = which {
            nodes.retain(|node| node.is_beneath(run));
        }

        let mut found = Vec::new();
        let mut wrapper_numbers = HashSet::new();
        for node in &nodes {
            let calls = node.calls_so_far(self);
            if !calls.is_empty() {
                wrapper_numbers.extend(node.wrappers().map(|wrapper| wrapper.id.number));
                found.push((node.id.number, calls));
            }
        }
        // A wrapper would repeat the call that is open beneath it.
        found.retain(|(number, _)| !wrapper_numbers.contains(number));
        found.into_iter().flat_map(|(_, calls)| calls).collect()
    }
}

impl Node {
    fn calls_so_far(&self, tree: &Tree) -> Vec<Sighting> {
        let mut inner = lock(&self.inner);
        let role @ Role::Inference { .. } = inner.role() else { return Vec::new() };
        let own = inner.sighting_so_far(self, tree);
        let span = inner.beneath.preview(role, own);
        drop(inner);

        let mut calls: Vec<_> = nesting::decide(span).calls.into_iter().flatten().collect();
        for call in calls.iter_mut().filter(|call| call.record.id.is_empty()) {
            self.attribution(tree).write_to(&mut call.record);
        }
        // A span that repeats a request made outside it has been counted with that request.
        let strays = lock(&tree.strays);
        calls.retain(|Sighting { record: call, .. }| {
            call.source != Source::Span || strays.find(self.id.number, call).is_none()
        });
        calls
    }
}
