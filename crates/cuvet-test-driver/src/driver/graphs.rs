//! Graphs. Only kernel nodes are kept, and their order does not matter.

use super::launches::Arguments;
use super::modules::Function;
use super::*;

#[derive(Clone)]
struct Node {
    handle: CUgraphNode,
    function: &'static Function,
    arguments: Vec<u8>,
}

/// A graph, or an executable copy of one.
#[derive(Default)]
pub(super) struct Graph {
    nodes: Mutex<Vec<Node>>,
    ended: Ended,
}

impl Node {
    unsafe fn new(handle: CUgraphNode, function: &'static Function, given: Arguments) -> Self {
        let mut arguments = vec![0; function.argument_bytes()];
        for (index, param) in function.params.iter().enumerate() {
            if let Some(value) = given.get(function, index) {
                value.copy_to(arguments[param.offset..].as_mut_ptr(), param.size);
            }
        }
        Self { handle, function, arguments }
    }
}

impl Graph {
    pub(super) unsafe fn add_kernel(&self, function: &'static Function, arguments: Arguments) -> CUgraphNode {
        // A node's handle is the address of a copy of it as it was added.
        let added = Box::leak(Box::new(Node::new(CUgraphNode::NULL, function, arguments)));
        added.handle = CUgraphNode(std::ptr::from_ref(added).expose_provenance());
        lock(&self.nodes).push(added.clone());
        added.handle
    }
}

unsafe fn graph(handle: usize) -> Outcome<&'static Graph> {
    object::<Graph>(handle).ok().filter(|graph| !graph.ended.get()).ok_or(CUresult::INVALID_VALUE)
}

unsafe fn duplicate(original: CUgraph) -> Outcome<usize> {
    let nodes = lock(&graph(original.0)?.nodes).clone();
    Ok(handle(leak(Graph { nodes: nodes.into(), ended: Ended::default() })))
}

unsafe fn kernel_of(params: *const CUDA_KERNEL_NODE_PARAMS) -> Outcome<(&'static Function, Arguments)> {
    let params = params.as_ref().ok_or(CUresult::INVALID_VALUE)?;
    let function = modules::function(if params.func.is_null() { params.kern.0 } else { params.func.0 })?;
    Ok((function, Arguments::new(function, params.kernelParams, params.extra)?))
}

impl Driver {
    pub(super) unsafe fn cuGraphAddKernelNode_v2(
        out: *mut CUgraphNode,
        to: CUgraph,
        _after: *const CUgraphNode,
        _count: usize,
        params: *const CUDA_KERNEL_NODE_PARAMS,
    ) -> Outcome {
        let (function, arguments) = kernel_of(params)?;
        put(out, graph(to.0)?.add_kernel(function, arguments))
    }

    pub(super) unsafe fn cuGraphExecKernelNodeSetParams_v2(
        executable: CUgraphExec,
        handle: CUgraphNode,
        params: *const CUDA_KERNEL_NODE_PARAMS,
    ) -> Outcome {
        let (function, arguments) = kernel_of(params)?;
        let mut nodes = lock(&graph(executable.0)?.nodes);
        let node = nodes.iter_mut().find(|node| node.handle == handle).ok_or(CUresult::INVALID_VALUE)?;
        *node = Node::new(handle, function, arguments);
        Ok(())
    }

    pub(super) unsafe fn cuGraphExecUpdate_v2(
        executable: CUgraphExec,
        from: CUgraph,
        _result: *mut c_void,
    ) -> Outcome {
        let nodes = lock(&graph(from.0)?.nodes).clone();
        *lock(&graph(executable.0)?.nodes) = nodes;
        Ok(())
    }

    pub(super) unsafe fn cuGraphGetNodes(of: CUgraph, out: *mut CUgraphNode, count: *mut usize) -> Outcome {
        let nodes = lock(&graph(of.0)?.nodes);
        for (index, node) in nodes.iter().take(if out.is_null() { 0 } else { *count }).enumerate() {
            put(out.add(index), node.handle)?;
        }
        put(count, nodes.len())
    }

    pub(super) unsafe fn cuGraphKernelNodeGetParams_v2(
        node: CUgraphNode,
        out: *mut CUDA_KERNEL_NODE_PARAMS,
    ) -> Outcome {
        let Node { function, arguments, .. } = object::<Node>(node.0)?;
        let each: Vec<_> = function.params.iter().map(|param| arguments[param.offset..].as_ptr()).collect();
        let (func, kernelParams) = (CUfunction(handle(*function)), each.leak().as_mut_ptr().cast());
        put(out, CUDA_KERNEL_NODE_PARAMS { func, kernelParams, ..Default::default() })
    }

    pub(super) unsafe fn cuGraphLaunch(executable: CUgraphExec, stream: CUstream) -> Outcome {
        let (_, life) = streams::find(stream)?;
        for node in lock(&graph(executable.0)?.nodes).iter() {
            launches::run(
                life,
                node.function,
                Arguments::Packed(node.arguments.as_ptr(), node.arguments.len()),
            );
        }
        Ok(())
    }
}

forward! {
    cuGraphNodeGetType(node: CUgraphNode, out: *mut u32) => put(out, CU_GRAPH_NODE_TYPE_KERNEL);
    cuGraphCreate(out: *mut CUgraph, flags: u32) => put(out, CUgraph(handle(leak(Graph::default()))));
    cuGraphClone(out: *mut CUgraph, original: CUgraph) => put(out, CUgraph(duplicate(original)?));
    cuGraphInstantiateWithFlags(out: *mut CUgraphExec, original: CUgraph, flags: u64) =>
        put(out, CUgraphExec(duplicate(original)?));
    cuGraphInstantiateWithParams(out: *mut CUgraphExec, original: CUgraph, params: *mut CUDA_GRAPH_INSTANTIATE_PARAMS) =>
        Self::cuGraphInstantiateWithFlags(out, original, 0);
    cuGraphDestroy(target: CUgraph) => graph(target.0)?.ended.end();
    cuGraphExecDestroy(target: CUgraphExec) => graph(target.0)?.ended.end();
}
