//! Which namespaces call which, and the order of moves that follows from that.

use std::collections::{BTreeMap, BTreeSet};

use petgraph::{algo::kosaraju_scc, graphmap::DiGraphMap};

use super::namespace::Namespace;
use crate::{
    kinds::{calls::Services, has_run, is_generated},
    object::{Name, ObjectId},
};

pub struct Calls {
    /// For each namespace, the Services in others that it names.
    services: BTreeMap<Name, BTreeSet<ObjectId>>,
    /// What is called comes before its callers.
    pub order: Vec<Group>,
}

/// One namespace, or several that call each other in a circle.
#[derive(Clone, Debug)]
pub struct Group {
    /// From 1. A group calls only those of earlier steps, so the groups of one step can move at the same time.
    pub step: usize,
    pub namespaces: Vec<Name>,
}

impl Calls {
    pub fn among(namespaces: &BTreeMap<Name, Namespace>, services: &Services) -> Self {
        let of_one = |(name, namespace): (&Name, &Namespace)| {
            let callers = namespace.objects.iter().filter(|object| !has_run(object) && !is_generated(object));
            let called = callers.flat_map(|object| services.called_by(object));
            (name.clone(), called.filter(|service| service.namespace != *name).collect())
        };
        Self::new(namespaces.iter().map(of_one).collect())
    }

    fn new(services: BTreeMap<Name, BTreeSet<ObjectId>>) -> Self {
        let mut graph = DiGraphMap::<&Name, ()>::new();
        for (caller, called) in &services {
            graph.add_node(caller);
            for service in called.iter().filter(|service| services.contains_key(&service.namespace)) {
                graph.add_edge(caller, &service.namespace, ());
            }
        }
        let mut steps: BTreeMap<&Name, usize> = BTreeMap::new();
        let mut order = Vec::new();
        // Each circle comes after all that it calls.
        for mut circle in kosaraju_scc(&graph) {
            let callees = circle.iter().flat_map(|caller| graph.neighbors(caller));
            let step = 1 + callees.filter_map(|callee| steps.get(callee)).max().unwrap_or(&0);
            steps.extend(circle.iter().map(|name| (*name, step)));
            circle.sort();
            order.push(Group { step, namespaces: circle.into_iter().cloned().collect() });
        }
        order.sort_by(|a, b| (a.step, &a.namespaces).cmp(&(b.step, &b.namespaces)));
        Self { services, order }
    }

    pub fn from(&self, namespace: &Name) -> impl Iterator<Item = &ObjectId> {
        self.services.get(namespace).into_iter().flatten()
    }

    /// None for a namespace that is not to move.
    pub fn group_of(&self, namespace: &Name) -> Option<&Group> {
        self.order.iter().find(|group| group.namespaces.contains(namespace))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kinds::neighbour::SERVICE;

    fn calls(edges: &[(String, Vec<String>)]) -> Calls {
        let service = |namespace: &String| ObjectId::new(SERVICE.kind(), namespace, "api");
        Calls::new(edges.iter().map(|(from, to)| (from.as_str().into(), to.iter().map(service).collect())).collect())
    }

    #[test]
    fn what_is_called_goes_first_and_a_circle_stays_together() {
        let edges = [("web", "cart db"), ("cart", "stock"), ("stock", "cart db"), ("db", "kube-system"), ("docs", "")];
        let edges = edges.map(|(from, to)| (from.into(), to.split_whitespace().map(String::from).collect()));
        let order = calls(&edges).order.into_iter().map(|group| format!("{} {:?}", group.step, group.namespaces));
        assert_eq!(Vec::from_iter(order), [r#"1 ["db"]"#, r#"1 ["docs"]"#, r#"2 ["cart", "stock"]"#, r#"3 ["web"]"#]);
    }

    #[test]
    fn in_random_estates_no_namespace_calls_a_later_step_or_another_group_of_its_own() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let size = random.usize(1..30);
            let mut callees = || (0..random.usize(..3)).map(|_| random.usize(..size).to_string()).collect();
            let calls = calls(&Vec::from_iter((0..size).map(|number| (number.to_string(), callees()))));
            let group_of = |name: &Name| calls.group_of(name).unwrap();
            assert_eq!(calls.order.iter().map(|group| group.namespaces.len()).sum::<usize>(), size, "seed {seed}");
            for (caller, called) in &calls.services {
                for callee in called.iter().map(|service| &service.namespace) {
                    let [from, to] = [caller, callee].map(group_of);
                    assert!(to.step < from.step || from.namespaces.contains(callee), "seed {seed}");
                }
            }
        }
    }
}
