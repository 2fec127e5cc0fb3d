//! Makes the kernels that the runtime applies to whole twins, whatever their type of element.

use std::sync::Arc;

use crate::builder::Builder;
use crate::lower::{Lowered, Options};
use crate::{
    ArrayLayout, Buffer, LaunchParam, Loc, Module, Op, ParallelLoop, Rmw, Scalar, SharedArena, Storage, Sums, Trust,
    Type, Value,
};

/// What a kernel does to each element of its first array, given that of its second.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Elementwise {
    /// It adds the floats.
    Add,
    /// It copies all but the floats, such as the tags of enums.
    CopyRest,
}

/// Adds the buffers of an array whose address is in `base`.
pub(super) fn array_buffers(
    module: &mut Module,
    name: &str,
    ty: &Type,
    layout: &ArrayLayout,
    base: LaunchParam,
) -> Vec<Buffer> {
    let buffers = ty.channels().into_iter().map(|channel| {
        let dims: Vec<u64> = channel.axes.iter().map(|axis| axis.0).collect();
        module.add_buffer(
            name,
            channel.ty,
            &dims,
            Storage::Array { base, layout: layout.clone(), element: ty.size(), channel },
        )
    });
    buffers.collect()
}

/// Builds `body` for each index of `shape`, in a parallel loop if that has any axes.
pub(super) fn each_element(b: &mut Builder, shape: &[Value], body: impl FnOnce(&mut Builder, &[Value])) {
    let Some(count) = shape.iter().copied().reduce(|a, c| b.mul(a, c)) else { return body(b, &[]) };
    let info = ParallelLoop {
        number: 0,
        loc: b.loc,
        extents: vec![None; shape.len()],
        block_dim: None,
        whole_blocks: false,
        trust: Trust::Independent,
        sums: Sums::Usual,
        own_rows: Vec::new(),
        is_fusable: false,
        fused: Vec::new(),
        shared: SharedArena::default(),
    };
    let index = b.open(&vec![Scalar::U64; shape.len()]);
    body(b, &index);
    let region = b.close(&[]);
    b.add_stmt(Op::Parallel(Arc::new(info)), &[&[count], shape].concat(), vec![region], &[]);
}

/// Returns a kernel whose arguments are two arrays of one axis and one length, with elements of type `ty`.
pub fn elementwise(work: Elementwise, ty: &Type, is_planar: bool) -> Lowered {
    let mut module = Module::default();
    let loc = Loc::new(module.add_file(file!()), line!());
    let layout = ArrayLayout { order: [0].into_iter().collect(), planar: is_planar };
    let first = LaunchParam::ARGUMENTS.0;
    let [targets, sources] =
        [first, first + 2].map(|base| array_buffers(&mut module, "array", ty, &layout, LaunchParam(base)));
    let mut b = Builder::new(&mut module, loc);
    let len = b.input(Scalar::U64, LaunchParam(first + 1));
    each_element(&mut b, &[len], |b, element| {
        for (&target, &source) in targets.iter().zip(&sources) {
            let data = b.buffer(target).clone();
            let op = if work == Elementwise::Add { Rmw::Add } else { Rmw::Swap };
            if data.ty.is_float() == (work == Elementwise::Add) {
                b.each_index(&data.dims, element, &mut |b, index| {
                    let value = b.load(source, index);
                    b.modify(target, index, op, value);
                });
            }
        }
    });
    let mut body = b.finish();
    module.number_accesses(&mut body);
    let loops = body
        .stmts
        .iter()
        .filter_map(|stmt| if let Op::Parallel(info) = &stmt.op { Some(info.clone()) } else { None })
        .collect();
    let name = if work == Elementwise::Add { "copy (adjoint)" } else { "variants of a derivative" }.to_owned();
    let location = module.location(loc);
    Lowered {
        name,
        location,
        options: Options::default(),
        module,
        body,
        loops,
        first_free: LaunchParam(first + 4),
        changes: None,
    }
}
