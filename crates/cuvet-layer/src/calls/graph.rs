//! Executable graphs. A replay uses the pointers that were recorded long before, and the driver checks none.
//!
//! The nodes are read from the driver when a graph is instantiated, which covers captured and hand-built ones alike.

use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use cuvet_sys::*;

use super::arguments::{Arguments, EVERY_FIELD, Word};
use super::launch::suspects;
use super::{Call, access, context, fault};
use crate::driver::{Launchable, ask, driver};
use crate::report::{Allocation, Detail, Kind, Launch, Memory, Object, Site};
use crate::table::{lock, mix};

#[derive(Clone, Debug)]
struct Node {
    /// The node of the outermost graph that holds it.
    handle: u64,
    /// `None` for a copy or a memset, whose destination is word 0 and whose source is word 1.
    symbol: Option<String>,
    /// Only those that pointed into known memory when they were recorded.
    words: Vec<Word>,
    numbers: Vec<u64>,
    params: Vec<(u32, u32)>,
    enabled: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Nodes {
    list: Vec<Node>,
    /// The epoch of allocations at the last check, and the incident that it led to.
    checked: Option<(u64, Option<u64>)>,
}

fn kernel_node(call: &Call, handle: u64, params: &CUDA_KERNEL_NODE_PARAMS) -> Node {
    let kernel = if params.func.is_null() { params.kern.0 } else { params.func.0 } as u64;
    let launchable =
        Launchable::new(kernel, call.process.objects.live(kernel, Kind::Function).map(|it| it.kind));
    let (mut words, mut numbers, layout) = (Vec::new(), Vec::new(), launchable.params().unwrap_or_default());
    let keep = |word: Word| {
        words.extend((!call.process.allocations.shadow.get(word.value).is_blank()).then_some(word))
    };
    // SAFETY: the driver holds or has just accepted these arguments for this kernel.
    unsafe {
        if let Some(arguments) = Arguments::new(params.kernelParams as u64, params.extra) {
            arguments.for_each_word(&layout, EVERY_FIELD, keep);
            numbers = arguments.numbers(&layout);
        }
    }
    Node {
        handle,
        symbol: Some(launchable.symbol().unwrap_or_default()),
        words,
        numbers,
        params: layout,
        enabled: true,
    }
}

fn transfer_node(handle: u64, addresses: [Option<u64>; 2]) -> Node {
    let words =
        (0..).zip(addresses).filter_map(|(index, value)| Some(Word { index, field: None, value: value? }));
    Node {
        handle,
        symbol: None,
        words: words.collect(),
        numbers: Vec::new(),
        params: Vec::new(),
        enabled: true,
    }
}

fn read_nodes(call: &mut Call, graph: CUgraph, outer: Option<u64>, list: &mut Vec<Node>) -> Option<()> {
    let mut count: usize = ask!(out => cuGraphGetNodes(graph, null_mut(), out)).filter(|&count| count > 0)?;
    let mut nodes = vec![CUgraphNode::NULL; count];
    // SAFETY: the array has as many items as `count` says.
    unsafe { driver().table.cuGraphGetNodes(graph, nodes.as_mut_ptr(), &mut count) }.ok()?;
    for &node in nodes.iter().take(count) {
        let handle = outer.unwrap_or(node.0 as u64);
        match ask!(out => cuGraphNodeGetType(node, out))? {
            CU_GRAPH_NODE_TYPE_KERNEL => list.extend(
                ask!(out => cuGraphKernelNodeGetParams_v2(node, out))
                    .map(|params| kernel_node(call, handle, &params)),
            ),
            CU_GRAPH_NODE_TYPE_MEMCPY => {
                list.extend(ask!(out => cuGraphMemcpyNodeGetParams(node, out)).map(|copy| {
                    transfer_node(handle, access::spans_3d(&copy).map(|span| Some(span?.address)))
                }))
            }
            CU_GRAPH_NODE_TYPE_MEMSET => list.extend(
                ask!(out => cuGraphMemsetNodeGetParams(node, out))
                    .map(|set: CUDA_MEMSET_NODE_PARAMS| transfer_node(handle, [Some(set.dst), None])),
            ),
            CU_GRAPH_NODE_TYPE_GRAPH => {
                read_nodes(call, ask!(out => cuGraphChildGraphNodeGetGraph(node, out))?, Some(handle), list);
            }
            CU_GRAPH_NODE_TYPE_MEM_ALLOC => {
                let params: CUDA_MEM_ALLOC_NODE_PARAMS =
                    ask!(out => cuGraphMemAllocNodeGetParams(node, out))?;
                let (base, size, kind, made) =
                    (params.dptr, params.bytesize as u64, Memory::Graph, call.site());
                let allocation = Allocation {
                    base,
                    size,
                    kind,
                    name: None,
                    made,
                    context: None,
                    ended: None,
                    freed_on: None,
                };
                call.process.allocations.add(allocation);
            }
            _ => {}
        }
    }
    Some(())
}

fn nodes_of(call: &mut Call, graph: u64) -> Nodes {
    let mut nodes = Nodes::default();
    read_nodes(call, CUgraph(graph as usize), None, &mut nodes.list);
    nodes
}

pub(super) fn instantiate(call: &mut Call) {
    if call.forward() {
        let graph = Object::new(Kind::GraphExec, call.output(0), Some(call.site()), None);
        *lock(&graph.local.0.nodes) = nodes_of(call, call.args[1]);
        call.process.objects.add(graph);
    }
}

pub(super) fn update(call: &mut Call) {
    let (true, Some(graph)) = (call.forward(), call.process.objects.live(call.args[0], Kind::GraphExec))
    else {
        return;
    };
    let (handle, value) = (call.args[1], call.args.get(2).copied().unwrap_or(0));
    if call.entry.name() == Entry::cuGraphExecUpdate.name() {
        // Later changes name the nodes of the first graph, which come in the same order.
        let mut new = nodes_of(call, handle);
        let nodes = &mut *lock(&graph.local.0.nodes);
        for (new, old) in new.list.iter_mut().zip(&nodes.list) {
            (new.handle, new.enabled) = (old.handle, old.enabled);
        }
        *nodes = new;
        return;
    }
    // SAFETY: the driver has just read the same struct.
    let replacement = unsafe {
        match call.entry {
            Entry::cuGraphExecKernelNodeSetParams_v2 => {
                Some(kernel_node(call, handle, &*(value as *const _)))
            }
            Entry::cuGraphExecMemcpyNodeSetParams => Some(transfer_node(
                handle,
                access::spans_3d(&*(value as *const _)).map(|span| Some(span?.address)),
            )),
            _ => None,
        }
    };
    let nodes = &mut *lock(&graph.local.0.nodes);
    nodes.checked = None;
    for node in nodes.list.iter_mut().filter(|node| node.handle == handle) {
        match &replacement {
            _ if call.entry == Entry::cuGraphNodeSetEnabled => node.enabled = value != 0,
            Some(new) => *node = Node { enabled: node.enabled, ..new.clone() },
            // What the node points to now is unknown.
            None => node.words.clear(),
        }
    }
}

pub(super) fn launch(call: &mut Call) {
    let (process, handle, stream) = (call.process, call.args[0], call.stream());
    let Some(graph) = process.objects.live(handle, Kind::GraphExec) else { return };
    // Before the call: the driver may crash on a copy node whose memory is gone.
    check(call, &graph, stream);
    if !call.forward() || process.trackers.captures.covers(stream) {
        return;
    }
    {
        let launches = &mut *lock(&call.thread.launches);
        launches.make_room();
        launches.count += 1;
        let launched = launches.by_handle.entry(handle).or_default();
        launched.site = (launched.time == 0).then(|| call.site());
        (launched.object, launched.context) = (Some(graph), context::working(process));
        launched.mark(call, stream, launches.count);
    }
    if process.settings.sync {
        fault::synchronize_now(call, handle, stream);
    }
}

/// Looks at the pointers again only if something has been freed since the last replay.
fn check(call: &mut Call, graph: &Object, stream: u64) {
    let allocations = &call.process.allocations;
    let (epoch, shadow) = (allocations.epoch.load(Relaxed), &allocations.shadow);
    let nodes = &mut *lock(&graph.local.0.nodes);
    if let Some((checked, incident)) = nodes.checked
        && checked == epoch
    {
        return incident.into_iter().for_each(|number| call.process.repeat(number));
    }
    let bad = nodes.list.iter().filter(|node| node.enabled).filter_map(|node| {
        // A graph's nodes may run in several contexts, so none is foreign.
        let candidates: Vec<Word> = node
            .words
            .iter()
            .copied()
            .filter(|it| shadow.may_be_freed(it.value, shadow.get(it.value)))
            .collect();
        let neighbours = if node.symbol.is_some() { &node.words[..] } else { &[] };
        let arguments = suspects(call, None, &candidates, neighbours, &node.numbers);
        (!arguments.is_empty()).then(|| Launch {
            symbol: node.symbol.clone(),
            params: node.params.clone(),
            site: None,
            in_graph: true,
            stream,
            arguments,
        })
    });
    let bad: Vec<Launch> = bad.take(16).collect();
    let key = bad
        .iter()
        .flat_map(|launch| &launch.arguments)
        .fold(1, |key, argument| mix(key, argument.index.into()));
    nodes.checked = Some((epoch, (!bad.is_empty()).then(|| call.report(key, |_| Detail::Launches(bad)))));
}

/// The kernels of a graph that was under way at a fault.
pub(super) fn launches(call: &Call, graph: &Object, site: &Option<Arc<Site>>) -> Vec<Launch> {
    let nodes = lock(&graph.local.0.nodes);
    let kernels = nodes.list.iter().filter(|node| node.enabled && node.symbol.is_some());
    let launch = |node: &Node| {
        let arguments = fault::doubtful(call, &node.words);
        Launch {
            symbol: node.symbol.clone(),
            params: node.params.clone(),
            site: site.clone(),
            in_graph: true,
            stream: 0,
            arguments,
        }
    };
    kernels.map(launch).collect()
}
